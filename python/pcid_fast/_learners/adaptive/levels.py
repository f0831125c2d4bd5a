"""Keeps each level's observations, and its decoder in line with them."""

import math
from dataclasses import dataclass, field

import numpy as np

from pcid_fast._learners.adaptive import splitting
from pcid_fast._learners.adaptive.codebook import Codebook, fit_codebook
from pcid_fast._learners.adaptive.explorer import Batch, Explorer
from pcid_fast._learners.adaptive.partition import SAME_STATE, informed_labels, partition
from pcid_fast._learners.adaptive.visits import Evidence, Visits
from pcid_fast._model.decoders import Discriminant
from pcid_fast._model.features import not_finite, require_finite
from pcid_fast._model.parts import Examples
from pcid_fast._types import Doubles, Features, Indices

_PASSING_VISITS = 500
"""Roll-ins are free test data. A level keeps them until it has had this many."""
_FIRST_AUDIT = 100
_AUDIT_GROWTH = 3
_MOST_REPAIRS = 4
_POOL_ROWS = 4000
_KEPT_BYTES = 192 << 20


@dataclass(eq=False)
class _Shared:
    """A codebook and the levels that use it."""

    book: Codebook
    members: list[int] = field(default_factory=list)
    rows_offered: int = 0


@dataclass(eq=False)
class Level:
    visits: Visits
    shared: _Shared | None = None
    classes: Indices = field(default_factory=lambda: np.zeros(0, np.int64))
    """The codebook's classes that occur here. A state is a place in this list."""
    passed: int = 0
    audit_at: float = _FIRST_AUDIT
    repairs: int = 0
    blurred: bool = False
    crowded: bool = False
    spare: Features | None = None
    """A few observations, left from visits that were dropped to save memory."""


class Levels:
    def __init__(self, explorer: Explorer, max_states: int) -> None:
        self._explorer, self._tools, self.max_states = explorer, explorer.tools, max_states
        self._levels = [Level(Visits(level)) for level in range(explorer.horizon + 1)]
        self._batches: list[Batch] = []
        self._due: set[int] = set()
        self._bytes = 0

    def __getitem__(self, level: int) -> Level:
        return self._levels[level]

    def observe(self, batch: Batch, level: int, features: Features, targeted: bool) -> None:
        own = self._levels[level]
        if level == 0:
            self._batches.append(batch)
        if targeted or own.passed < _PASSING_VISITS:
            if own.shared is None:
                require_finite(features, level)
            own.visits.add(batch, features)
            self._bytes += features.nbytes
            own.passed += 0 if targeted else len(features)
            if own.passed >= own.audit_at:
                self._due.add(level)

    def is_shared(self, level: int) -> bool:
        """Whether the level uses a codebook that another level taught."""
        shared = self._levels[level].shared
        return shared is not None and shared.members[0] != level

    def service(self, level: int) -> int:
        shared = self._levels[level].shared
        return len(shared.members) if shared else 1

    def audit(self, frontier: int) -> int:
        """Retests levels that have new evidence. Returns the first that changed, or `frontier`."""
        last = frontier if frontier == self._explorer.horizon else frontier - 1
        while due := [level for level in self._due if level <= last]:
            level = max(due)
            self._due.discard(level)
            own = self._levels[level]
            if own.repairs < _MOST_REPAIRS and self.examine(level):
                own.repairs += 1
                frontier = min(frontier, level)
        self._free_memory(frontier)
        return frontier

    def examine(self, level: int) -> bool:
        """Gives a level the decoder that its data call for. Returns whether its states changed."""
        own = self._levels[level]
        if own.visits.size == 0:
            return False
        self._due.discard(level)
        if own.passed >= own.audit_at:
            done = own.passed >= _PASSING_VISITS
            own.audit_at = math.inf if done else min(_AUDIT_GROWTH * own.passed, _PASSING_VISITS)
        sample = own.visits.evidence(self._tools.sampler.n_actions)
        try:
            before = len(own.classes)
            self._update(level, sample)
        except FloatingPointError:
            raise not_finite(sample.features, level) from None
        if 0 < before < len(own.classes):
            # New states here are a new future for the level before, and a new past for the next.
            self._due.update(each for each in (level - 1, level + 1) if self._has_decoder(each))
        return len(own.classes) != before

    def _has_decoder(self, level: int) -> bool:
        return 0 <= level < len(self._levels) and self._levels[level].shared is not None

    def _update(self, level: int, sample: Evidence) -> None:
        own, before = self._levels[level], len(self._levels[level].classes)
        start = np.zeros(len(sample), np.int64)
        for shared in self._candidates(level):
            distances = shared.book.distances(self._tools, sample.features)
            if not shared.book.recognises(distances) and shared is not own.shared:
                continue
            labels = informed_labels(sample, distances)
            if shared is own.shared:
                start = labels
            outgrown = shared.members == [level] and len(sample) > 1.5 * shared.book.rows
            if not outgrown and self._holds(shared.book, sample, distances, labels):
                self._assign(level, shared, sample, distances)
                self._pool(shared)
                own.blurred = False
                return
        found = partition(self._tools, sample, start, self.max_states)
        own.blurred, own.crowded = found.blurred, found.book.n_classes > self.max_states
        others_rely = own.shared is not None and own.shared.members != [level]
        no_news = found.book.n_classes == before and _same_clusters(start, found.labels)
        if not own.crowded and not (others_rely and no_news):
            self._assign(level, _Shared(found.book), sample, None)

    def _candidates(self, level: int) -> list[_Shared]:
        """Codebooks of the levels nearby, finest first. One with a single class says nothing."""
        around = filter(self._has_decoder, (level, level - 1, level + 1, level - 2))
        nearby = [self._levels[each].shared for each in around]
        own = self._levels[level].shared
        least = max(2, len(self._levels[level].classes))
        useful = [s for s in dict.fromkeys(nearby) if s and (s is own or s.book.n_classes >= least)]
        return sorted(useful, key=lambda each: (-each.book.n_classes, -len(each.members)))

    def _holds(self, book: Codebook, sample: Evidence, distances: Doubles, labels: Indices) -> bool:
        return book.recognises(distances) and splitting.all_pure(
            self._tools, sample, labels, range(book.n_classes)
        )

    def _assign(
        self, level: int, shared: _Shared, sample: Evidence, distances: Doubles | None
    ) -> None:
        own, book, kernels = self._levels[level], shared.book, self._tools.kernels
        classes = np.arange(book.n_classes)
        if distances is not None:
            sure = book.decoder(classes).decode_if_sure(kernels, sample.features)
            counts = np.bincount(sure + 1, minlength=book.n_classes + 1)[1:]
            present = (counts > len(sample) * 2 * book.error_rate) | (counts == counts.max())
            for rare in np.flatnonzero(~present & (counts > 0)):
                # Mistakes happen at random, but a real state has a past of its own.
                rows = np.flatnonzero(sure >= 0)
                present[rare] = (
                    splitting.difference(self._tools, sample, rows, sure == rare) > SAME_STATE
                )
            if shared is own.shared:
                present[own.classes] = True
                if np.count_nonzero(present) == len(own.classes):
                    return
            classes = classes[present]
        if shared is not own.shared:
            if own.shared:
                own.shared.members.remove(level)
            shared.members.append(level)
        if own.shared:
            for batch in self._batches:
                batch.states[level : level + 1] = -1
        own.shared, own.classes = shared, classes
        decoder = book.decoder(classes)
        own.visits.relabel(decoder.decode_if_sure(kernels, sample.features))
        self._explorer.replace(level, decoder, own.visits.around())

    def _pool(self, shared: _Shared) -> None:
        """Refits a codebook on all its levels' observations, each time that those have doubled."""
        book = shared.book
        if shared.rows_offered >= _POOL_ROWS:
            return
        visits = [self._levels[level].visits for level in shared.members]
        offered = sum(each.size for each in visits)
        if offered < 2 * max(shared.rows_offered, min(book.rows, _POOL_ROWS // 2)):
            return
        shared.rows_offered = offered
        samples = [each.evidence(self._tools.sampler.n_actions) for each in visits if each.size]
        features = np.concatenate([sample.features for sample in samples])
        labels = np.concatenate(
            [informed_labels(s, book.distances(self._tools, s.features)) for s in samples]
        )
        sizes = np.bincount(labels, minlength=book.n_classes)
        if sizes.min() < splitting.SMALLEST_STATE:
            return
        rows = np.argsort(self._tools.rng.exponential(size=len(labels)) * sizes[labels])[
            :_POOL_ROWS
        ]
        shared.book = fit_codebook(self._tools, features[rows], labels[rows])[0]
        for level in shared.members:
            self._explorer.decoders[level] = shared.book.decoder(self._levels[level].classes)

    def _free_memory(self, frontier: int) -> None:
        for level, own in enumerate(
            self._levels[: max(frontier - 1, 0)] if self._bytes > _KEPT_BYTES else ()
        ):
            if self._bytes > _KEPT_BYTES and own.visits.size:
                own.spare, own.passed = self.examples(level).features, _PASSING_VISITS
                self._bytes -= own.visits.bytes
                own.visits = Visits(level)
                self._due.discard(level)

    def decoder(self, level: int) -> Discriminant | None:
        own = self._levels[level]
        return own.shared.book.decoder(own.classes) if own.shared else None

    def examples(self, level: int) -> Examples:
        own, decoder = self._levels[level], self._explorer.decoders[level]
        kept = [] if own.spare is None else [own.spare]
        kept += [own.visits.features] if own.visits.size else []
        if not kept:
            return Examples.none(self._tools.sampler.featurizer.width)
        features = np.concatenate(kept)
        states = (
            decoder.decode(self._tools.kernels, features)
            if decoder
            else np.zeros(len(features), np.int64)
        )
        return Examples.pick(features, states, self._explorer.horizon)

    def separation(self, level: int) -> float | None:
        own = self._levels[level]
        if own.shared is None or len(own.classes) < 2:
            return None
        return float(own.shared.book.separations[np.ix_(own.classes, own.classes)].min())


def _same_clusters(first: Indices, second: Indices) -> bool:
    table = np.zeros((first.max() + 1, second.max() + 1))
    np.add.at(table, (first, second), 1)
    return bool(min(table.max(axis=0).sum(), table.max(axis=1).sum()) > 0.95 * len(first))
