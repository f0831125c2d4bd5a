"""From the state of a fit to the parts of a model."""

import math
from dataclasses import replace

import numpy as np

from pcid_fast._adaptive import examples
from pcid_fast._adaptive.mdp import CountedMDP
from pcid_fast._adaptive.settings import Tools
from pcid_fast._adaptive.state import State
from pcid_fast._adaptive.symbols import SURE_LEAD
from pcid_fast._model.decoders import Decoder
from pcid_fast._model.diagnostics import LevelDiagnostics
from pcid_fast._model.dynamics import Dynamics, TransitionCounts
from pcid_fast._model.parts import BestEpisodes, Examples, Parts, SharedStates
from pcid_fast._model.reach import hardest_reaches
from pcid_fast._model.verdict import Verdict
from pcid_fast._types import Array, Indices, Singles

_PRESENCE_DEVIATIONS = 4.0
"""By which a state's visits at a level must exceed the decoder's own mistakes."""


def assemble(tools: Tools, state: State, described: bool = True) -> Parts:
    """A model numbers each level's states from 0. It has no verdict yet.

    Unless it is to be `described`, it has no examples or diagnostics, which a plan does not need.
    """
    history, mdp, perception = state.history, state.mdp, state.perception.current
    assert history.featurizer is not None
    origin, numbers = history.episodes.reward_origin, numbering(tools, state)
    stationary = len(numbers) > mdp.horizon + 1
    by_level = numbers[: mdp.horizon + 1]
    decoders = state.inference.current.decoders(perception.decoders, numbers)
    kept = (
        examples.of_states(tools.kernels, state, numbers) if described else examples.none(numbers)
    )
    dynamics = _renumbered(mdp, mdp.pooled_with_rewards().paying_more(origin), by_level)
    shared = _shared(mdp, origin, numbers, decoders.pop(), kept.pop()) if stationary else None
    lossless = history.featurizer.lossless and perception.observations.distinct
    parts = Parts(
        "AdaptivePCID",
        replace(history.featurizer, lossless=lossless),
        tuple(decoders),
        dynamics,
        tuple(kept),
        (),
        history.returns,
        history.steps_taken,
        Verdict(),
        shared,
        best_episodes=_best_episodes(state, by_level),
        pessimistic=not history.started,
    )
    return (
        replace(parts, diagnostics=_diagnostics(tools, state, parts, by_level))
        if described
        else parts
    )


def numbering(tools: Tools, state: State) -> Indices:
    """A row for each level, with each state's number in the model or −1.

    A stationary model has one more, for the states that all levels share.
    """
    occurs = _occurring(tools, state)
    if state.mdp.shares_rewards and state.mdp.n_tables == 1:
        occurs = np.vstack([occurs, occurs.any(axis=0)])
    return np.where(occurs, occurs.cumsum(axis=1) - 1, -1)


def _occurring(tools: Tools, state: State) -> Array:
    """For each level and state, whether it was seen there, or follows from tied counts."""
    mdp, counts = state.mdp, state.mdp.state_counts
    occurs, separations = counts > 0, state.perception.current.separations(0)
    if separations is not None and mdp.same_numbers and state.symbols.error_nats:
        shown = state.inference.current.symbols_of(0)
        mistakes = counts @ _confusion(separations)[np.ix_(shown, shown)]
        occurs = counts > mistakes + _PRESENCE_DEVIATIONS * np.sqrt(mistakes)
    occurs[np.arange(len(counts)), counts.argmax(axis=1)] = True
    if mdp.n_tables < mdp.horizon:
        occurs = mdp.pooled.spread_forward(tools.kernels, occurs)
    ranks = np.argsort(np.argsort(-counts - occurs, axis=1, kind="stable"), axis=1)
    return occurs & (ranks < tools.settings.state_limit)


def _confusion(separations: Singles) -> Array:
    """The chance that each symbol is taken, without doubt, for each other one: a Gaussian tail."""
    gaps = np.maximum(separations.astype(np.float64), 1e-9)
    tails = gaps / 2 + SURE_LEAD / gaps
    return (
        np.exp(-np.square(tails) / 2) / (tails * math.sqrt(2 * math.pi)) * (1 - np.eye(len(gaps)))
    )


def _renumbered(mdp: CountedMDP, counted: TransitionCounts, numbers: Indices) -> Dynamics:
    levels, states, actions, successors = counted.fields
    states, successors = numbers[levels, states], numbers[levels + 1, successors]
    kept, first = (states >= 0) & (successors >= 0), numbers[0, : mdp.n_states[0]]
    # The numbers rise with the states, so the keys stay in order.
    keys = TransitionCounts.keys_of(levels, states, actions, successors)
    counted = TransitionCounts(*(each[kept] for each in (keys, *counted.columns[1:])))
    start = np.bincount(first[first >= 0], mdp.own.start[first >= 0])
    return Dynamics(counted, start / start.sum(), (numbers.max(axis=1) + 1).tolist(), mdp.n_actions)


def _shared(
    mdp: CountedMDP, origin: float, numbers: Indices, decoder: Decoder, kept: Examples
) -> SharedStates:
    counted = _renumbered(mdp, mdp.by_table.paying_more(origin), numbers[[-1, -1]]).transitions
    of_level = tuple(numbers[-1, own >= 0] for own in numbers[:-1])
    return SharedStates(decoder, kept, of_level, counted, mdp.rewards[:, numbers[-1] >= 0] + origin)


def _best_episodes(state: State, numbers: Indices) -> BestEpisodes | None:
    """In a deterministic world whose model may have false shortcuts. A log's may be poor."""
    episodes, mdp = state.history.episodes, state.mdp
    if not (mdp.deterministic and state.history.started) or state.symbols.error_nats:
        return None
    best = episodes.best_by_start(mdp.labels)
    labels, actions = mdp.labels[best, :-1], episodes.actions[best].astype(np.int64)
    states = np.where(labels < 0, -1, numbers[np.arange(mdp.horizon), labels])
    usable = len(best) and states.min() >= 0
    return BestEpisodes(states, actions, state.best_episodes_value) if usable else None


def _diagnostics(
    tools: Tools, state: State, parts: Parts, numbers: Indices
) -> tuple[LevelDiagnostics, ...]:
    """Every episode serves every level, so all are put down to the last."""
    reaches, found = hardest_reaches(tools.kernels, parts.dynamics, parts.shared), []
    earlier, horizon = set[int](), len(numbers) - 1
    for level, (own, count) in enumerate(zip(numbers, parts.dynamics.n_states, strict=True)):
        shown = np.unique(state.inference.current.symbols_of(level)[np.flatnonzero(own >= 0)])
        gaps, separation = state.perception.current.separations(level), None
        if gaps is not None and len(shown) > 1:
            separation = float(gaps[np.ix_(shown, shown)].min())
        reused = state.symbols.same_numbers and earlier.issuperset(shown.tolist())
        earlier.update(shown.tolist())
        episodes, reach = len(parts.returns) * (level == horizon), min(1.0, float(reaches[level]))
        found.append(LevelDiagnostics(level, count, episodes, separation, reach, reused))
    return tuple(found)
