"""One round of the loop: decide what is needed, collect it, label it, and revise the states."""

from dataclasses import replace

import numpy as np

from pcid_fast._adaptive import endings
from pcid_fast._adaptive.agenda import PATIENCE, Agenda
from pcid_fast._adaptive.collector import Collector
from pcid_fast._adaptive.knowledge import Knowledge
from pcid_fast._adaptive.memory.folding import with_memory
from pcid_fast._adaptive.needs import STAGES
from pcid_fast._adaptive.readings.choosing import reconsidered
from pcid_fast._adaptive.readings.slices import is_sliced
from pcid_fast._adaptive.review import Reviewer, absorb
from pcid_fast._adaptive.steering import Request
from pcid_fast._checks import logger

_PROBED = 16, 0.005
"""Episodes that are run three times at the start, and the most for that share of the budget."""
_COVER_WITH_TARGET = 700
"""Episodes. Where a cover would take more, seeking what is new finds a reward far sooner."""
_DISCOVERY = 1.001, 1.03
"""The growth that counts as one: of exact pairs, which are all real; and of learned states, or
where the model's promises have failed."""
_STAGE_NAMES = (*(stage.name for stage in STAGES), "doubt", "patience")


def next_round(reviewer: Reviewer, collector: Collector, known: Knowledge) -> Knowledge:
    """What is known after one more batch, or with the end recorded."""
    if not known.schedule.rounds:
        return _probed(reviewer, collector, known.scheduling(rounds=1))
    agenda = Agenda(reviewer.context, reviewer.settings, known)
    if endings.promises_target(agenda):
        return endings.held_against_target(reviewer, collector, known)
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
        return endings.stopped(reviewer, collector, known, ending)
    if not chosen or (agenda.allowance_used >= 1 and not agenda.plan_has_failed):
        return endings.concluded(reviewer, collector, known)
    stage, request = chosen
    if (room := endings.room(reviewer.settings, known)) <= 0:
        return endings.stopped(reviewer, collector, known.scheduling(stage=stage), "budget")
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
    affordable = _affordable(reviewer, known)
    known = with_memory(reviewer.context, reviewer.settings, known, audit, relabelled, affordable)
    if (found := _discoveries(known)) is None:
        return known
    now = len(known.episodes)
    return known.scheduling(discoveries=found, discovered_at=now, settled_at=0, abandoned=())


def _affordable(reviewer: Reviewer, known: Knowledge) -> float:
    """The episodes that the user's limits leave for covering the world."""
    settings, by_time = reviewer.settings, reviewer.clock.in_all(known.started)
    by_target = np.inf if settings.target_return is None else _COVER_WITH_TARGET
    return min(settings.max_episodes or np.inf, by_time, by_target)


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
        return "crowded" if known.memory.partial and not reviewer.settings.is_limited else ""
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
    affordable = n <= endings.room(reviewer.settings, known)
    if not (latest and first_paid and affordable and not known.breach):
        return known
    return collector.repeat(reviewer.context, known, latest)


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
