"""Drops what the agent can neither control nor be paid for, where it has become part of a state."""

from dataclasses import replace

import numpy as np

from pcid_fast._dynamics.dependence import dependence
from pcid_fast._dynamics.siblings import joined_siblings
from pcid_fast._exploration.codebooks import Codebook
from pcid_fast._exploration.knowledge import Knowledge
from pcid_fast._exploration.look_table import LookTable
from pcid_fast._exploration.pooling import states_recur
from pcid_fast._exploration.relabelling import relabelled
from pcid_fast._exploration.relearning import fused
from pcid_fast._exploration.review import Reviewer
from pcid_fast._model.dynamics import Tally
from pcid_fast._states import repeats
from pcid_fast._states.visits import reward_ranks
from pcid_fast._tuning import Context
from pcid_fast._types import Array, Doubles


def without_distractors(reviewer: Reviewer, known: Knowledge) -> Knowledge:
    """Learned states in place of looks, if they are far fewer and lose nothing that matters."""
    context, tuning, looks = reviewer.context, reviewer.context.tuning, known.labels
    certain = repeats.agreement(tuning, known.tally)[0] >= tuning.certain_agreement
    plain = certain and np.ptp(looks[:, 0]) == 0 and states_recur(tuning, known)
    n_looks, schedule = len(known.store.table), known.schedule
    episodes = known.store.episodes
    due = n_looks > tuning.looks_growth * schedule.looks_counted or (
        (schedule.settled_at or not certain)
        and episodes > tuning.distractors_growth * schedule.distractors_checked_at
    )
    if plain or not due or n_looks <= tuning.fewest_distracted_looks:
        return known
    known = known.scheduling(looks_counted=n_looks, distractors_checked_at=episodes)
    rival = reviewer.afresh(known, pooled=True, folded=False)
    looks = known.store.looks
    hidden = _entropy(looks + 1) - _entropy(rival.labels + 1)
    # Where nearly all is distraction, a few states that are still missing will be found later.
    slack = tuning.negligible_dependence * (hidden > tuning.plainly_hidden_entropy)
    if hidden < tuning.hidden_entropy or matters(context, rival, looks, slack):
        return known
    return rival


def without_chance(reviewer: Reviewer, known: Knowledge) -> Knowledge | None:
    """With the outcomes of each state and action joined, if nothing that matters is lost.

    Slices of a distractor that persists are one another's past and future, so no two of them merge.
    """
    context, tuning, store = reviewer.context, reviewer.context.tuning, known.store
    if known.levels_differ and store.actions.size > tuning.most_steps:
        # A sample of the steps has too few at each level to show what would be lost.
        return None
    exact, count = isinstance(known.states, LookTable), known.n_states[0]
    levels, *rest = known.tally.fields
    tally = Tally.of([known.eras[levels], *rest], *known.tally.columns[1:])
    groups = joined_siblings(tally, count, 1 if exact else tuning.smallest_state)
    labels = np.append(groups, -1)[known.labels].astype(np.int16)
    if _entropy(known.labels + 1) - _entropy(labels + 1) < tuning.hidden_entropy:
        return None
    if matters(context, replace(known, labels=labels), known.labels, 0):
        return None
    book, new = fused(
        context, known, labels, np.flatnonzero(labels.ravel()[store.places] >= 0), False
    )
    # The groups may have looks that no one decoder can tell apart.
    if np.mean(new < 0) > 1 - tuning.kept_information or len(book) < tuning.kept_information * (
        groups.max() + 1
    ):
        return None
    everything = np.arange(len(store.places))
    labels = relabelled(context, store, known.labels, everything, new, slice(None), True)
    return reviewer.adopting(known, (book,), labels)


def with_all_kinds_or_none(reviewer: Reviewer, known: Knowledge) -> Knowledge:
    """Divides every state by the kind of background if that matters anywhere, and else none."""
    context, store, backgrounds = reviewer.context, known.store, known.backgrounds
    if not backgrounds.radius or reviewer.regressor != "linear":
        return known
    everything, tuning = np.arange(len(store.places)), context.tuning

    def refitted(labels: Array, ignored: Doubles | None) -> tuple[Codebook, Array]:
        kept = np.flatnonzero(labels.ravel()[store.places] >= 0)
        book, new = fused(context, known, labels, kept, False, ignored)
        return book, relabelled(context, store, known.labels, everything, new, slice(None), True)

    book, labels = refitted(known.labels, tuning.blinding * backgrounds.directions)
    kinds = np.broadcast_to(backgrounds.kinds(tuning)[:, None], labels.shape)
    count = len(book) * (kinds.max() + 1)
    if not matters(context, replace(known, labels=labels), kinds, 0):
        better = len(book) < known.n_states[0]
    elif better := count <= reviewer.settings.most_states:
        book, labels = refitted(
            np.where((labels < 0) | (kinds < 0), -1, kinds * len(book) + labels), None
        )
        better = len(book) > known.n_states[0]
    return reviewer.adopting(known, (book,), labels) if better else known


def _entropy(labels: Array) -> float:
    shares = np.bincount(labels.ravel()) / labels.size
    return float(-shares @ np.log(np.where(shares > 0, shares, 1)))


def matters(
    context: Context, rival: Knowledge, details: Array, slack: float, reward_slack: float = 0
) -> bool:
    """Whether, within one of the rival's states, an action changes a detail or that what follows.

    Args:
        details: A number for each episode and level, or −1.
        slack: A dependence of transitions that is ignored, in nats for each step.
        reward_slack: The same for rewards.
    """
    kernels, steps = context.kernels, rival.steps(context.tuning)
    now, then = (details[steps.episodes, steps.levels + ahead].astype(np.int64) for ahead in (0, 1))
    rewards = reward_ranks(context, rival.store.rewards[steps.episodes, steps.levels])
    # Details may be missing at just those levels where some action is favoured.
    ends, shown = Tally.keys_of(now + 1, steps.states, steps.successors), then >= 0
    tests = [
        (ends[shown], steps.actions[shown], then[shown], slack),
        (steps.triples, now, steps.successors, slack),
        (steps.triples, now, rewards, reward_slack),
    ]
    return any(
        dependence(kernels, cells, [cause], effect, 0)
        > context.tuning.split_odds + share * len(now)
        for cells, cause, effect, share in tests
    )
