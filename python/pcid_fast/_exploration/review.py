"""Takes in a batch, and derives again whatever the new data may have changed."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pcid_fast import _kernels
from pcid_fast._dynamics.sharing import find_eras
from pcid_fast._exploration.codebooks import Codebook, Codebooks
from pcid_fast._exploration.knowledge import Knowledge, Schedule, count
from pcid_fast._exploration.look_table import LookTable
from pcid_fast._exploration.relabelling import relabelled
from pcid_fast._exploration.relearning import relearn
from pcid_fast._exploration.settings import Settings
from pcid_fast._exploration.store import Batch, extended
from pcid_fast._learners.sampler import LEARNER_STREAM
from pcid_fast._model.dynamics import Tally
from pcid_fast._states.backgrounds import find_backgrounds
from pcid_fast._states.refining import Search
from pcid_fast._tuning import Context
from pcid_fast._types import Array, Doubles, Indices


def absorb(context: Context, known: Knowledge, batch: Batch) -> tuple[Knowledge, Tally]:
    """Stores and counts a batch. Also returns the batch's own counts."""
    first, store, states = known.store.episodes, known.store.plus(batch), known.states
    labels, tally = batch.labels, known.tally
    backgrounds = known.backgrounds.plus(store.table[batch.rows[:, 0]])
    doubled = store.episodes.bit_length() > first.bit_length()
    if doubled and first < context.tuning.background_episodes and store.is_whole:
        backgrounds = find_backgrounds(context, *store.ends())
    known = replace(known, backgrounds=backgrounds)
    if isinstance(states, LookTable):
        states = states.grown(store, first)
        if states.same_numbers != known.states.same_numbers:
            known, first, tally = replace(known, labels=known.labels[:0].copy()), 0, Tally()
        labels = states.labels(store, first)
    labels = extended(known.labels, labels)
    new = count(context.kernels, store, labels, first, range(store.horizon))
    if isinstance(states, Codebooks):
        store = store.thinned(context, labels, bool(known.eras.any()))
    return replace(known, store=store, states=states, labels=labels, tally=tally + new), new


def derived_again(reviewer: "Reviewer", known: Knowledge) -> Knowledge:
    """With states and counts that are found afresh from the store."""
    store, blank = known.store, Knowledge.of_nothing(known.store.horizon, known.n_actions)
    spent = blank.spent + (store.episodes - known.logged) * (np.arange(store.horizon + 1) == 1)
    schedule = Schedule(batches=known.episodes)  # No earlier round had so high a number.
    known = replace(known, spent=spent, schedule=schedule, states=blank.states, tally=blank.tally)
    known = replace(known, labels=blank.labels, eras=blank.eras, backgrounds=blank.backgrounds)
    if not store.episodes:
        return known
    if len(store.table) == len(store.places) or not store.is_whole:
        labels = np.zeros((store.episodes, store.horizon + 1), np.int16)
        return reviewer.afresh(replace(known, labels=labels), pooled=True, folded=False)
    states = LookTable().grown(store, 0)
    known = replace(known, states=states).recounted(
        reviewer.context.kernels, states.labels(store, 0)
    )
    return reviewer.review(known, False)


@dataclass(frozen=True)
class Reviewer:
    context: Context
    settings: Settings
    regressor: Any
    threads: int | None
    tick: Callable[[], object]
    """Called now and then, to show that the work goes on."""

    @classmethod
    def of_round(
        cls,
        number: int,
        settings: Settings,
        regressor: Any,
        threads: int | None,
        tick: Callable[[], object],
    ) -> "Reviewer":
        """Each round's random numbers follow from its own number, so none need be saved."""
        rng = np.random.default_rng([settings.seed, LEARNER_STREAM, number])
        context = Context(_kernels.select(settings.backend, threads), rng)
        return cls(context, settings, regressor, threads, tick)

    def review(self, known: Knowledge, audit: bool) -> Knowledge:
        """An audit also goes back to whatever has only a little new data."""
        known = self._share(known, audit)
        tuning, passes = self.context.tuning, 0
        while isinstance(known.states, Codebooks):
            known, changed = self._search(known, audit)
            if not changed or known.crowded_level(self.settings.most_states) is not None:
                break
            known, passes = self._share(known, True), passes + 1
            assert isinstance(known.states, Codebooks)
            growing = known.states.same_numbers and not known.states.books[0].searched
            if passes >= (tuning.audit_passes if audit and growing else tuning.passes):
                break
        return known

    def afresh(self, known: Knowledge, *, pooled: bool, folded: bool) -> Knowledge:
        """With states learned anew: by one codebook or one for each level, with folds or not."""
        store = known.store
        known = known.scheduling(divisions=known.schedule.divisions + (not pooled))
        book = Codebook.single_state(store.table.shape[1], folded)
        labels = np.full(known.labels.shape, -1, np.int16)
        labels.ravel()[store.places] = 0
        if pooled:
            return self.adopting(known, (book,), labels)
        # The levels are often pooled again at once, so a slow regressor is not fitted to each yet.
        plain = replace(self, regressor="linear")
        return plain.adopting(known, (book,) * (store.horizon + 1), labels)

    def adopting(self, known: Knowledge, books: tuple[Codebook, ...], labels: Array) -> Knowledge:
        """With other codebooks and their labels, and all that follows from those derived again."""
        known = replace(known, states=Codebooks(books), eras=np.zeros_like(known.eras))
        known = known.scheduling(eras_checked_at=0, states_counted=0, settled_at=0, abandoned=())
        return self.review(known.recounted(self.context.kernels, labels), False)

    def _share(self, known: Knowledge, due: bool) -> Knowledge:
        tuning, episodes, horizon = self.context.tuning, known.store.episodes, known.store.horizon
        if not known.states.same_numbers or self.settings.stationary is False:
            return replace(known, eras=np.arange(horizon))
        growth = tuning.sharing_growth[int(known.eras.max() == horizon - 1)]
        if self.settings.stationary or not (
            due or episodes >= growth * known.schedule.eras_checked_at
        ):
            return known
        eras = find_eras(self.context, known.tally, known.steps(tuning), horizon)
        return replace(known, eras=eras).scheduling(eras_checked_at=episodes)

    def _search(self, known: Knowledge, audit: bool) -> tuple[Knowledge, bool]:
        """Looks for states wherever the evidence has grown. Also says whether any changed."""
        assert isinstance(known.states, Codebooks)
        tuning, pooled, changed = self.context.tuning, known.states.same_numbers, False
        levels, evidence = known.store.levels, _evidence(self.context, known)
        effort = tuning.audit_effort if known.schedule.settled_at else 1
        retest = 1 if audit and known.schedule.settled_at else tuning.retest_growth[audit]
        for index in range(len(known.states.books)):
            assert isinstance(known.states, Codebooks)
            book = known.states.books[index]
            recent, total = evidence[:, index]
            growth = tuning.audit_growth if audit else tuning.thorough_growth
            # It can also fall, when levels turn out to be alike or states to be the same.
            thorough = (
                not book.searched_thoroughly / tuning.thorough_growth
                <= total
                <= growth * book.searched_thoroughly
            )
            if not thorough and not (pooled and recent > tuning.search_growth * book.searched):
                continue
            self.tick()
            kept = np.arange(len(levels)) if pooled else np.flatnonzero(levels == index)
            if len(kept):
                search = Search(thorough, known.levels_differ, pooled, effort, retest)
                known, renumbered = self._relearn(known, index, kept, search, recent, total, audit)
                changed |= renumbered
                if renumbered:
                    evidence = _evidence(self.context, known)
        return known, changed

    def _relearn(
        self,
        known: Knowledge,
        index: int,
        kept: Indices,
        search: Search,
        recent: float,
        total: float,
        audit: bool,
    ) -> tuple[Knowledge, bool]:
        assert isinstance(known.states, Codebooks)
        context, store, books = self.context, known.store, list(known.states.books)
        before = books[index]
        book, new, renumbered = relearn(context, known, before, kept, search, self.regressor)
        # A corridor gives up one state to each search.
        record = len(book) > before.most_states
        books[index] = replace(
            book,
            searched=0 if record and audit else recent,
            most_states=max(len(book), before.most_states),
        )
        if search.thorough:
            # New states may hold more, so a search that found some is soon repeated.
            again = len(before) < len(book) <= context.tuning.few_states
            again |= len(book) > context.tuning.fruitful_growth * len(before)
            books[index] = replace(books[index], searched_thoroughly=0 if again else total)
        if record and index + 1 < len(books):
            # New states are new pasts, by which the next level's can be told apart.
            later = books[index + 1]
            books[index + 1] = replace(later, searched_thoroughly=0, tested=0 * later.tested)
        known = replace(known, states=Codebooks(tuple(books)))
        if new is None:
            return known, False
        own = slice(None) if search.own_neighbours else slice(index, index + 1)
        labels = relabelled(context, store, known.labels, kept, new, own, renumbered)
        steps = (
            None
            if search.own_neighbours
            else range(max(index - 1, 0), min(index + 1, store.horizon))
        )
        return known.recounted(context.kernels, labels, steps), renumbered


def _evidence(context: Context, known: Knowledge) -> Doubles:
    """Two measures for each codebook, which grow as the logarithm of each transition's count.

    The first stops growing for a transition that is well known, and ignores the level.
    """
    tally, horizon = known.tally, known.store.horizon
    by_level = np.bincount(tally.fields[0], np.log2(1 + tally.counts), horizon)
    if not known.states.same_numbers:
        return np.tile(np.append(by_level, 0) + np.append(0, by_level), (2, 1))
    pooled = Tally.of([0, *tally.fields[1:]], *tally.columns[1:]).counts
    recent = np.log2(1 + np.minimum(pooled, context.tuning.sample_per_transition)).sum()
    return np.array(
        [[recent], [by_level.sum() if known.levels_differ else np.log2(1 + pooled).sum()]]
    )
