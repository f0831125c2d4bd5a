"""The ways in which an exploration ends. Each measures the plan, and checks what the data allow."""

import math
from contextlib import suppress

import numpy as np

from pcid_fast._adaptive import checking, clock
from pcid_fast._adaptive.agenda import DOUBT, Agenda
from pcid_fast._adaptive.assembly import assemble
from pcid_fast._adaptive.collector import Collector
from pcid_fast._adaptive.knowledge import Knowledge
from pcid_fast._adaptive.memory.folding import repeats_itself
from pcid_fast._adaptive.review import Reviewer
from pcid_fast._adaptive.settings import Settings
from pcid_fast._checks import PCIDError, logger
from pcid_fast._model.model import Model
from pcid_fast._model.policy import Policy

_MEASURED_SHARE = 0.05
"""Of the episodes, that measure the plan."""
_MEASURED = 10.0, 100.0
"""Over ε: the least, which gives a success rate to ±ε, and the most that could matter."""
_FEWEST_MEASURED = 20
"""That tell a good plan from a worthless one."""
_RETRIES = 2
"""How often the closing checks may double the episodes, before the fit warns instead."""
_REPLANS = 5
"""The same for a machine's plan, whose false merge one batch is likely to show."""
_TRIAL_GROWTH = 1.2
"""Of the episodes between two plans that are held against the target. Each is one more chance
for a plan to pass by luck."""


def room(settings: Settings, known: Knowledge) -> int:
    """The episodes left to learn from. A few of the budget are set aside to measure the plan."""
    budget = settings.budget(known.horizon)
    aside = min(max(_MEASURED_SHARE * budget, 1), _MEASURED[0] / settings.epsilon, budget - 1)
    return budget - known.started - int(aside)


def concluded(reviewer: Reviewer, collector: Collector, known: Knowledge) -> Knowledge:
    """Checks the model, and goes back to work if more data might mend it."""
    schedule, has_room = known.schedule, room(reviewer.settings, known) > 0
    may_retry = schedule.retries < _RETRIES and has_room
    checked = checking.with_closing_checks(reviewer.context, known).schedule
    # What seems to need memory may be two states that were taken for one.
    confused = known.noisy and checked.past_predicts and not known.memory
    lacking = checked.missed_level is not None or confused
    if not (lacking and may_retry):
        known, predicted = _measured(reviewer, collector, known)
        may_replan = known.memory and schedule.retries < _REPLANS and has_room
        if may_replan and len(known.measured) and checking.falls_short(known, predicted):
            return _replanning(known)
        refuted = len(known.measured) and (
            checking.overestimates(known, predicted)
            or checking.unclaimed_prizes(known)
            or known.schedule.plan_failed_at == len(known.episodes)
        )
        if not (refuted and may_retry):
            found = {"missed_level": checked.missed_level, "past_predicts": checked.past_predicts}
            return known.scheduling(**found, ending="done", level=known.horizon, checked=True)
    cause = "states are missing" if lacking else "the plan fell short"
    logger.debug("Doubling the episodes, since %s", cause)
    return known.scheduling(
        rounds=schedule.rounds + 1,
        retries=schedule.retries + 1,
        missed_level=checked.missed_level,
        work_until=2 * len(known.episodes),
        abandoned=tuple(each for each in schedule.abandoned if each != DOUBT),
    )


def stopped(reviewer: Reviewer, collector: Collector, known: Knowledge, ending: str) -> Knowledge:
    """Ends it with work still to do."""
    return _checked(reviewer, _measured(reviewer, collector, known)[0], ending)


def _checked(reviewer: Reviewer, known: Knowledge, ending: str) -> Knowledge:
    if ending not in checking.HOPELESS:
        with suppress(clock.OutOfTime), reviewer.clock.until(clock.CHECKING):
            known = checking.with_closing_checks(reviewer.context, known)
    return known.scheduling(ending=ending)


def out_of_time(reviewer: Reviewer, collector: Collector, known: Knowledge) -> Knowledge:
    """From what was known before the round that the clock cut short."""
    if not len(known.episodes):
        raise PCIDError(
            f"max_seconds={reviewer.settings.max_seconds:g} is too short to run and learn from "
            "one batch of episodes, so there is no model. Raise max_seconds, or lower the horizon."
        )
    for cut_short in collector.samplers:
        known = known.setting_aside(cut_short.returns)
    return stopped(reviewer, collector, known, "time")


def promises_target(agenda: Agenda) -> bool:
    """Whether the plan is worth holding against `target_return`."""
    known, settings = agenda.known, agenda.settings
    if settings.target_return is None or room(settings, known) < _FEWEST_MEASURED:
        return False
    if len(known.episodes) <= _TRIAL_GROWTH * known.schedule.target_missed_at:
        return False
    proven = settings.is_met_by(known.proven_value)
    if known.memory and known.memory.certain:
        return proven
    return settings.is_met_by(agenda.predicted_value) or (
        proven and not known.memory and repeats_itself(agenda.context.kernels, known)
    )


def held_against_target(reviewer: Reviewer, collector: Collector, known: Knowledge) -> Knowledge:
    """Ends it if the plan earns the target. A few episodes first turn away one that is far off."""
    settings, before = reviewer.settings, known.setting_aside()
    wanted = min(_episodes_to_measure(settings, known), room(settings, known))
    known = _measured(reviewer, collector, before, _FEWEST_MEASURED)[0]
    first = known.measured
    if settings.is_met_by(first.mean() + first.std() / math.sqrt(len(first))):
        known = _measured(reviewer, collector, known, wanted - len(first))[0]
        if settings.is_met_by(known.measured.mean()):
            return _checked(reviewer, known, "target")
    return known.setting_aside().scheduling(
        rounds=known.schedule.rounds + 1,
        target_missed_at=len(known.episodes) + known.started - before.started,
    )


def _replanning(known: Knowledge) -> Knowledge:
    logger.debug("Running the plan to find where its machine is wrong")
    now, schedule = len(known.episodes), known.schedule
    return known.scheduling(
        rounds=schedule.rounds + 1,
        retries=schedule.retries + 1,
        plan_failed_at=now,
    )


def _episodes_to_measure(settings: Settings, known: Knowledge) -> int:
    wanted = np.clip(_MEASURED_SHARE * known.started, *np.divide(_MEASURED, settings.epsilon))
    return min(int(max(wanted, _FEWEST_MEASURED)), settings.budget(known.horizon) - known.started)


def _measured(
    reviewer: Reviewer, collector: Collector, known: Knowledge, n: int | None = None
) -> tuple[Knowledge, float]:
    """Runs the best plan on fresh episodes. Also returns what the model expected of it.

    Args:
        n: Adds so many to the present measurement, in place of making a whole new one.
    """
    context, best = reviewer.context, known.episodes.returns.max()
    if n is None:
        n = _episodes_to_measure(reviewer.settings, known)
        # The states may have been revised since the last one, though no episode was added.
        known = known.setting_aside() if n >= len(known.measured) else known
    with reviewer.clock.until(math.inf):
        policy = _plan(reviewer, known)
        if n > 1 and not known.memory and repeats_itself(context.kernels, known):
            known, n = collector.measure(context, known, policy, 1), n - 1
            if known.measured[-1] < best and not np.isclose(known.measured[-1], best):
                known = known.setting_aside().scheduling(plan_failed_at=len(known.episodes))
                policy = _plan(reviewer, known)
        known = collector.measure(context, known, policy, n)
    earned = known.measured.mean() if len(known.measured) else np.nan
    logger.debug("The plan predicts %.3g and earned %.3g", policy.predicted_value, earned)
    return known, policy.predicted_value


def _plan(reviewer: Reviewer, known: Knowledge) -> Policy:
    parts = assemble(reviewer.context, reviewer.settings, known, described=False)
    return Model(parts, reviewer.settings.backend, reviewer.threads).plan()
