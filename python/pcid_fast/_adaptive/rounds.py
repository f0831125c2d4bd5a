"""One round of the loop: decide what is needed, collect it, label it, and revise the states."""

from dataclasses import replace

import numpy as np

from pcid_fast._adaptive import checking
from pcid_fast._adaptive.agenda import DOUBT, PATIENCE, Agenda
from pcid_fast._adaptive.assembly import assemble
from pcid_fast._adaptive.collector import Collector
from pcid_fast._adaptive.knowledge import Knowledge
from pcid_fast._adaptive.memory.folding import repeats_itself, with_memory
from pcid_fast._adaptive.needs import STAGES
from pcid_fast._adaptive.readings.choosing import reconsidered
from pcid_fast._adaptive.readings.slices import is_sliced
from pcid_fast._adaptive.review import Reviewer, absorb
from pcid_fast._adaptive.steering import Request
from pcid_fast._checks import logger
from pcid_fast._model.model import Model
from pcid_fast._model.policy import Policy

_PROBED = 16, 0.005
"""Episodes that are run three times at the start, and the most for that share of the budget."""
_MEASURED_SHARE = 0.05
"""Of the episodes, that measure the plan."""
_MEASURED = 10.0, 100.0
"""Over ε: the least, which gives a success rate to ±ε, and the most that could matter."""
_FEWEST_MEASURED = 20
"""A budget that cannot spare these is all spent on learning."""
_RETRIES = 2
"""How often the closing checks may double the episodes, before the fit warns instead."""
_REPLANS = 5
"""The same for a machine's plan, whose false merge one batch is likely to show."""
_DISCOVERY = 1.001, 1.03
"""The growth that counts as one: of exact pairs, which are all real; and of learned states, or
where the model's promises have failed."""
_STAGE_NAMES = (*(stage.name for stage in STAGES), "doubt", "patience")


def next_round(reviewer: Reviewer, collector: Collector, known: Knowledge) -> Knowledge:
    """What is known after one more batch, or with the end recorded."""
    if not known.schedule.rounds:
        return _probed(reviewer, collector, known.scheduling(rounds=1))
    agenda = Agenda(reviewer.context, reviewer.settings, known)
    if not (chosen := agenda.to_find_states()):
        # Nothing seems to be missing, which is also how a missed state looks.
        audited = reviewed(reviewer, known, audit=True)
        same = audited.tally is known.tally and audited.memory is known.memory
        if not same or not np.array_equal(audited.eras, known.eras):
            agenda = replace(agenda, known=audited)
            chosen = agenda.to_find_states()
        known, chosen = audited, chosen or agenda.to_refine()
    if not chosen:
        known = known.scheduling(settled_at=known.schedule.settled_at or len(known.episodes))
        chosen = (agenda := replace(agenda, known=known)).to_make_sure()
    if ending := hopeless(reviewer, known):
        return known.scheduling(ending=ending)
    room = _room(reviewer, known)
    if not chosen or (agenda.allowance_used >= 1 and not agenda.plan_has_failed):
        return _concluded(reviewer, collector, known, room)
    stage, request = chosen
    if room <= 0:
        return _measured(reviewer, collector, known)[0].scheduling(ending="budget", stage=stage)
    request = replace(request, episodes=min(request.episodes, room))
    logger.debug("%d + %d episodes for %s", known.started, request.episodes, _STAGE_NAMES[stage])
    known, batch = collector.run(reviewer.context, known, request)
    prior = reviewer.prior(known) if known.memory and known.noisy else request.prior
    known, counts = absorb(reviewer.context.kernels, known, batch, prior)
    counts = batch.tries if known.memory and request.need else counts
    del batch
    known = _probed_if_first_paid(reviewer, collector, known, request.episodes)
    visits = request.need.met_by(counts) if request.need else 0
    return reviewed(reviewer, _noting_batch(agenda, known, stage, request, visits), audit=False)


def reviewed(reviewer: Reviewer, known: Knowledge, audit: bool) -> Knowledge:
    """With its states and eras brought up to date, and a note of when they last grew."""
    before, known = known, reviewer.review(known, audit)
    # Exact looks that their history determines hold no noise to be read past.
    if known.noisy or not (known.memory and known.memory.certain):
        known = reconsidered(reviewer, known, audit)
    if known.noisy != before.noisy:
        known = replace(known, memory=None)
    relabelled = known.tally is not before.tally
    known = with_memory(reviewer.context, reviewer.settings, known, audit, relabelled)
    if (found := _discoveries(known)) is None:
        return known
    now = len(known.episodes)
    return known.scheduling(discoveries=found, discovered_at=now, settled_at=0, abandoned=())


def _discoveries(known: Knowledge) -> int | None:
    """How much has been found, if that is news."""
    memory, before = known.memory, known.schedule.discoveries
    if memory and memory.certain:
        # A machine shrinks as its false states are found out.
        return None if len(memory.machine) == before else len(memory.machine)
    # Every exact observation is a state at once, so what is slow to be found is the pairs.
    found = sum(known.n_states) if known.noisy else int(known.dynamics.visits.any(axis=0).sum())
    doubted = known.noisy or bool(known.schedule.abandoned)
    return found if found > _DISCOVERY[doubted] * before else None


def hopeless(reviewer: Reviewer, known: Knowledge) -> str:
    if known.memory and known.memory.certain:
        return "crowded" if known.memory.partial and not reviewer.settings.max_episodes else ""
    if known.crowded_level(reviewer.settings.most_states) is not None:
        return "crowded"
    return "continuous" if is_sliced(known) else ""


def _probed(reviewer: Reviewer, collector: Collector, known: Knowledge) -> Knowledge:
    """Few people run `check_env`, so a fit begins with its chief test, if it can afford to."""
    n = min(_PROBED[0], int(_PROBED[1] * reviewer.settings.budget(known.horizon))) // 2 * 2
    return collector.probe(reviewer.context, known, n) if n else known


def _probed_if_first_paid(
    reviewer: Reviewer, collector: Collector, known: Knowledge, n: int
) -> Knowledge:
    """A probe that met no reward has not tested rewards, so the first batch that does is rerun."""
    returns, latest = known.returns, known.witnesses.latest
    first_paid = len(returns) > n and not np.ptp(returns[:-n]) and np.ptp(returns)
    if not (latest and first_paid and not known.breach and n <= _room(reviewer, known)):
        return known
    return collector.repeat(reviewer.context, known, latest)


def _concluded(reviewer: Reviewer, collector: Collector, known: Knowledge, room: int) -> Knowledge:
    """Checks the model, and goes back to work if more data might mend it."""
    schedule = known.schedule
    may_retry = schedule.retries < _RETRIES and room > 0
    checked = checking.with_closing_checks(reviewer.context, known).schedule
    # What seems to need memory may be two states that were taken for one.
    confused = known.noisy and checked.past_predicts and not known.memory
    lacking = checked.missed_level is not None or confused
    if not (lacking and may_retry):
        known, predicted = _measured(reviewer, collector, known)
        may_replan = known.memory and schedule.retries < _REPLANS and room > 0
        if may_replan and len(known.measured) and checking.falls_short(known, predicted):
            return _replanning(known)
        refuted = len(known.measured) and (
            checking.overestimates(known, predicted)
            or checking.unclaimed_prizes(known)
            or known.schedule.plan_failed_at == len(known.episodes)
        )
        if not (refuted and may_retry):
            found = {"missed_level": checked.missed_level, "past_predicts": checked.past_predicts}
            return known.scheduling(**found, ending="done", level=known.horizon)
    cause = "states are missing" if lacking else "the plan fell short"
    logger.debug("Doubling the episodes, since %s", cause)
    return known.scheduling(
        rounds=schedule.rounds + 1,
        retries=schedule.retries + 1,
        missed_level=checked.missed_level,
        work_until=2 * len(known.episodes),
        abandoned=tuple(each for each in schedule.abandoned if each != DOUBT),
    )


def _replanning(known: Knowledge) -> Knowledge:
    logger.debug("Running the plan to find where its machine is wrong")
    now, schedule = len(known.episodes), known.schedule
    return known.scheduling(
        rounds=schedule.rounds + 1,
        retries=schedule.retries + 1,
        plan_failed_at=now,
    )


def _measured(
    reviewer: Reviewer, collector: Collector, known: Knowledge
) -> tuple[Knowledge, float]:
    """Runs the best plan on fresh episodes. Also returns what the model expected of it."""
    context, settings = reviewer.context, reviewer.settings
    wanted = np.clip(_MEASURED_SHARE * known.started, *np.divide(_MEASURED, settings.epsilon))
    n = min(int(max(wanted, _FEWEST_MEASURED)), settings.budget(known.horizon) - known.started)
    policy = _plan(reviewer, known)
    best = known.episodes.returns.max()
    if n > 1 and not known.memory and repeats_itself(context.kernels, known):
        known, n = collector.measure(context, known, policy, 1), n - 1
        if known.measured[-1] < best and not np.isclose(known.measured[-1], best):
            known = replace(known, measurements=known.measurements.set_aside())
            policy = _plan(reviewer, known := known.scheduling(plan_failed_at=len(known.episodes)))
    known = collector.measure(context, known, policy, n)
    earned = known.measured.mean() if n else np.nan
    logger.debug("The plan predicts %.3g and earned %.3g", policy.predicted_value, earned)
    return known, policy.predicted_value


def _plan(reviewer: Reviewer, known: Knowledge) -> Policy:
    parts = assemble(reviewer.context, reviewer.settings, known, described=False)
    return Model(parts, reviewer.settings.backend, reviewer.threads).plan()


def _room(reviewer: Reviewer, known: Knowledge) -> int:
    """The episodes left to learn from. A few of the budget are set aside to measure the plan."""
    budget = reviewer.settings.budget(known.horizon)
    aside = int(min(_MEASURED_SHARE * budget, _MEASURED[0] / reviewer.settings.epsilon))
    return budget - known.started - (aside if aside >= _FEWEST_MEASURED else 0)


def _noting_batch(
    agenda: Agenda, known: Knowledge, stage: int, request: Request, visits: float
) -> Knowledge:
    """Counts the batch, and abandons its stage if the model's promises have not come true."""
    schedule, horizon, n = known.schedule, known.horizon, request.episodes
    level, abandoned = schedule.level, schedule.abandoned
    if request.guide:
        level = horizon - 1
    elif stage != PATIENCE:
        finding = request.level is not None and not STAGES[stage].refines
        level = max(level, min(request.level or 0, horizon - 1) if finding else horizon - 1)
    going_on = stage == schedule.stage
    episodes = n * (not request.guide) + schedule.stage_episodes * going_on
    visits += schedule.stage_visits * going_on
    if not request.guide and (let_down := agenda.has_let_down(stage, episodes, visits)) is not None:
        abandoned, episodes, visits = abandoned + (stage,) * let_down, 0, 0.0
    return replace(known, spent=known.spent + n * (np.arange(horizon + 1) == level + 1)).scheduling(
        rounds=schedule.rounds + 1,
        level=level,
        stage=stage,
        stage_episodes=episodes,
        stage_visits=visits,
        abandoned=tuple(sorted(set(abandoned))),
    )
