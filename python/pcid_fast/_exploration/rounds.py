"""One round of the loop: request, collect, store, and derive the states and counts again."""

from dataclasses import replace

import numpy as np

from pcid_fast._dynamics.steering import Request
from pcid_fast._exploration import judging, readings
from pcid_fast._exploration.agenda import FINDING, Agenda
from pcid_fast._exploration.assembly import assemble
from pcid_fast._exploration.collector import Collector
from pcid_fast._exploration.knowledge import Knowledge
from pcid_fast._exploration.look_table import LookTable
from pcid_fast._exploration.review import Reviewer, absorb
from pcid_fast._model.model import Model


def next_round(reviewer: Reviewer, collector: Collector, known: Knowledge) -> Knowledge:
    """What is known after one more batch, or with the end recorded."""
    context, settings = reviewer.context, reviewer.settings
    if not known.schedule.batches:
        return _probed(reviewer, collector, known)
    agenda = Agenda(context, settings, known)
    chosen = agenda.to_find_states() or agenda.to_look_further()
    if chosen is None:
        # Nothing seems to be missing, which is also how a missed split looks.
        agenda = replace(agenda, known=reviewed(reviewer, known, audit=True))
        chosen = agenda.to_find_states() or agenda.to_refine()
    if chosen is None:
        settled_at = agenda.known.schedule.settled_at or known.store.episodes
        agenda = replace(agenda, known=agenda.known.scheduling(settled_at=settled_at))
        chosen = agenda.to_make_sure()
    known, room = agenda.known, _room(reviewer, known)
    if ending := hopeless(reviewer, known):
        return known.scheduling(ending=ending)
    if chosen is None:
        return _concluded(reviewer, collector, known, room)
    reason, request = chosen
    if room <= 0:
        return _measured(reviewer, collector, known)[0].scheduling(ending="budget", reason=reason)
    request = replace(request, episodes=min(request.episodes, room))
    known, counts = absorb(context, *collector.run(context, known, request))
    known = _probed_if_first_paid(reviewer, collector, known, request.episodes)
    visits = request.need.met_by(counts) if request.need else np.inf
    after = reviewed(reviewer, _noting_batch(agenda, known, reason, request, visits), audit=False)
    # First visits to what seems easy to reach are what finds shortcuts, so those must fail too.
    let_down = set(after.schedule.abandoned) - {*known.schedule.abandoned, "states", "untried"}
    return _ended_if_futile(reviewer, collector, after) if let_down else after


def _probed(reviewer: Reviewer, collector: Collector, known: Knowledge) -> Knowledge:
    """Few people run `check_env`, so a fit begins with its chief test, if it can afford to."""
    tuning, known = reviewer.context.tuning, known.scheduling(batches=1)
    affordable = int(tuning.probed_share * reviewer.settings.budget(known.store.horizon))
    if not (n := min(tuning.probed_episodes, affordable) // 2 * 2):
        return known
    return collector.probe(reviewer.context, known, n)


def _probed_if_first_paid(
    reviewer: Reviewer, collector: Collector, known: Knowledge, n: int
) -> Knowledge:
    """A probe that met no reward has not tested rewards, so the first batch that does is rerun."""
    returns, latest = known.returns, known.witnesses.latest
    first_paid = len(returns) > n and not np.ptp(returns[:-n]) and np.ptp(returns)
    if not (latest and first_paid and not known.breach and n <= _room(reviewer, known)):
        return known
    return collector.repeat(reviewer.context, known, latest)


def reviewed(reviewer: Reviewer, known: Knowledge, audit: bool) -> Knowledge:
    """With its states and eras brought up to date, and a note of when they last grew."""
    known = readings.reconsidered(reviewer, reviewer.review(known, audit), audit)
    tuning, total = reviewer.context.tuning, sum(known.n_states)
    growth = tuning.notable_growth
    if isinstance(known.states, LookTable):
        # Every look is a state at once, so what is slow to be found is the pairs.
        total, growth = int(known.dynamics.visits.any(axis=0).sum()), tuning.notable_pairs
    if total <= growth * known.schedule.states_counted:
        return known
    changed_at = known.store.episodes
    return known.scheduling(states_counted=total, changed_at=changed_at, settled_at=0, abandoned=())


def _concluded(reviewer: Reviewer, collector: Collector, known: Knowledge, room: int) -> Knowledge:
    """Checks the model, and goes back to work if more data might mend it."""
    context, tuning, schedule = reviewer.context, reviewer.context.tuning, known.schedule
    may_retry = schedule.retries < tuning.retries and room > 0
    missed = judging.level_with_missed_states(context, known)
    if missed is None or not may_retry:
        known, predicted = _measured(reviewer, collector, known)
        refuted = len(known.measured) and (
            judging.overestimates(context, known, predicted)
            or judging.unclaimed_prizes(context, known)
        )
        if not (refuted and may_retry):
            return known.scheduling(ending="done", level=known.store.horizon, missed_level=missed)
    work_until = int(tuning.retry_growth * known.store.episodes)
    return known.scheduling(
        batches=schedule.batches + 1,
        retries=schedule.retries + 1,
        work_until=work_until,
        doubt_episodes=0,
    )


def _ended_if_futile(reviewer: Reviewer, collector: Collector, known: Knowledge) -> Knowledge:
    """Exact looks that need memory promise states that no episode can reach, however many run.

    So it stops once its plan earns as much as any episode has, or looking harder has failed too.
    """
    context, settings, returns = reviewer.context, reviewer.settings, known.store.returns
    if (
        not isinstance(known.states, LookTable)
        or settings.confidence
        or _room(reviewer, known) <= 0
        or not (np.ptp(returns) or "patience" in known.schedule.abandoned)
        or not judging.needs_memory_for(context, known)
    ):
        return known
    known = _measured(reviewer, collector, known)[0]
    enough = returns.max() - context.tuning.futile_shortfall * np.ptp(returns)
    if len(known.measured) and known.measured.mean() >= enough:
        return known.scheduling(ending="done", level=known.store.horizon)
    return known


def _measured(
    reviewer: Reviewer, collector: Collector, known: Knowledge
) -> tuple[Knowledge, float]:
    """Runs the best plan on fresh episodes. Also returns what the model expected of it."""
    context, settings, tuning = reviewer.context, reviewer.settings, reviewer.context.tuning
    bounds = np.array([tuning.least_measured, tuning.most_measured]) / settings.epsilon
    wanted = max(np.clip(tuning.measured_share * known.episodes, *bounds), tuning.fewest_measured)
    n = min(int(wanted), settings.budget(known.store.horizon) - known.episodes)
    parts = assemble(context, settings, known, described=False)
    policy = Model(parts, settings.backend, reviewer.threads).plan()
    return collector.measure(context, known, policy, n), policy.predicted_value


def _room(reviewer: Reviewer, known: Knowledge) -> int:
    """The episodes left to learn from. A few of the budget are set aside to measure the plan."""
    settings, tuning = reviewer.settings, reviewer.context.tuning
    budget = settings.budget(known.store.horizon)
    aside = int(min(tuning.measured_share * budget, tuning.least_measured / settings.epsilon))
    return budget - known.episodes - (aside if aside >= tuning.fewest_measured else 0)


def _noting_batch(
    agenda: Agenda, known: Knowledge, reason: str, request: Request, visits: float
) -> Knowledge:
    """Counts the batch, and abandons its reason if the model's promises have not come true."""
    schedule, horizon, n = known.schedule, known.store.horizon, request.episodes
    level = schedule.level
    if reason != "patience":
        level = max(level, min(request.level if reason in FINDING else horizon, horizon - 1))
    going_on = reason == schedule.reason
    episodes = n + schedule.window_episodes * going_on
    visits = min(visits, n * horizon) + schedule.window_visits * going_on
    abandoned = schedule.abandoned
    if episodes * agenda.least_chance >= agenda.context.tuning.window_visits:
        if visits < episodes * agenda.least_chance / 2 and reason not in abandoned:
            abandoned += (reason,)
        episodes, visits = 0, 0.0
    return replace(known, spent=known.spent + n * (np.arange(horizon + 1) == level + 1)).scheduling(
        batches=schedule.batches + 1,
        level=level,
        reason=reason,
        window_episodes=episodes,
        window_visits=visits,
        abandoned=abandoned,
        doubt_episodes=schedule.doubt_episodes + n * (reason == "doubt"),
    )


def hopeless(reviewer: Reviewer, known: Knowledge) -> str:
    if known.crowded_level(reviewer.settings.most_states) is not None:
        return "crowded"
    return "continuous" if readings.is_sliced(reviewer.context.tuning, known) else ""
