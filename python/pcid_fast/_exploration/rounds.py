"""One round of the loop: request, collect, store, and derive the states and counts again."""

from dataclasses import replace

import numpy as np

from pcid_fast._dynamics.steering import Request
from pcid_fast._exploration.agenda import FINDING, Agenda, latent_mdp
from pcid_fast._exploration.codebooks import Codebooks
from pcid_fast._exploration.collector import Collector
from pcid_fast._exploration.knowledge import Knowledge
from pcid_fast._exploration.review import Reviewer, absorb


def next_round(reviewer: Reviewer, collector: Collector, known: Knowledge, room: int) -> Knowledge:
    """What is known after one more batch, of at most `room` episodes, or with the end recorded."""
    context = reviewer.context
    agenda = _agenda(reviewer, known)
    chosen = agenda.to_find_states()
    if chosen is None:
        # Nothing seems to be missing, which is also how a missed split looks.
        known = _noting_change(reviewer, reviewer.review(known, audit=True))
        agenda = _agenda(reviewer, known)
        chosen = agenda.to_find_states() or agenda.to_refine()
    if ending := _hopeless(reviewer, known):
        return known.scheduling(ending=ending)
    if chosen is None:
        known = known.scheduling(settled_at=known.schedule.settled_at or known.store.episodes)
        chosen = _agenda(reviewer, known).to_look_harder()
    if chosen is None:
        return known.scheduling(ending="done", level=known.store.horizon)
    reason, request = chosen
    if room <= 0:
        return known.scheduling(ending="budget", reason=reason)
    request = replace(request, episodes=min(request.episodes, room))
    batch = collector.run(context, known, request)
    assert collector.sampler is not None
    known, counts = absorb(context, replace(known, featurizer=collector.sampler.featurizer), batch)
    visits = request.need.met_by(counts) if request.need else np.inf
    known = _noting_batch(agenda, known, reason, request, visits)
    return _noting_change(reviewer, reviewer.review(known, audit=False))


def _noting_batch(agenda: Agenda, known: Knowledge, reason: str, request: Request, visits: float) -> Knowledge:
    """Counts the batch, and abandons its reason if the model's promises have not come true."""
    schedule, horizon, n = known.schedule, known.store.horizon, request.episodes
    level = max(schedule.level, request.level if reason in FINDING else horizon - 1)
    level = min(level, horizon - 1)
    going_on = reason == schedule.reason
    episodes = n + schedule.window_episodes * going_on
    visits = min(visits, n * horizon) + schedule.window_visits * going_on
    abandoned = schedule.abandoned
    if episodes * agenda.least_chance >= agenda.context.tuning.window_visits:
        abandoned += (reason,) * bool(visits < episodes * agenda.least_chance / 2)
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


def _noting_change(reviewer: Reviewer, known: Knowledge) -> Knowledge:
    total = sum(known.n_states)
    if total <= reviewer.context.tuning.notable_growth * known.schedule.states_counted:
        return known
    return known.scheduling(states_counted=total, changed_at=known.store.episodes, settled_at=0, abandoned=())


def _agenda(reviewer: Reviewer, known: Knowledge) -> Agenda:
    context, settings = reviewer.context, reviewer.settings
    return Agenda(context, settings, known, latent_mdp(context, settings, known))


def _hopeless(reviewer: Reviewer, known: Knowledge) -> str:
    if reviewer.crowded_level(known) is not None:
        return "crowded"
    tuning, books = reviewer.context.tuning, getattr(known.states, "books", ())
    sliced = (len(b) >= tuning.many_slices and np.median(b.nearest) < tuning.touching for b in books)
    return "continuous" if any(sliced) else ""
