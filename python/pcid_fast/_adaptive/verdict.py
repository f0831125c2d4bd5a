"""The verdict on a fit. It only reports, and the loop alone may act on it."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from pcid_fast._adaptive.assembly import assemble, numbering
from pcid_fast._adaptive.baseline import is_better
from pcid_fast._adaptive.exploration.choosing import lacks_visits, min_episodes
from pcid_fast._adaptive.history import History
from pcid_fast._adaptive.mdp import CountedMDP
from pcid_fast._adaptive.settings import Tools
from pcid_fast._adaptive.state import Ending, State
from pcid_fast._model.model import Model
from pcid_fast._model.parts import Parts
from pcid_fast._model.verdict import Problem, Verdict
from pcid_fast._types import Array
from pcid_fast._verdict import measurement, problems
from pcid_fast._verdict.audit import Audited, what_the_history_predicts

OBSTACLES = "crowded", "continuous"
"""Endings after which it is no news that states are missing, or that no reward was found."""
_OVERESTIMATE = 0.2
"""The share of the predicted value that may be lost. The best of noisy means is always high."""
_RARE_SHARE = 0.005
"""A prize in a smaller share of the episodes, which the plan never wins, is unexplained."""
_RARE_COUNT = 4
"""The same as a number of episodes."""
_COMMON_SHARE = 0.2
"""Of an even share of a level's visits. A rarer state may be the decoder's own mistake."""
_NEARLY = 0.01
"""Of the range of the returns."""
_MORE_DATA = {"done": "Lower epsilon", "logged": "Record more episodes"}


def with_verdict(tools: Tools, state: State) -> Parts:
    parts = assemble(tools, state)
    return replace(parts, verdict=verdict_on(tools, state, parts))


def slow_tests(tools: Tools, state: State, reason: str) -> Ending:
    """They are made once, when a fit ends."""
    if reason in OBSTACLES:
        return Ending(reason)
    episodes, perception = state.history.episodes, state.perception.current
    if (missed := perception.missed_level(tools, episodes)) is not None:
        return Ending(reason, True, missed)
    stored, symbols = perception.observations, state.symbols
    columns = symbols.labels, state.mdp.labels, episodes.actions, episodes.rewards
    shown, states, actions, rewards = (each[stored.first :] for each in columns)
    data = Audited(stored.table, stored.rows, shown, states, actions, rewards, state.mdp.ties)
    return Ending(reason, True, None, what_the_history_predicts(tools, data, symbols.error_nats))


def verdict_on(tools: Tools, state: State, parts: Parts) -> Verdict:
    """A fit that is only paused is told so, and spared the tests of one that has ended."""
    history, settings = state.history, tools.settings
    found = [*_of_the_source(state), *_of_the_stop(tools, state), *_of_the_symbols(tools, state)]
    if ending := state.ending:
        more = _MORE_DATA.get(ending.reason, "Let it run longer")
        found += _of_the_states(tools, state, ending, more)
        found += _of_the_plan(tools, state, ending, parts, more)
    verdict = Verdict(
        tuple(found), needs_history=_is_aliased(state) or state.perception.current.misleads
    )
    if history.started:
        visits = state.mdp.fewest_visits(
            tools.kernels, min(settings.epsilon, problems.UNTRIED_CHANCE)
        )
        confidence = settings.confidence or measurement.USUAL_CONFIDENCE
        chance = measurement.smallest_chance(visits, state.symbols.min_support, confidence)
        verdict = replace(verdict, smallest_chance=chance)
    if len(history.measured):
        verdict = replace(verdict, random_value=history.baseline.random_value)
        value = float(history.measured.mean())
        verdict = replace(verdict, value=value, value_interval=_interval(history))
    return verdict


def _of_the_source(state: State) -> Iterator[Problem]:
    history, mdp = state.history, state.mdp
    if history.breach:
        yield problems.broken_contract(history.breach)
    if 0 < history.logged < len(history.episodes):
        # States that are numbered by level are compared by level.
        offsets = 0 if mdp.same_numbers else mdp.width * np.arange(mdp.horizon + 1)
        logged, live = (
            np.unique((labels + offsets)[labels >= 0])
            for labels in np.split(mdp.labels, [history.logged])
        )
        if 2 * len(np.intersect1d(logged, live)) < min(len(logged), len(live)):
            yield problems.mismatched_log()


def _of_the_stop(tools: Tools, state: State) -> Iterator[Problem]:
    settings, mdp, ending = tools.settings, state.mdp, state.ending or Ending("")
    if (found := state.inference.current.n_found) > mdp.width and ending.reason not in (
        "crowded",
        "target",
    ):
        yield problems.partial_cover(mdp.width, found)
    if ending.reason == "crowded":
        yield problems.too_many_states(
            mdp.crowded_level(settings.state_limit), settings.state_limit
        )
    elif ending.reason == "continuous":
        yield problems.continuous()
    elif ending.reason == "target" and settings.target_return is not None:
        yield problems.met_target(settings.target_return, state.history.started)
    elif ending.reason in ("", "budget", "time"):
        lacking = lacks_visits(tools, state.situation(settings))
        place = min(state.progress.level + 1, mdp.horizon), mdp.horizon, lacking
        if ending.reason == "budget":
            yield problems.out_of_episodes(settings.budget(mdp.horizon), *place)
        elif ending.reason == "time" and settings.max_seconds:
            yield problems.out_of_time(settings.max_seconds, *place, ending.checked)
        else:
            yield problems.unfinished(*place)


def _of_the_symbols(tools: Tools, state: State) -> Iterator[Problem]:
    table, errors, blurred = state.inference.table.mdp, state.symbols.error_nats, []
    for level, common in enumerate(_common_states(table) if errors else ()):
        gaps, own = state.perception.current.separations(level), np.flatnonzero(common)
        if gaps is not None and np.triu(gaps[np.ix_(own, own)] < problems.BLURRED, 1).any():
            blurred.append(level)
    if blurred and not state.perception.continuous:
        yield problems.blurred(blurred, 'Give it less noisy features, or try regressor="mlp"')
    if tools.settings.stationary and state.mdp.find_ties(tools.kernels, errors).any():
        yield problems.not_stationary()


def _of_the_states(tools: Tools, state: State, ending: Ending, more: str) -> Iterator[Problem]:
    if ending.missed_level is not None:
        yield problems.too_few_states(ending.missed_level, f'{more}, or try regressor="mlp"')
    elif ending.reason == "logged" and _log_is_too_small(tools, state):
        yield problems.small_log(state.history.logged)
    elif ending.past_predicts and not _earns_the_most(state.history):
        yield problems.not_markov(ending.past_predicts, more)
    elif _is_unsettled(tools, state) and not _earns_the_most(state.history):
        yield problems.unsettled(more)


def _of_the_plan(
    tools: Tools, state: State, ending: Ending, parts: Parts, more: str
) -> Iterator[Problem]:
    settings, history, episodes = tools.settings, state.history, state.history.episodes
    measured, total = history.measured, history.logged + history.started
    explored = np.append(episodes.returns, history.baseline.random)
    rare = max(_RARE_SHARE, _RARE_COUNT / len(explored))
    if episodes.rewards.min() == episodes.rewards.max() and ending.reason not in OBSTACLES:
        remedy = f"Raise the horizon, {more.lower()}"
        yield problems.no_reward(total, float(episodes.rewards.min()), remedy)
    elif len(measured) and (times := measurement.unclaimed_prizes(explored, measured, rare)):
        yield problems.rare_reward(times, total, more)
    if ending.reason == "logged" and (gaps := _never_tried(state, parts, numbering(tools, state))):
        yield problems.unlogged(gaps)
    # Where memory is imperfect, what only seems within reach stays untried at any epsilon.
    trusted = state.mdp.deterministic or not (ending.past_predicts or _is_aliased(state))
    finished = ending.reason == "done" and trusted
    if finished and not state.mdp.fewest_visits(tools.kernels, problems.UNTRIED_CHANCE):
        yield problems.untried(None, more)
    if len(measured):
        earned, predicted = (
            float(measured.mean()),
            Model(parts, settings.backend, 1).plan().predicted_value,
        )
        if _overestimates(history, predicted):
            yield problems.overestimate(earned, predicted, more)
        varied = episodes.n_actions > 1 and np.ptp(history.returns) > 0
        if ending.reason == "done" and varied and not is_better(measured, history.baseline.random):
            yield problems.no_better_than_chance(total, more)
        if settings.target_return is not None and not state.meets_target(settings):
            best = float(np.append(episodes.returns, measured).max())
            yield problems.missed_target(settings.target_return, earned, best)


def _earns_the_most(history: History) -> bool:
    """Whether the plan's mean is all but the best single return, which leaves memory no use."""
    measured, returns = history.measured, np.append(history.episodes.returns, history.measured)
    return len(measured) > 0 and returns.max() - measured.mean() < _NEARLY * np.ptp(returns)


def _is_unsettled(tools: Tools, state: State) -> bool:
    """Whether hidden states kept proving wrong. The last model then often passes only by luck."""
    hidden = state.inference.current.emissions is not None
    return hidden and state.progress.retries > 0 and not state.may_retry(tools.settings)


def _is_aliased(state: State) -> bool:
    shown = state.inference.current.symbols_of(0)
    return len(np.unique(shown)) < len(shown)


def _common_states(mdp: CountedMDP) -> Array:
    """For each level, its states without the rare ones, which may be the decoder's own mistakes."""
    counts = mdp.state_counts
    evenly = counts.sum(axis=1, keepdims=True) / np.count_nonzero(counts, axis=1)[:, None].clip(1)
    return counts > _COMMON_SHARE * evenly


def _log_is_too_small(tools: Tools, state: State) -> bool:
    """Whether it shows one noisy state, besides an end, in fewer episodes than would prove that."""
    _, states, _, successors = state.mdp.transitions.fields
    lone = state.mdp.width <= 2 and len(np.unique(states[states != successors])) <= 1
    few = state.history.logged < min_episodes(state.situation(tools.settings))
    return lone and few and state.symbols.min_support > 1


def _overestimates(history: History, predicted: float) -> bool:
    """Whether the measured value is far below the predicted one, and not by chance."""
    mean, (low, high) = history.measured.mean(), _interval(history)
    # Where there are only costs, what matters is the gain over exploring.
    gain = predicted - history.episodes.reward_origin * history.episodes.horizon
    scale = gain if gain > 0 else max(-gain, predicted - history.returns.mean())
    far = predicted - (mean + high) / 2 > _OVERESTIMATE * scale
    return bool(far and predicted - mean > high - low)


def _interval(history: History) -> tuple[float, float]:
    returns = np.append(history.episodes.returns, history.measurements.returns)
    return measurement.mean_interval(history.measured, returns.min(), returns.max())


def _never_tried(
    state: State, parts: Parts, numbers: Array
) -> list[tuple[int | None, int, list[int]]]:
    gaps: dict[tuple[int | None, int], list[int]] = {}
    # Once an episode has ended there is nothing to try.
    labels, ended = state.mdp.labels, state.history.episodes.ended
    over: Array = np.setdiff1d(labels[ended & state.mdp.same_numbers], labels[~ended])
    for level, untried in enumerate(parts.dynamics.visits == 0):
        lacking = np.flatnonzero(untried[: parts.dynamics.n_states[level]].any(axis=1))
        for own in np.setdiff1d(
            lacking, [numbers[level, each] for each in over if each >= 0]
        ).tolist():
            place = (None, int(parts.shared.of_level[level][own])) if parts.shared else (level, own)
            gaps[place] = np.flatnonzero(untried[own]).tolist()
    return [(*place, actions) for place, actions in gaps.items()]
