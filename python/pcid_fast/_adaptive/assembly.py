"""From what an exploration knows to the parts of a model."""

import math
from dataclasses import replace

import numpy as np

from pcid_fast._adaptive.agenda import Agenda
from pcid_fast._adaptive.emissions.learned import SURE_LEAD
from pcid_fast._adaptive.knowledge import Knowledge
from pcid_fast._adaptive.latent import LatentMDP
from pcid_fast._adaptive.memory.folding import repeats_itself
from pcid_fast._adaptive.proposers import twins
from pcid_fast._adaptive.settings import Settings
from pcid_fast._model.decoders import Decoder, Discriminant, Recalling
from pcid_fast._model.diagnostics import LevelDiagnostics
from pcid_fast._model.dynamics import Dynamics, Tally
from pcid_fast._model.embeddings import Coarse
from pcid_fast._model.lookup import Looks, Lookup
from pcid_fast._model.parts import (
    EXAMPLES_PER_STATE,
    BestEpisodes,
    Examples,
    Parts,
    SharedStates,
    examples_room,
)
from pcid_fast._model.reach import hardest_reaches
from pcid_fast._model.verdict import Verdict
from pcid_fast._statistics.context import Context
from pcid_fast._types import Array, Indices, Singles

_PRESENCE_DEVIATIONS = 4.0
"""By which a state's visits at a level must exceed the decoder's own mistakes."""


def assemble(
    context: Context, settings: Settings, known: Knowledge, described: bool = True
) -> Parts:
    """The model numbers each level's states from 0, and joins those that differ only in looks.

    Unless it is to be `described`, it has no examples or diagnostics, which a plan does not need.
    """
    known = known.remembered
    assert known.featurizer is not None
    mdp, origin = Agenda(context, settings, known).mdp, known.episodes.reward_origin
    stationary = mdp.shares_rewards and mdp.n_eras == 1
    occurs = _occurring(settings, known, mdp)
    paid, start = mdp.paid_tally(), known.dynamics.start
    everyone = np.arange(mdp.own.width)
    if stationary:
        shared = everyone if known.memory else twins.at_all_levels(context.kernels, known)
        shared = _ranked(np.where(occurs.any(axis=0), shared, -1))
        numbers = np.stack([_ranked(np.where(own, shared, -1)) for own in occurs])
    else:
        joined = everyone if known.memory else twins.by_level(context.kernels, known)
        numbers = np.stack(list(map(_ranked, np.where(occurs, joined, -1))))
    dynamics = _renumbered(paid.paying_more(origin), start, numbers, known.n_actions)
    table = known.episodes.table
    looks = Looks(table[: 0 if known.noisy or known.memory else None].copy())
    tables = np.vstack([numbers, shared]) if stationary else numbers
    decoders = (
        _recalling(known, tables)
        if known.memory
        else [
            _behind(known.episodes.lens, known.emissions.decoder(level, own, looks))
            for level, own in enumerate(tables)
        ]
    )
    examples = [Examples(table[:0], tables[0, :0], tables[0, :0])] * len(tables)
    if described:
        examples = _examples(context, known, looks, decoders, tables)
    whole = None
    if stationary:
        by_era = mdp.by_era.paying_more(origin)
        counts = _renumbered(by_era, start, np.stack([shared, shared]), known.n_actions)
        whole = _shared_states(mdp, decoders.pop(), examples.pop(), counts, shared, numbers)
        whole = replace(whole, rewards=whole.rewards + origin)
    return Parts(
        "AdaptivePCID",
        known.featurizer,
        tuple(decoders),
        dynamics,
        tuple(examples),
        _diagnostics(context, known, dynamics, whole, numbers, decoders) if described else (),
        known.returns,
        known.steps_taken,
        Verdict(),
        whole,
        best_episodes=_best_episodes(known, mdp, numbers),
    )


def _best_episodes(known: Knowledge, mdp: LatentMDP, numbers: Indices) -> BestEpisodes | None:
    """In a deterministic world whose looks are not its states. A log's may be far from good."""
    if known.noisy or not known.started or not len(best := known.best_episodes):
        return None
    labels, actions = known.labels[best, :-1], known.episodes.actions[best].astype(np.int64)
    states = np.where(labels < 0, -1, numbers[np.arange(known.horizon), labels])
    if known.memory:
        usable = known.memory.certain
    else:
        # Too little may show yet to call for memory, and the model's plan be false all the same.
        suspect = mdp.randomness > 0 or known.schedule.plan_failed_at == len(known.episodes)
        usable = suspect and repeats_itself(mdp.kernels, known)
    return (
        BestEpisodes(states, actions, known.proven_value) if usable and states.min() >= 0 else None
    )


def _recalling(known: Knowledge, tables: Indices) -> list[Decoder]:
    """One for each row of state numbers. They all read the looks with the same decoder."""
    assert known.memory
    machine, numbers = known.memory.kept_machine()
    if known.noisy:
        sight = known.emissions.decoder(0, numbers, Looks(known.episodes.table[:0]))
    else:
        shown = np.arange(len(machine.guesses))
        sight = Lookup(Looks(known.episodes.table[numbers >= 0]), shown, shown)
    sight, counts, decoders = _behind(known.episodes.lens, sight), known.state_counts, []
    for own, seen in zip(tables, [*counts, 0], strict=False):
        rising = np.lexsort((counts.sum(axis=0), seen + 0 * own))
        rising, guesses = rising[own[rising] >= 0], np.zeros(len(machine.guesses), np.int64)
        guesses[machine.looks[rising]] = own[rising]
        decoders.append(Recalling(sight, machine, own, guesses))
    return list(decoders)


def _behind(lens: Coarse | None, decoder: Decoder) -> Decoder:
    if lens and isinstance(decoder, Discriminant):
        return replace(decoder, body=replace(lens, then=decoder.body))
    return decoder


def _occurring(settings: Settings, known: Knowledge, mdp: LatentMDP) -> Array:
    """For each level and state, whether it was seen there, or follows from shared counts."""
    counts = known.state_counts
    occurs = counts > 0
    if len(books := known.emissions.books) == 1 and not (known.traced or known.memory):
        mistakes = counts @ _confusion(books[0].gaussians.separations)
        occurs = counts > mistakes + _PRESENCE_DEVIATIONS * np.sqrt(mistakes)
    occurs[np.arange(len(counts)), counts.argmax(axis=1)] = True
    if mdp.n_eras < len(mdp.eras):
        occurs = mdp.shared.spread_forward(occurs)
    ranks = np.argsort(np.argsort(-counts - occurs, axis=1, kind="stable"), axis=1)
    return occurs & (ranks < settings.most_states)


def _confusion(separations: Singles) -> Array:
    """The chance that each state is taken, without doubt, for each other one."""
    gaps = np.maximum(separations.astype(np.float64), 1e-9)
    tails = gaps / 2 + SURE_LEAD / gaps
    return (
        np.exp(-np.square(tails) / 2) / (tails * math.sqrt(2 * math.pi)) * (1 - np.eye(len(gaps)))
    )


def _ranked(numbers: Indices) -> Indices:
    """Numbered from 0 in the same order, except that −1 stays."""
    return np.unique(np.append(numbers, -1), return_inverse=True)[1][:-1] - 1


def _renumbered(tally: Tally, start: Array, numbers: Indices, n_actions: int) -> Dynamics:
    levels, states, actions, successors = tally.fields
    states, successors = numbers[levels, states], numbers[levels + 1, successors]
    kept, first = (states >= 0) & (successors >= 0), numbers[0, : len(start)]
    fields = [each[kept] for each in (levels, states, actions, successors)]
    start = np.bincount(first[first >= 0], start[first >= 0])
    tally = Tally.of(fields, *(each[kept] for each in tally.columns[1:]))
    return Dynamics(tally, start / start.sum(), (numbers.max(axis=1) + 1).tolist(), n_actions)


def _examples(
    context: Context, known: Knowledge, looks: Looks, decoders: list[Decoder], numbers: Indices
) -> list[Examples]:
    """A few observations for each row of `numbers`. A level that has none of a state borrows."""
    if lookups := [each for each in decoders if isinstance(each, Lookup)]:
        return [Examples(looks.features, each.places, each.states) for each in lookups]
    store, pooled = known.episodes, known.emissions.same_numbers
    ranks_within, kept = context.kernels.ranks_within, known.labels[store.first_kept :]
    places = np.flatnonzero((kept >= 0) & (store.looks >= 0))
    # Only the latest large pictures are kept as they were.
    places, width = (
        (places[::-1], store.originals.shape[2]) if store.lens else (places, store.table.shape[1])
    )
    levels, labels = places % (known.horizon + 1), kept.take(places).astype(np.int64)
    room = examples_room(width, int((numbers.max(axis=1) + 1).sum()))
    ranks = ranks_within(levels * numbers.shape[1] + labels)
    own = np.flatnonzero(ranks < (room if pooled else max(room, 1)))
    spare_room = max(1, examples_room(width, numbers.shape[1])) if pooled else 0
    spare = np.flatnonzero(ranks_within(labels) < spare_room)
    chosen = []
    for level, states in enumerate(numbers):
        here = own[levels[own] == level]
        both = np.append(here, spare[~np.isin(labels[spare], labels[here])])
        both = both[states[labels[both]] >= 0]
        chosen.append(both[ranks_within(states[labels[both]]) < EXAMPLES_PER_STATE])
    used = np.unique(np.concatenate(chosen))
    table = store.pictures(places[used])
    return [
        Examples(table, np.searchsorted(used, each), states[labels[each]])
        for each, states in zip(chosen, numbers, strict=True)
    ]


def _shared_states(
    mdp: LatentMDP,
    decoder: Decoder,
    examples: Examples,
    table: Dynamics,
    shared: Indices,
    numbers: Indices,
) -> SharedStates:
    kept, visits = shared >= 0, mdp.reward_visits
    sums, weights = np.zeros((2, len(mdp.eras), table.width, table.n_actions))
    for total, values in ((sums, mdp.rewards * visits), (weights, visits)):
        np.add.at(total.swapaxes(0, 1), shared[kept], values.swapaxes(0, 1)[kept])
    of_level = tuple(np.unique(shared[own >= 0]) for own in numbers)
    return SharedStates(decoder, examples, of_level, table.tally, sums / np.maximum(weights, 1))


def _diagnostics(
    context: Context,
    known: Knowledge,
    dynamics: Dynamics,
    whole: SharedStates | None,
    numbers: Indices,
    decoders: list[Decoder],
) -> tuple[LevelDiagnostics, ...]:
    reaches, levels = hardest_reaches(context.kernels, dynamics, whole), range(len(numbers))
    diagnostics, earlier, books = [], set[int](), known.emissions.books
    for level, own, decoder in zip(levels, numbers, decoders, strict=True):
        present, separation = np.flatnonzero(own >= 0), None
        if books and decoder.n_states > 1:
            shown, names = present, own[present]
            if known.memory:
                shown = names = np.unique(known.memory.machine.looks[present])
            gaps = books[level % len(books)].gaussians.separations[shown][:, shown]
            separation = min(gaps[names[:, None] != names].tolist(), default=None)
        if isinstance(decoder, Lookup):
            present = decoder.places
        reused = len(books) <= 1 and earlier.issuperset(present.tolist())
        earlier.update(present.tolist())
        reach, episodes = min(1.0, float(reaches[level])), int(known.spent[level])
        episodes += len(known.measurements.returns) * (level == levels[-1])
        diagnostics.append(
            LevelDiagnostics(level, decoder.n_states, episodes, separation, reach, reused)
        )
    return tuple(diagnostics)
