"""PCID as published."""

from dataclasses import dataclass

from pcid_fast import _checks
from pcid_fast._learners.inductive import Draw, InductiveLearner, Sample, Tools
from pcid_fast._model.decoders import NearestCentre
from pcid_fast._model.embeddings import Embedding
from pcid_fast._model.regression import regress
from pcid_fast._types import Features, Singles

MAX_SAMPLE = 10_000_000
MAX_CLUSTERING = 10_000

_DEFAULT_MAX_STATES = 32
_DEFAULT_SAMPLE_VALUES = 1 << 26


@dataclass(frozen=True, kw_only=True)
class PCID(InductiveLearner):
    """Algorithms 1 to 3 of Du et al. (2019), with three separate samples at each level.

    Below, K is the number of actions and d is the number of values in an observation.

    Args:
        n_regression: The paper's N_g. By default K × max(250, 8(d + 1)).
        n_clustering: The paper's N_φ. By default 25K.
        n_transitions: The paper's N_p. By default 100K.
        threshold: The paper's τ, an ℓ1 distance between probability vectors.
        seed: The same seed, backend and processor give the same model.
        backend: "native" or "numpy".
        threads: By default, every core that the process may use. It never changes the result.
        max_states: More clusters than this at one level is an error. By default 32.
        regressor: "linear" (the default), "mlp", or any object with scikit-learn's multi-output
            `fit(X, Y)` and `predict(X)`. Each level gets a fresh copy.
    """

    n_regression: int | None = None
    n_clustering: int | None = None
    n_transitions: int | None = None
    threshold: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        _checks.optional_integer("n_regression", self.n_regression, 1, MAX_SAMPLE)
        _checks.optional_integer("n_clustering", self.n_clustering, 1, MAX_CLUSTERING)
        _checks.optional_integer("n_transitions", self.n_transitions, 1, MAX_SAMPLE)
        _checks.number("threshold", self.threshold, 0, above=True)

    def _samples(self, tools: Tools, draw: Draw, level: int) -> tuple[Sample, Sample, Sample]:
        n_actions = tools.sampler.n_actions
        n_clustering = self.n_clustering or min(25 * n_actions, MAX_CLUSTERING)
        n_transitions = self.n_transitions or 100 * n_actions
        if level == 1:
            # The default N_g depends on the observations' width, which this first draw reveals.
            clustering = draw(n_clustering).lasting()
            return draw(self._n_regression(tools)).lasting(), clustering, draw(n_transitions)
        # Episodes are independent, so disjoint parts of one draw are separate samples.
        sample = draw(n_clustering + n_transitions + self._n_regression(tools))
        split = n_clustering + n_transitions
        return sample[split:], sample[:n_clustering], sample[n_clustering:split]

    def _n_regression(self, tools: Tools) -> int:
        width = tools.sampler.featurizer.width
        wanted = tools.sampler.n_actions * max(250, 8 * (width + 1))
        return self.n_regression or min(wanted, _DEFAULT_SAMPLE_VALUES // width)

    def _regress(self, tools: Tools, features: Features, targets: Singles) -> Embedding:
        return regress(tools.kernels, tools.regressor, features, targets, tools.rng)

    def _cluster(
        self, tools: Tools, embedding: Embedding, points: Singles, level: int
    ) -> NearestCentre:
        max_states = self.max_states or _DEFAULT_MAX_STATES
        centres = tools.kernels.threshold_clusters(points, self.threshold, max_states + 1)
        if len(centres) > max_states:
            raise _checks.PCIDError(
                f"Level {level} has more than max_states={max_states} clusters of radius "
                f"threshold={self.threshold:g}. If the embeddings are noisy, raise threshold or "
                "n_regression; if there are so many states, raise max_states. Or use AdaptivePCID "
                "(--algorithm adaptive), which needs no settings."
            )
        return NearestCentre(embedding, points[centres])
