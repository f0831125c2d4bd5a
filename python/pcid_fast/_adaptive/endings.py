"""The ways in which a fit ends. Each measures the plan, and makes the tests that the data allow."""

import math
from contextlib import suppress
from dataclasses import replace

import numpy as np

from pcid_fast._adaptive import clock
from pcid_fast._adaptive.assembly import assemble
from pcid_fast._adaptive.baseline import is_better
from pcid_fast._adaptive.collector import Collector
from pcid_fast._adaptive.exploration.choosing import best_plan_request
from pcid_fast._adaptive.inference.prefix_tree import repeats_itself
from pcid_fast._adaptive.settings import Settings, Tools
from pcid_fast._adaptive.state import Ending, State
from pcid_fast._adaptive.verdict import slow_tests, verdict_on
from pcid_fast._checks import PCIDError, logger
from pcid_fast._model.model import Model

_MEASURED_SHARE = 0.05
"""Of the episodes, that measure the plan."""
_MIN_MEASURED = 10.0
"""Over ε, which gives a success rate to ±ε."""
_MAX_MEASURED = 100.0
"""Over ε. More would not change what the plan is worth to a user."""
_ROUGH_MEASURE = 20
"""Episodes that tell a good plan from a worthless one."""
_MENDED_BY_DATA = ("too_few_states", "not_markov", "overestimate", "rare_reward")
_TRIAL_GROWTH = 1.2
"""Of the episodes between two plans that are held against the target."""


def episodes_left(settings: Settings, state: State) -> int:
    """To learn from. A few of the budget are set aside to measure the plan."""
    budget = settings.budget(state.mdp.horizon)
    aside = min(max(_MEASURED_SHARE * budget, 1), _MIN_MEASURED / settings.epsilon, budget - 1)
    return budget - state.history.started - int(aside)


def obstacle(settings: Settings, state: State) -> str:
    """Why more episodes would not help, or nothing."""
    partial = state.inference.current.n_found > state.mdp.width and not settings.is_limited
    if partial or state.mdp.crowded_level(settings.state_limit) is not None:
        return "crowded"
    return "continuous" if state.perception.continuous else ""


def concluded(tools: Tools, collector: Collector, state: State) -> State:
    """Ends it, unless blind play does as well or the verdict finds what more data might mend."""
    settings, progress = tools.settings, state.progress
    if reason := obstacle(settings, state):
        return stopped(tools, collector, state, reason)
    state = _beside_blind_play(tools, collector, state)
    history, has_room = state.history, episodes_left(settings, state) > 0
    matched = (
        history.episodes.n_actions > 1
        and len(history.measured)
        and history.baseline.matches(history.measured)
    )
    if matched and has_room and not progress.matched_by_blind_play:
        logger.debug("Going on, since blind play does as well as the plan")
        return state.noting(matched_by_blind_play=True)
    state = _tested(tools, collector, state, "done")
    verdict = verdict_on(tools, state, assemble(tools, state, described=False))
    # Where some states are hidden, the one that matters may be too.
    mendable = _MENDED_BY_DATA + ("no_better_than_chance",) * verdict.needs_history
    found = [each.kind for each in verdict.problems if each.kind in mendable]
    if not (found and has_room and state.may_retry(settings)):
        return state
    logger.debug("Doubling the episodes, since the verdict is %s", found[0])
    retried = {"retries": progress.retries + 1, "retried_at": len(history.episodes)}
    return replace(state, ending=None).noting(**retried)


def _beside_blind_play(tools: Tools, collector: Collector, state: State) -> State:
    """Measures the plan and blind play. A plan that still is not ahead gets a closer look."""
    settings, n_actions = tools.settings, state.history.episodes.n_actions
    usual = _episodes_to_measure(settings, state)
    closer = [int(_MAX_MEASURED / settings.epsilon)] * state.progress.matched_by_blind_play
    for n in (usual, *closer):
        history, baseline = state.history.unmeasured(), state.history.baseline
        random = max(n - len(baseline.random), 0)
        constant = 0 if len(baseline.constant) else max(n // n_actions, 1)
        if history.started + random + constant * n_actions + n <= settings.budget(
            state.mdp.horizon
        ):
            history = collector.play_blind(tools, history, random, constant)
        elif n > usual:
            break
        state = _measured(tools, collector, replace(state, history=history), n)
        measured, blind = state.history.measured, state.history.baseline.random
        if (
            not len(measured)
            or not np.ptp(np.append(measured, blind))
            or is_better(measured, blind)
        ):
            break
    return state


def stopped(tools: Tools, collector: Collector, state: State, reason: str) -> State:
    n, history = _episodes_to_measure(tools.settings, state), state.history
    # The states may have been revised since the last measurement, though no episode was added.
    history = history.unmeasured() if n >= len(history.measured) else history
    return _tested(
        tools, collector, _measured(tools, collector, replace(state, history=history), n), reason
    )


def out_of_time(tools: Tools, collector: Collector, state: State) -> State:
    """From the state before the round that the clock cut short."""
    history = state.history
    if not len(history.episodes):
        raise PCIDError(
            f"max_seconds={tools.settings.max_seconds:g} is too short to run and learn from one "
            "batch of episodes, so there is no model. Raise max_seconds, or lower the horizon."
        )
    for cut_short in collector.samplers:
        history = history.with_measured(cut_short.returns).unmeasured()
    return stopped(tools, collector, replace(state, history=history), "time")


def promises_target(tools: Tools, state: State) -> bool:
    """Whether the plan is worth holding against `target_return`."""
    settings, episodes, mdp = tools.settings, state.history.episodes, state.mdp
    if settings.target_return is None or episodes_left(settings, state) < _ROUGH_MEASURE:
        return False
    if len(episodes) <= _TRIAL_GROWTH * state.progress.target_missed_at:
        return False
    earned = settings.is_met_by(state.best_episodes_value)
    if mdp.deterministic:
        return earned
    predicted = mdp.best_value(tools.kernels) + episodes.reward_origin * mdp.horizon
    return settings.is_met_by(predicted) or (earned and _repeats_itself(tools, state))


def held_against_target(tools: Tools, collector: Collector, state: State) -> State:
    """Ends it if the plan earns the target. A few episodes first turn away one that is far off."""
    settings, started = tools.settings, state.history.started
    wanted = min(_episodes_to_measure(settings, state), episodes_left(settings, state))
    state = replace(state, history=state.history.unmeasured())
    state = state.noting(target_tries=state.progress.target_tries + 1)
    state = _measured(tools, collector, state, _ROUGH_MEASURE)
    first = state.history.measured
    if settings.is_met_by(first.mean() + first.std() / math.sqrt(len(first))):
        state = _measured(tools, collector, state, wanted - len(first))
        if state.meets_target(settings):
            return _tested(tools, collector, state, "target")
    history = state.history.unmeasured()
    missed_at = len(history.episodes) + history.started - started
    return replace(state, history=history).noting(target_missed_at=missed_at)


def _tested(tools: Tools, collector: Collector, state: State, reason: str) -> State:
    with suppress(clock.OutOfTime), collector.clock.until(clock.CHECKING):
        return replace(state, ending=slow_tests(tools, state, reason))
    return replace(state, ending=Ending(reason))


def _episodes_to_measure(settings: Settings, state: State) -> int:
    started, epsilon = state.history.started, settings.epsilon
    wanted = np.clip(_MEASURED_SHARE * started, _MIN_MEASURED / epsilon, _MAX_MEASURED / epsilon)
    return min(int(max(wanted, _ROUGH_MEASURE)), settings.budget(state.mdp.horizon) - started)


def _measured(tools: Tools, collector: Collector, state: State, n: int) -> State:
    """With the returns of `n` more episodes of the best plan."""
    with collector.clock.until(math.inf):
        if n > 1 and not len(state.history.measured) and _may_be_refuted(tools, state):
            # One episode shows all that the plan earns, and a false model learns from that.
            request = best_plan_request(tools, state.mdp)
            state, n = collector.collect(tools, state, request).inferred(tools, final=True), n - 1
        policy = Model(assemble(tools, state, described=False), tools.settings.backend, 1).plan()
        return replace(state, history=collector.measure(tools, state.history, policy, n))


def _may_be_refuted(tools: Tools, state: State) -> bool:
    return not state.mdp.deterministic and _repeats_itself(tools, state)


def _repeats_itself(tools: Tools, state: State) -> bool:
    return repeats_itself(tools.kernels, state.history.episodes, state.symbols)
