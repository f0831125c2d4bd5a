"""Takes in a batch, and revises the states and the eras where the evidence has grown."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pcid_fast import _kernels
from pcid_fast._adaptive import paths, search
from pcid_fast._adaptive.clock import Clock
from pcid_fast._adaptive.draft import Draft, Scope
from pcid_fast._adaptive.emissions.exact import Exact
from pcid_fast._adaptive.emissions.learned import STALE, Codebook, Learned
from pcid_fast._adaptive.episodes import Batch, extended
from pcid_fast._adaptive.knowledge import Knowledge, Schedule
from pcid_fast._adaptive.latent import LatentMDP
from pcid_fast._adaptive.proposers.sharing import find_eras
from pcid_fast._adaptive.settings import Settings
from pcid_fast._checks import logger
from pcid_fast._features import not_finite
from pcid_fast._kernels import Kernels
from pcid_fast._model.dynamics import Dynamics, Tally
from pcid_fast._model.filtering import Candidates, labels_of, with_bounded_say
from pcid_fast._sampler import LEARNER_STREAM
from pcid_fast._statistics.context import Context
from pcid_fast._types import Array, Doubles

PASSES = 4
"""Of searching, in one review. Then new episodes help more than another pass."""
_AUDIT_PASSES = 64
"""The same before stopping, while each pass finds more. A corridor yields one state a pass."""
_EVIDENCE_GROWTH = 1.35, 1.12, 1.05
"""Between thorough searches: as a rule; in an audit, when nothing seems to be missing; and in an
audit of a few states, where one more may be all that is in the way."""
_RETEST_GROWTH = 1.5, 1.25
"""Of one state's sample before it is cut again, likewise."""
_LAST_EFFORT = 3
"""Times the sample just before stopping, when a missed state would be missed for good."""
_FEW_STATES = 12
"""Up to this many, a new state has a thorough search repeated at once, since that is cheap."""
_ERAS_GROWTH = 1.15, 3
"""Of the episodes between tests of sharing: while anything is shared, and when nothing is."""


def absorb(
    kernels: Kernels, known: Knowledge, batch: Batch, prior: Dynamics
) -> tuple[Knowledge, Tally]:
    """Stores, labels and counts a batch. Also returns the counts that are new."""
    episodes = known.episodes.plus(batch)
    emissions, seen = known.emissions.plus(kernels, episodes, batch)
    first = len(episodes) - len(seen.states)
    if known.say:
        seen = with_bounded_say(kernels, prior, seen, episodes.actions[first:], known.say)
    labels = extended(
        known.labels[:first], labels_of(kernels, prior, seen, episodes.actions[first:])
    )
    ranks = functools.partial(paths.ranks, kernels, episodes, labels) if known.traced else None
    if emissions.books and (fewer := episodes.within_memory(ranks)) is not episodes:
        summed = Learned(emissions.books).summed(kernels, episodes)
        books = (book.of_kept(fewer, summed.levels_of(at)) for at, book in enumerate(summed.books))
        episodes, emissions = fewer, Learned(tuple(books))
    known = replace(known, episodes=episodes, emissions=emissions, labels=labels)
    new = known.counted(kernels, first, range(known.horizon))
    return replace(known, tally=known.tally + new if first else new), new


@dataclass(frozen=True)
class Reviewer:
    context: Context
    settings: Settings
    regressor: Any
    threads: int | None
    tick: Callable[[], object]
    """Called now and then, to show that the work goes on."""
    clock: Clock

    @classmethod
    def of_round(
        cls,
        number: int,
        settings: Settings,
        regressor: Any,
        threads: int | None,
        tick: Callable[[], object],
        clock: Clock,
    ) -> "Reviewer":
        """Each round's random numbers follow from its own number, so none need be saved."""
        rng = np.random.default_rng([settings.seed, LEARNER_STREAM, number])
        context = Context(clock.watching(_kernels.select(settings.backend, threads)), rng)
        return cls(context, settings, regressor, threads, tick, clock)

    def review(self, known: Knowledge, audit: bool) -> Knowledge:
        """An audit also goes back to whatever has only a little new data."""
        known, most = self._share(known, audit), max(known.n_states)
        for done in range(1, _AUDIT_PASSES + 1):
            changed = False
            for index in range(len(known.emissions.books)):
                known, renumbered = self._search(known, index, audit)
                changed |= renumbered
            if not changed or known.crowded_level(self.settings.most_states) is not None:
                break
            record = max(known.n_states) > most
            known = self._share(known, audit or max(known.n_states) <= _FEW_STATES, True)
            logger.debug(
                "Up to %d states after %d episodes", max(known.n_states), len(known.episodes)
            )
            most = max(most, *known.n_states)
            if done >= PASSES and not (audit and record):
                break
        return known

    def afresh(self, known: Knowledge, *, pooled: bool, folded: bool) -> Knowledge:
        """With states learned anew: by one codebook or one for each level, with folds or not."""
        labels = np.full(known.labels.shape, -1, np.int16)
        books = tuple(
            search.afresh(Scope(self.context, known.episodes, labels, level), folded).book
            for level in ([None] if pooled else range(known.horizon + 1))
        )
        # The levels are often tied again at once, so a slow regressor is not fitted to each yet.
        return (self if pooled else replace(self, regressor="linear")).adopting(known, books)

    def adopting(self, known: Knowledge, books: tuple[Codebook, ...]) -> Knowledge:
        """With other codebooks, and all that follows from them derived again."""
        labels, episodes = np.full(known.labels.shape, -1, np.int16), known.episodes
        emissions, kernels = Learned(books), self.context.kernels
        for index, book in enumerate(books):
            own = np.s_[episodes.first_kept :, emissions.levels_of(index)]
            labels[own] = self._labels(known, book, None)
        known = replace(known, emissions=emissions, labels=labels, eras=np.zeros_like(known.eras))
        known = known.scheduling(eras_checked_at=0, discoveries=0, settled_at=0, abandoned=())
        return self.review(known.recounted(kernels), False)

    def derived_again(self, known: Knowledge) -> Knowledge:
        """With states and counts that are found afresh from the episodes."""
        episodes, kernels = known.episodes, self.context.kernels
        spent = (len(episodes) - known.logged) * (np.arange(known.horizon + 1) == 1)
        # No earlier round had so high a number.
        known = replace(known, spent=spent, schedule=Schedule(rounds=known.started))
        if not len(episodes):
            return known
        seen = len(episodes) + episodes.lengths.sum()
        lossy = episodes.lens or np.count_nonzero(episodes.looks >= 0) < seen
        if len(episodes.table) >= seen or lossy:
            labels = np.zeros((len(episodes), known.horizon + 1), np.int16)
            return self.afresh(replace(known, labels=labels), pooled=True, folded=False)
        emissions, seen = Exact().grown(episodes, 0)
        labels = labels_of(kernels, None, seen, episodes.actions)
        return self.review(
            replace(known, emissions=emissions, labels=labels).recounted(kernels), False
        )

    def _share(self, known: Knowledge, due: bool, new_states: bool = False) -> Knowledge:
        episodes, growth = len(known.episodes), _ERAS_GROWTH[known.levels_differ]
        if not known.emissions.same_numbers or self.settings.stationary is False:
            return replace(known, eras=np.arange(known.horizon))
        checked = known.schedule.eras_checked_at
        # More data alone seldom makes levels alike that have differed.
        due = (due and (new_states or not known.levels_differ)) or episodes >= growth * checked
        if self.settings.stationary or not due or (known.memory and not known.noisy):
            return known
        eras = find_eras(self.context.kernels, known.tally, known.steps, known.horizon, known.noisy)
        return replace(known, eras=eras).scheduling(eras_checked_at=episodes)

    def _search(self, known: Knowledge, index: int, audit: bool) -> tuple[Knowledge, bool]:
        """Also says whether the states are different ones now."""
        books, pooled = list(known.emissions.books), known.emissions.same_numbers
        book, evidence = books[index], _evidence(known, index)
        # It can also fall, when levels turn out to be alike or states to be the same.
        growth = _EVIDENCE_GROWTH[audit]
        if pooled and audit and len(book) <= _FEW_STATES:
            growth = _EVIDENCE_GROWTH[2]
        elif pooled and not (audit or book.fruitful):
            growth **= 2
        low, high = book.searched / _EVIDENCE_GROWTH[0], book.searched * growth
        thorough, last = not low <= evidence <= high, bool(known.schedule.settled_at)
        # Visits in doubt add nothing to the evidence, however many there are.
        thorough |= len(known.episodes) >= STALE ** (2 - book.fruitful) * book.searched_at
        if not (thorough or pooled):
            return known, False
        self.tick()
        level, effort = None if pooled else index, _LAST_EFFORT if last else 1
        # Few worlds have a cue, so one is sought only where something has seemed to be missing.
        stakes = known.stakes if pooled and (known.memory or known.schedule.retries) else None
        scope = Scope(
            self.context, known.episodes, known.labels, level, known.levels_differ, effort, stakes
        )
        own = Learned(known.emissions.books).levels_of(index)
        draft = Draft(scope, book.summed(self.context.kernels, known.episodes, own))
        traced = None
        try:
            if book.traced:
                traced = paths.trace(draft, known.n_actions, thorough)
            elif thorough:
                growth = 1 if audit and last else _RETEST_GROWTH[audit]
                search.thoroughly(draft, self._regressor_for(known, book), growth)
            else:
                search.at_the_frontier(draft, known.n_actions)
        except FloatingPointError:
            raise not_finite(known.episodes.table[:0], level or 1) from None
        books[index] = revised = draft.book
        if thorough:
            # New states may hold more, and are new pasts that can tell the next level's apart.
            again = len(book) < len(revised) and (len(revised) <= _FEW_STATES or audit)
            books[index] = replace(
                revised,
                searched=0 if again else evidence,
                searched_at=len(known.episodes),
                fruitful=draft.renumbered,
            )
            if len(book) < len(revised) and not pooled and index < known.horizon:
                later = books[index + 1]
                books[index + 1] = replace(later, searched=0, cut_at=0 * later.cut_at)
        emissions = Learned(tuple(books))
        if traced is not None:
            known = replace(known, emissions=emissions, labels=traced)
            return known.recounted(self.context.kernels), len(revised) != len(book)
        if not draft.relabelled:
            return replace(known, emissions=emissions), False
        labels, first = known.labels.copy(), known.episodes.first_kept
        labels[:first, own] = np.append(draft.renamed, -1)[labels[:first, own]]
        prior = known.dynamics if pooled and not draft.renumbered else None
        labels[first:, own] = self._labels(known, revised, prior)
        steps = None if pooled else range(max(index - 1, 0), min(index + 1, known.horizon))
        known = replace(known, emissions=emissions, labels=labels)
        known = known.recounted(self.context.kernels, steps)
        return self.carried(known) if book.bounded else known, draft.renumbered

    def _regressor_for(self, known: Knowledge, book: Codebook) -> Any:
        """The closing checks assume no shape for a state. If they see more, so may a network."""
        lacking = book.lesson or (
            known.schedule.missed_level is not None and known.emissions.same_numbers
        )
        return "mlp" if self.regressor == "linear" and lacking else self.regressor

    def prior(self, known: Knowledge) -> Dynamics:
        """The counts that the filter goes by, for one codebook."""
        return LatentMDP(self.context.kernels, known.dynamics, known.eras, True, True, True).shared

    def carried(self, known: Knowledge) -> Knowledge:
        """With the labels of a bounded say, which carries a state through frames that hide it."""
        kernels, first = self.context.kernels, known.episodes.first_kept
        book, prior = known.emissions.books[0], self.prior(known)
        actions = known.episodes.actions[first:]
        assert book.say
        seen = Candidates(book.states, book.scores)
        seen = with_bounded_say(kernels, prior, seen, actions, book.say)
        labels = np.vstack([known.labels[:first], labels_of(kernels, prior, seen, actions)])
        return replace(known, labels=labels).recounted(kernels)

    def _labels(self, known: Knowledge, book: Codebook, prior: Dynamics | None) -> Array:
        if book.traced:
            return book.states[..., 0]
        actions = known.episodes.actions[known.episodes.first_kept :, : book.states.shape[1] - 1]
        return labels_of(self.context.kernels, prior, Candidates(book.states, book.scores), actions)


def _evidence(known: Knowledge, index: int) -> float:
    """For a codebook. It grows as the logarithm of each transition's count."""
    tally = known.tally
    counts: Doubles | Array = tally.counts
    if not known.emissions.same_numbers:
        counts = counts[slice(*np.searchsorted(tally.fields[0], [index - 1, index + 1]))]
    elif not known.levels_differ:
        counts = Tally.of([0, *tally.fields[1:]], *tally.columns[1:]).counts
    return float(np.log2(1 + counts).sum())
