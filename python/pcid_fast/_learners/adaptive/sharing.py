"""A codebook that several levels use, and that learns from all of them."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from pcid_fast._learners.adaptive import splitting
from pcid_fast._learners.adaptive.codebook import Codebook, fit_codebook
from pcid_fast._learners.adaptive.partition import SAME_STATE, TRAINING_TRUST, informed_labels
from pcid_fast._learners.adaptive.visits import Evidence, Visits
from pcid_fast._learners.learner import Tools
from pcid_fast._types import Array

_POOL_ROWS = 4000
_POOL_VALUES = 1 << 23


@dataclass(eq=False)
class SharedCodebook:
    book: Codebook
    members: list[int] = field(default_factory=list)
    """The levels that use it, in the order in which they joined."""
    _rows_offered: int = 0

    def classes_in(self, tools: Tools, sample: Evidence) -> Array:
        """Which classes occur in a level's observations, other than by mistake."""
        book = self.book
        sure = book.decoder(np.arange(book.n_classes)).decode_if_sure(
            tools.kernels, sample.features
        )
        counts = np.bincount(sure + 1, minlength=book.n_classes + 1)[1:]
        present = (counts > 2 * book.error_rate * len(sample)) | (counts == counts.max())
        for rare in np.flatnonzero(~present & (counts > 0)):
            # Mistakes happen at random, but a real state has a past of its own.
            evidence = splitting.difference(tools, sample, np.flatnonzero(sure >= 0), sure == rare)
            present[rare] = evidence > SAME_STATE
        return present

    def refit(self, tools: Tools, visits: Sequence[Visits]) -> bool:
        """Learns from all members' observations if those have doubled. Returns whether it did."""
        book, most = self.book, min(_POOL_ROWS, _POOL_VALUES // tools.sampler.featurizer.width)
        if max(self._rows_offered, book.rows) >= most:
            return False
        own = [visits[level] for level in self.members if visits[level].size]
        offered = sum(each.size for each in own)
        if offered < 2 * max(self._rows_offered, book.rows):
            return False
        self._rows_offered = offered
        samples = [each.evidence(tools) for each in own]
        labels = np.concatenate(
            [
                informed_labels(tools, s, book.distances(tools, s.features), TRAINING_TRUST)
                for s in samples
            ]
        )
        # Rare classes are the last to lose rows.
        rows = np.argsort(tools.rng.exponential(size=offered) * np.bincount(labels)[labels])[:most]
        if np.bincount(labels[rows], minlength=book.n_classes).min() < splitting.SMALLEST_STATE:
            return False
        features = np.concatenate([sample.features for sample in samples])
        self.book = fit_codebook(tools, features[rows], labels[rows])[0]
        return True
