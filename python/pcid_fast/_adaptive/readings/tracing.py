"""Decides between labelling visits by their looks and by the actions that led to them.

A world that seems random may be a deterministic one under clutter. Then the actions predict the
next observation better than the last observation does.
"""

from dataclasses import dataclass, replace

import numpy as np

from pcid_fast._adaptive import paths, search
from pcid_fast._adaptive.draft import Draft, Scope
from pcid_fast._adaptive.emissions.exact import agreement
from pcid_fast._adaptive.emissions.learned import SURE_LEAD, Learned
from pcid_fast._adaptive.knowledge import Knowledge
from pcid_fast._adaptive.readings.trial import states_recur
from pcid_fast._adaptive.review import Reviewer
from pcid_fast._checks import logger
from pcid_fast._statistics import judge
from pcid_fast._statistics.visits import Visits, packed
from pcid_fast._types import Array, Indices

_SEEMS_RANDOM = 0.04
"""The chance that two tries of a pair disagree. With less, the looks are good enough."""
_TOLERANCE = 0.03
"""Nats a step by which one way must predict better. A slip in 50 steps gives 0.05."""
_LEAST_AGREEMENT = 0.75
"""Of looks with paths. Where outcomes are random, paths lead to blends, which few resemble."""
_RANDOM_REWARDS = 0.2
"""The share of the rewards' variance that paths may leave unexplained."""
_MOST_VISITS = 20_000


def traced(reviewer: Reviewer, known: Knowledge) -> Knowledge | None:
    """With states that are grown along paths, if those predict more and are moved by actions."""
    random = known.say or 1 - agreement(known.tally)[0] > _SEEMS_RANDOM
    doubtful = random or max(known.n_states) == 1
    pooled = known.noisy and known.emissions.same_numbers and not known.levels_differ
    if not (pooled and doubtful) or known.schedule.missed_level is not None:
        return None
    reviewer.tick()
    scope, book = _scope(reviewer, known), known.emissions.books[0]
    # The second time, the noise is that about the paths' own states.
    for _ in range(2):
        labels = paths.trace(draft := Draft(scope, book), known.n_actions, afresh=True)
        book = draft.book
    steps, kernels = _Steps.of(Draft(scope, book), labels), reviewer.context.kernels
    # Where each level has its own looks, every path leads to new ones, whatever the states.
    recur = states_recur(replace(known, emissions=Learned((book,)), labels=labels))
    if not recur or steps.refutation(reviewer):
        return None
    own = steps.visits
    now, then = (known.labels[own.episodes, own.levels + ahead] for ahead in (0, 1))
    now, sure = packed(known.eras[own.levels], now), (now >= 0) & (then >= 0)
    # A clock is predicted by the path too, but no action changes it.
    control, present = (
        judge.dependence(kernels, outcomes[sure], own.actions[sure], states[sure])
        for outcomes, states in ((steps.looks[1], own.states), (then, now))
    )
    gain, rival = (steps.gain(reviewer, each, steps.looks[1], sure) for each in (own.states, now))
    # Once looks are known to mislead, paths are the safer way, and need only do about as well.
    margin = _TOLERANCE * np.count_nonzero(sure) * (-1 if known.say else 1)
    bar = rival + margin
    if control <= present + min(margin, 0) or not judge.accepts(
        "label visits by their paths", gain, to_beat=bar
    ):
        return None
    if known.n_states[0] == 1:
        # Looks have not failed yet, and explore in half the episodes once they know a few states.
        book = search.afresh(scope, book.folded, book.states[..., 0]).book
    return reviewer.adopting(known, (book,))


def with_bounded_say(reviewer: Reviewer, known: Knowledge) -> Knowledge:
    """Bounds it if, after a surprise, episodes often go on as if there had been none."""
    if not known.noisy or not known.emissions.same_numbers or known.say:
        return known
    kernels, usual = reviewer.context.kernels, reviewer.prior(known).usual_successors
    episodes, scores = known.episodes, known.emissions.books[0].scores[..., 0]

    def onward(visits: Visits) -> tuple[Indices, Indices]:
        """The state that was expected, and where the action leads from there, or −1."""
        expected = usual[visits.levels - 1, visits.previous_states, visits.previous_actions]
        known = (visits.previous_states >= 0) & (expected >= 0) & (visits.next_states >= 0)
        return expected, np.where(known, usual[visits.levels * known, expected, visits.actions], -1)

    steps, misfits = known.steps(), episodes.kept_visits(known.labels, np.flatnonzero(scores < 0))
    (expected, after), after_misfits = onward(steps), onward(misfits)[1]
    causes = np.where(after < 0, -1, np.where(expected == steps.states, 0, after + 1))
    given = packed(known.eras[steps.levels], steps.states, steps.actions)
    # A misfit is a vote for a hidden state if the episode goes on so, and else for a new one.
    votes = np.where(after_misfits == misfits.next_states, 1, -1)[after_misfits >= 0]
    gain = max(judge.dependence(kernels, steps.next_states, causes, given), votes.sum() * np.log(2))
    if not judge.accepts("bound the say of each observation", gain):
        return known
    book = replace(known.emissions.books[0], bounded=True)
    known = reviewer.carried(reviewer.carried(replace(known, emissions=Learned((book,)))))
    return known.scheduling(eras_checked_at=0)


def refuted(reviewer: Reviewer, known: Knowledge) -> Knowledge | None:
    """With states learned anew from looks, if the world has proved random."""
    draft = Draft(_scope(reviewer, known), known.emissions.books[0])
    lacking = "states are missing" * (known.schedule.missed_level is not None)
    if not (reason := lacking or _Steps.of(draft, known.labels).refutation(reviewer)):
        return None
    logger.debug("Visits are labelled by their looks again, since %s", reason)
    return reviewer.afresh(known, pooled=True, folded=False).scheduling(retries=0)


def _scope(reviewer: Reviewer, known: Knowledge) -> Scope:
    return Scope(reviewer.context, known.episodes, known.labels, None)


@dataclass(frozen=True)
class _Steps:
    """Some steps with the states that their paths give, and those that they look like."""

    visits: Visits
    rewards: Array
    looks: tuple[Indices, Indices]
    """Before the step and after it."""
    plain_looks: Indices
    """After it, but the path's own state unless the observation plainly shows another."""

    @classmethod
    def of(cls, draft: Draft, labels: Array) -> "_Steps":
        episodes = draft.scope.episodes
        usable = ((labels[episodes.first_kept :] >= 0) & (episodes.looks >= 0)).ravel()
        own = np.flatnonzero(usable[:-1] & usable[1:])
        own = own[own % labels.shape[1] < episodes.horizon]
        own = own[:: 1 + len(own) // min(_MOST_VISITS, draft.most_rows)]
        visits, gaussians = episodes.kept_visits(labels, own), draft.gaussians
        now, then = (
            gaussians.head(draft.kernels, table[rows])
            for table, rows in map(draft.inputs, (own, own + 1))
        )
        leads = then.max(axis=1) - then[np.arange(len(own)), visits.next_states]
        plain = np.where(leads > SURE_LEAD, then.argmax(axis=1), visits.next_states)
        rewards = episodes.rewards[visits.episodes, visits.levels].astype(np.float64)
        return cls(visits, rewards, (now.argmax(axis=1), then.argmax(axis=1)), plain)

    def gain(self, reviewer: Reviewer, states: Array, outcomes: Array, rows: Array) -> float:
        """What some states and the actions say of what follows."""
        pairs = np.where(rows, packed(states, self.visits.actions), -1)
        return judge.dependence(reviewer.context.kernels, outcomes, pairs, 0 * pairs)

    def refutation(self, reviewer: Reviewer) -> str:
        """Why the actions do not determine the states, if they do not."""
        visits = self.visits
        if not len(visits):
            return ""
        cells = reviewer.context.kernels.number_distinct(visits.situations)[1]
        unexplained = self.rewards - (np.bincount(cells, self.rewards) / np.bincount(cells))[cells]
        if np.ptp(self.rewards) and unexplained.var() > _RANDOM_REWARDS * self.rewards.var():
            return "the rewards are random"
        blended = np.mean(self.looks[1] == visits.next_states) < _LEAST_AGREEMENT
        by_looks, by_paths = (
            self.gain(reviewer, each, self.looks[1] if blended else self.plain_looks, cells >= 0)
            for each in (self.looks[0], visits.states)
        )
        bar = by_paths + _TOLERANCE * len(visits) * (-1 if blended else 1)
        strays = judge.accepts("say that episodes stray from their paths", by_looks, to_beat=bar)
        return "episodes stray from their paths" * strays
