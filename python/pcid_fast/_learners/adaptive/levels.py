"""Keeps each level's decoder in line with the observations seen there."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from pcid_fast._features import not_finite
from pcid_fast._learners.adaptive import splitting
from pcid_fast._learners.adaptive.archive import Archive
from pcid_fast._learners.adaptive.explorer import Explorer
from pcid_fast._learners.adaptive.partition import informed_labels, partition
from pcid_fast._learners.adaptive.sharing import SharedCodebook
from pcid_fast._learners.adaptive.visits import Evidence
from pcid_fast._model.decoders import Discriminant
from pcid_fast._types import Array, Indices

_MOST_REPAIRS = 4
_PROVEN = 3
_SAME_CLUSTERS = 0.95


@dataclass(eq=False)
class Level:
    shared: SharedCodebook | None = None
    classes: Indices = field(default_factory=lambda: np.zeros(0, np.int64))
    """The codebook's classes that occur here. A state is a place in this list."""
    repairs: int = 0
    blurred: bool = False
    crowded: bool = False

    @property
    def decoder(self) -> Discriminant | None:
        return self.shared.book.decoder(self.classes) if self.shared else None

    @property
    def is_continuum(self) -> bool:
        return self.shared is not None and self.shared.book.is_continuum

    @property
    def separation(self) -> float | None:
        if self.shared is None or len(self.classes) < 2:
            return None
        return float(self.shared.book.separations[self.classes][:, self.classes].min())


class Levels:
    def __init__(self, explorer: Explorer, archive: Archive, max_states: int) -> None:
        self._explorer, self._tools, self._archive = explorer, explorer.tools, archive
        self.max_states = max_states
        self._levels = [Level() for _ in explorer.decoders]

    def __getitem__(self, level: int) -> Level:
        return self._levels[level]

    def __iter__(self) -> Iterator[Level]:
        return iter(self._levels)

    def is_reusing(self, level: int) -> bool:
        """Whether the level uses a codebook that another level taught."""
        shared = self._levels[level].shared
        return shared is not None and shared.members[0] != level

    def audit(self, frontier: int) -> int:
        """Retests levels that have new evidence. Returns the first that changed, or `frontier`."""
        last = frontier if frontier == self._explorer.horizon else frontier - 1
        while (level := self._archive.next_due(last)) is not None:
            own = self._levels[level]
            if own.repairs < _MOST_REPAIRS and self.examine(level):
                own.repairs += 1
                frontier = min(frontier, level)
        return frontier

    def examine(self, level: int) -> bool:
        """Gives a level the decoder that its data call for. Returns whether its states changed."""
        own, sample = self._levels[level], self._archive.evidence(level)
        if sample is None:
            return False
        before = len(own.classes)
        try:
            self._update(level, sample)
        except FloatingPointError:
            raise not_finite(sample.features, level) from None
        if 0 < before < len(own.classes):
            # New states here are a new future for the level before, and a new past for the next.
            self._archive.due.update(filter(self._has_decoder, (level - 1, level + 1)))
        return len(own.classes) != before

    def _update(self, level: int, sample: Evidence) -> None:
        tools, own = self._tools, self._levels[level]
        start = np.zeros(len(sample), np.int64)
        for shared in self._candidates(level):
            book = shared.book
            distances = book.distances(tools, sample.features)
            familiar = book.recognises(distances)
            if not familiar and shared is not own.shared:
                continue
            labels = informed_labels(tools, sample, distances)
            start = labels if shared is own.shared else start
            outgrown = (
                shared.members == [level] and book.n_classes > 1 and len(sample) > 1.5 * book.rows
            )
            if familiar and not outgrown and self._passes(level, shared, sample, labels):
                own.blurred = False
                self._reuse(level, shared, sample)
                return
        found = partition(tools, sample, start, self.max_states)
        own.blurred, own.crowded = found.blurred, found.book.n_classes > self.max_states
        others_rely = own.shared is not None and own.shared.members != [level]
        if not own.crowded and not (others_rely and _same_clusters(start, found.labels)):
            self._assign(level, SharedCodebook(found.book), np.ones(found.book.n_classes, bool))

    def _passes(
        self, level: int, shared: SharedCodebook, sample: Evidence, labels: Indices
    ) -> bool:
        # Fitting a user's regressor is slow, so a proven codebook meets it only in the last audit.
        thorough = len(shared.members) < _PROVEN or self._archive.is_complete(level)
        tools = self._tools if thorough else replace(self._tools, regressor="linear")
        return splitting.all_pure(tools, sample, labels, range(shared.book.n_classes))

    def _candidates(self, level: int) -> list[SharedCodebook]:
        """Codebooks of the levels nearby, finest first.

        One with a single class says nothing about other levels, and its own keeps it while it can.
        """
        own = self._levels[level]
        around = filter(self._has_decoder, (level, level - 1, level + 1, level - 2))
        nearby = dict.fromkeys(self._levels[each].shared for each in around)
        least = max(2, len(own.classes))
        useful = [s for s in nearby if s and (s is own.shared or s.book.n_classes >= least)]
        return sorted(
            useful,
            key=lambda each: (each.book.n_classes > 1, -each.book.n_classes, -len(each.members)),
        )

    def _has_decoder(self, level: int) -> bool:
        return 0 <= level < len(self._levels) and self._levels[level].shared is not None

    def _reuse(self, level: int, shared: SharedCodebook, sample: Evidence) -> None:
        own = self._levels[level]
        if shared is not own.shared:
            self._assign(level, shared, shared.classes_in(self._tools, sample))
        elif len(own.classes) < shared.book.n_classes:
            present = shared.classes_in(self._tools, sample)
            present[own.classes] = True
            if present.sum() > len(own.classes):
                self._assign(level, shared, present)
        if shared.refit(self._tools, self._archive.visits):
            for member in shared.members:
                self._explorer.decoders[member] = self._levels[member].decoder

    def _assign(self, level: int, shared: SharedCodebook, present: Array) -> None:
        own = self._levels[level]
        if shared is not own.shared:
            if own.shared:
                own.shared.members.remove(level)
            shared.members.append(level)
        own.shared, own.classes = shared, np.flatnonzero(present)
        decoder, visits = shared.book.decoder(own.classes), self._archive.visits[level]
        self._archive.relabel(level, decoder.decode_if_sure(self._tools.kernels, visits.features))
        self._explorer.replace(level, decoder, visits.around())


def _same_clusters(first: Indices, second: Indices) -> bool:
    if len(np.unique(first)) != second.max() + 1:
        return False
    table = np.zeros((first.max() + 1, second.max() + 1))
    np.add.at(table, (first, second), 1)
    agreeing = min(table.max(axis=0).sum(), table.max(axis=1).sum())
    return bool(agreeing > _SAME_CLUSTERS * len(first))
