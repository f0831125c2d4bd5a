"""Decides whether the world needs memory, and folds the episodes into a machine if it does."""

from dataclasses import replace

import numpy as np

from pcid_fast._adaptive.emissions.exact import CERTAIN_AGREEMENT, agreement
from pcid_fast._adaptive.emissions.learned import SURE_LEAD, Learned
from pcid_fast._adaptive.knowledge import Knowledge
from pcid_fast._adaptive.memory import cues
from pcid_fast._adaptive.memory.atlas import Ways
from pcid_fast._adaptive.memory.histories import Histories
from pcid_fast._adaptive.missed import level_with_missed_states
from pcid_fast._adaptive.remembered import UNMERGED, Memory
from pcid_fast._adaptive.settings import Settings
from pcid_fast._checks import logger
from pcid_fast._kernels import Kernels
from pcid_fast._model.machine import START, Machine
from pcid_fast._statistics import judge
from pcid_fast._statistics.context import Context
from pcid_fast._statistics.visits import packed
from pcid_fast._types import Array, Indices
from pcid_fast._verdict.memory import MISREAD, RARE_MISREAD

_GROWTH = 1.5, 1.1
"""Of the episodes between tests for memory, so all cost thrice the last; and before stopping."""
_FOLLOWED = 0.5
"""The least share of the visits that must come before any look in doubt, which ends a history."""
_REPEATS = 30
"""Of a history and an action, before a world that has not once strayed is taken not to."""
_TESTS = 30
"""About how many of those a long fit makes."""
_TESTED_STEPS = 60_000
"""The most that a test reads."""


def with_memory(
    context: Context,
    settings: Settings,
    known: Knowledge,
    audit: bool,
    relabelled: bool,
    affordable: float,
) -> Knowledge:
    """With its memory brought up to date, or with none if one look says as much as the history.

    Args:
        affordable: The episodes that may go on a cover.
    """
    # One learned look means that nothing is seen yet, and counting actions would only hide that.
    blind = max(known.n_states) == 1
    if known.noisy and (blind or known.traced or not known.emissions.same_numbers):
        return replace(known, memory=None) if known.memory else known
    wanted, episodes = known.memory is not None, len(known.episodes)
    # Until the looks have settled, a state that they lack seems to need memory. So in noise it is
    # taken up only in an audit, and has to go on proving itself.
    certain = known.memory and known.memory.certain
    open_to_change = (audit or wanted) if known.noisy else not certain
    if open_to_change and episodes >= _GROWTH[audit] * known.schedule.memory_checked_at:
        known = known.scheduling(memory_checked_at=episodes)
        wanted = _history_predicts(context.kernels, known)
        wanted = wanted and level_with_missed_states(context, known) is None
    if not (wanted or _too_large(settings, known, affordable)):
        return replace(known, memory=None) if known.memory else known
    if known.memory and len(known.memory.labels) == episodes and not relabelled:
        return known
    memory = _folded(context.kernels, settings, known)
    if not memory or (known.noisy and np.mean(memory.labels >= 0) < _FOLLOWED):
        return replace(known, memory=None)
    if known.memory is None:
        if not (memory.certain or (wanted and memory.machine.aliased)):
            return known
        known = known.scheduling(discoveries=0, settled_at=0, abandoned=())
    if known.say:
        # What passed for a hidden frame was another state with the same look.
        known = replace(
            known, emissions=Learned((replace(known.emissions.books[0], bounded=False),))
        )
    logger.debug("The histories fold into %d states", len(memory.machine))
    return replace(known, memory=memory)


def repeats_itself(kernels: Kernels, known: Knowledge) -> bool:
    """Whether exact looks begin at one start, and the same actions have always given the same."""
    if known.noisy or np.ptp(known.episodes.looks[:, 0]):
        return False
    tree = Histories.of(kernels, known.episodes, known.episodes.looks)
    return tree.certain and known.labels.size - len(tree) > len(known.episodes) + _REPEATS


def _too_large(settings: Settings, known: Knowledge, affordable: float) -> bool:
    """Whether a deterministic world has more pairs than its budget, or looks than a model holds."""
    if known.noisy or affordable == np.inf or known.logged == len(known.episodes):
        return False
    n_looks, plain = len(known.episodes.table), not known.eras.any()
    beyond = plain and n_looks * known.n_actions > affordable
    if not (beyond or n_looks > settings.most_states) or np.ptp(known.episodes.looks[:, 0]):
        return False
    return known.memory.certain if known.memory else agreement(known.tally)[0] > CERTAIN_AGREEMENT


def _history_predicts(kernels: Kernels, known: Knowledge) -> bool:
    tally = known.tally
    if len(tally.by_pair.keys) == len(tally.keys) and not tally.rewards_vary.any():
        return False
    stride = 1 + known.labels.size // _TESTED_STEPS
    looks = known.labels if known.noisy else known.episodes.looks
    tree = Histories.of(kernels, known.episodes, looks, stride)
    # In a very random world few whole histories repeat, so a cue and the last step are tried alone.
    if not known.noisy and cues.latest_cues(tree, packed(tree.levels, tree.looks)) is not None:
        return True
    steps = known.episodes.steps(looks)
    last = packed(steps.previous_states, steps.previous_actions)
    given = packed(known.eras[steps.levels], steps.states, steps.actions)
    errors = MISREAD * known.noisy
    gain = max(tree.gain, judge.dependence(kernels, steps.next_states, last, given, errors))
    least = RARE_MISREAD * known.noisy * len(known.episodes) / stride
    return judge.accepts("tell states apart by their history", gain, _TESTS, to_beat=least)


def _looks(known: Knowledge) -> Array:
    """Of each visit by itself. The filter's prior is no guide where states look alike."""
    if not known.noisy:
        return known.episodes.looks
    book, looks = known.emissions.books[0], known.labels.copy()
    best, second = book.scores[..., 0], book.scores[..., 1]
    sure = (best >= 0) & (
        (best - second >= SURE_LEAD) | (book.states[..., 0] == book.states[..., 1])
    )
    looks[known.episodes.first_kept :] = np.where(sure, book.states[..., 0], -1)
    return looks


def _folded(kernels: Kernels, settings: Settings, known: Knowledge) -> Memory | None:
    tree = Histories.of(kernels, known.episodes, _looks(known))
    if len(tree) == 1:
        return None
    states, supports = tree.folded(not known.noisy)
    if not tree.certain and (latest := cues.latest_cues(tree, states)) is not None:
        states, supports = tree.folded(not known.noisy, latest)
    # The root is no state of the world, and becomes START.
    states -= 1
    sources, visits = states[tree.parents], tree.counts.sum(axis=1)
    distinct, step_of = kernels.number_distinct(
        np.where(states < 0, -1, packed(sources, tree.actions, states))
    )
    nodes, seen = np.zeros(len(distinct), np.int64), tree.nodes >= 0
    nodes[step_of[1:]] = np.arange(1, len(tree))
    counts = np.bincount(step_of[1:], visits[1:])
    rewards = np.bincount(step_of[tree.nodes[seen]], tree.paid[seen]) / counts
    n_looks = max(known.n_states) if known.noisy else len(known.episodes.table)
    steps = sources[nodes], tree.actions[nodes], states[nodes]
    machine = Machine.of_steps(*steps, tree.looks[nodes], counts, n_looks)
    labels, kept = np.append(states, -1)[tree.nodes], min(len(machine), settings.most_states)
    if kept < len(machine):
        order = _by_importance(machine, counts, labels[known.episodes.best_from(labels[:, 0])])
        numbers = np.append(np.argsort(order), START)
        steps = numbers[machine.sources], machine.actions, numbers[machine.targets]
        machine = Machine.of_steps(*steps, tree.looks[nodes], counts, n_looks)
        labels = numbers[labels]
    labels = np.where(labels < kept, labels, -1).astype(np.int16)
    tally = replace(known, labels=labels).counted(kernels, 0, range(known.horizon))
    evidence = counts.astype(np.int64), supports[nodes].clip(max=UNMERGED), rewards
    traits = tree.randomness, tree.certain, bool(tree.counts[:, 1].any())
    return Memory(machine, *evidence, labels, tally, kept, *traits)


def _by_importance(machine: Machine, counts: Array, best_episodes: Array) -> Indices:
    """The best episodes' states, the nearest with each look, and then the most visited.

    Each comes after those on a way to it, so all that are kept can be reached.
    """
    depths, before, _ = Ways.through(machine)
    outward, visits = np.argsort(depths, kind="stable"), np.bincount(machine.targets, counts)
    worth = visits / (visits.max() + 1)
    worth[outward[np.unique(machine.looks[outward], return_index=True)[1]]] += 1
    for depth in range(int(depths.max()), 0, -1):
        np.maximum.at(worth, before[depths == depth], worth[depths == depth])
    worth[best_episodes[best_episodes >= 0]] = 2
    return np.lexsort((depths, -worth))
