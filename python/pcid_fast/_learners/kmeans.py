"""The variant of PCID that its authors ran for the paper's Figure 1."""

import math
from dataclasses import dataclass

import numpy as np

from pcid_fast import _checks, _kernels
from pcid_fast._learners.inductive import Draw, InductiveLearner, Sample, Tools
from pcid_fast._learners.pcid import MAX_SAMPLE
from pcid_fast._model.decoders import NearestCentre
from pcid_fast._model.embeddings import Embedding
from pcid_fast._model.regression import fit_network, linear, regress
from pcid_fast._types import Doubles, Features, Indices, Singles

_RESTARTS = 10
_MOST_STEPS = 100
_SETTLED = 1e-3
"""Of the points' typical length. A centre that moves less changes hardly any label."""


@dataclass(frozen=True, kw_only=True)
class KMeansPCID(InductiveLearner):
    """One batch of episodes for each level, k-means in place of Algorithm 2, and ℓ2 decoding.

    "linear" has no intercept here, and "mlp" has one logistic hidden unit for each cluster. The
    other keywords are those of `PCID`.

    Args:
        batch_size: The episodes for each level.
        n_clusters: The k of k-means.
        min_cluster_size: k is lowered while any cluster has fewer points than this.
    """

    batch_size: int = 300
    n_clusters: int = 3
    min_cluster_size: int = 30

    def __post_init__(self) -> None:
        super().__post_init__()
        _checks.integer("batch_size", self.batch_size, 1, MAX_SAMPLE)
        _checks.integer("n_clusters", self.n_clusters, 1, self.max_states or _checks.MAX_STATES)
        _checks.integer("min_cluster_size", self.min_cluster_size, 1, MAX_SAMPLE)

    @property
    def _sightings(self) -> int:
        return self.min_cluster_size

    def _samples(self, tools: Tools, draw: Draw, level: int) -> tuple[Sample, Sample, Sample]:
        sample = draw(self.batch_size)
        return sample, sample, sample

    def _regress(self, tools: Tools, features: Features, targets: Singles) -> Embedding:
        if not isinstance(tools.regressor, str):
            return regress(tools.kernels, tools.regressor, features, targets, tools.rng)
        if tools.regressor == "mlp":
            return fit_network(features, targets, tools.rng, logistic_units=self.n_clusters)
        return linear(*tools.kernels.least_squares(features, targets, False))

    def _cluster(
        self, tools: Tools, embedding: Embedding, points: Singles, level: int
    ) -> NearestCentre:
        for k in range(min(self.n_clusters, len(points) // self.min_cluster_size), 1, -1):
            centres, sizes = k_means(points.astype(np.float64), k, tools.rng)
            if sizes.min() >= self.min_cluster_size:
                return NearestCentre(embedding, centres.astype(np.float32), euclidean=True)
        return NearestCentre(embedding, points.mean(axis=0, keepdims=True), euclidean=True)


def k_means(points: Doubles, k: int, rng: np.random.Generator) -> tuple[Doubles, Indices]:
    """The best centres of several k-means++ starts, all run at once, and their clusters' sizes.

    scikit-learn's version uses OpenMP, which deadlocks in a forked process.
    """
    _checks.within_memory("k-means", _RESTARTS * k * len(points), "Lower batch_size or n_clusters.")
    firsts = rng.integers(len(points), size=_RESTARTS)
    draws = rng.standard_exponential((k - 1, _RESTARTS, len(points)))
    tolerance = _SETTLED * math.sqrt(np.vdot(points, points) / len(points)) + 1e-30
    return _kernels.active().k_means(points, firsts, draws, tolerance, _MOST_STEPS)
