"""Algorithm 1 of Du et al. (2019): regress, cluster, count and plan, one level at a time."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pcid_fast import _checks, _kernels
from pcid_fast._features import not_finite, require_finite
from pcid_fast._kernels.blas import single_blas_thread
from pcid_fast._kernels.learning import LinearDecoding
from pcid_fast._learners.learner import Learner
from pcid_fast._model.decoders import Decoder, NearestCentre
from pcid_fast._model.diagnostics import LevelDiagnostics, separation
from pcid_fast._model.dynamics import Dynamics, Plan, TransitionCounts
from pcid_fast._model.embeddings import Embedding, Linear, finite
from pcid_fast._model.model import Model
from pcid_fast._model.parts import Examples, Parts
from pcid_fast._model.regression import checked_regressor
from pcid_fast._model.verdict import warn_of
from pcid_fast._protocol import BatchEnv, RollIn, exclusively
from pcid_fast._sampler import LEARNER_STREAM, Sampler
from pcid_fast._statistics.context import Context
from pcid_fast._types import Doubles, Features, Indices, Progress, Singles
from pcid_fast._verdict.samples import CHECKED_ROWS, SampleChecks, Step

_START_EXAMPLES = 16


@dataclass(frozen=True)
class Tools:
    """What one fit works with."""

    kernels: _kernels.Kernels
    sampler: Sampler
    rng: np.random.Generator
    regressor: Any
    progress: Progress


@dataclass(frozen=True)
class Sample:
    """The last step of some episodes: decoded state, action, reward and next observation."""

    states: Indices
    actions: Indices
    rewards: Doubles
    features: Features

    def __getitem__(self, rows: slice) -> "Sample":
        return Sample(
            self.states[rows], self.actions[rows], self.rewards[rows], self.features[rows]
        )

    def lasting(self) -> "Sample":
        return replace(self, rewards=self.rewards.copy(), features=self.features.copy())


Draw = Callable[[int], Sample]
"""A sample may hold the environment's own arrays. Only a `lasting` one outlives the next draw."""


@dataclass(frozen=True, kw_only=True)
class InductiveLearner(Learner):
    """The loop of Algorithm 1. A subclass chooses the samples, the regression and the clusters."""

    def fit(self, env: BatchEnv, *, progress: Progress | None = None) -> Model:
        """Explores `env` and returns a new model.

        Args:
            progress: Called as `progress(level, episodes)` when a level has been learned.
        """
        kernels = _kernels.select(self.backend, self.threads)
        rng = np.random.default_rng([self.seed, LEARNER_STREAM])
        regressor = checked_regressor(self.regressor)
        tools = Tools(kernels, Sampler(env, rng), rng, regressor, progress or (lambda *_: None))
        with exclusively(env), _kernels.using(kernels), single_blas_thread():
            parts = self._learn(tools)
        warn_of(parts.verdict)
        return Model(parts.named_by(env), self.backend, self.threads)

    @property
    def _sightings(self) -> int:
        """How often a state must turn up in the clustering sample to get a cluster."""
        return 1

    @abstractmethod
    def _samples(self, tools: Tools, draw: Draw, level: int) -> tuple[Sample, Sample, Sample]:
        """The samples for regression, for clustering and for counting transitions."""

    @abstractmethod
    def _regress(self, tools: Tools, features: Features, targets: Singles) -> Embedding: ...

    @abstractmethod
    def _cluster(
        self, tools: Tools, embedding: Embedding, points: Singles, level: int
    ) -> NearestCentre: ...

    def _learn(self, tools: Tools) -> Parts:
        checks_rng = np.random.default_rng([self.seed, LEARNER_STREAM, 1])
        cover = _Cover(
            tools, SampleChecks(Context(tools.kernels, checks_rng), tools.sampler.horizon)
        )
        for level in range(1, tools.sampler.horizon + 1):
            regression, clustering, counting = self._samples(tools, cover.draw, level)
            embedding = self._embed_backward(tools, regression, cover.n_pairs)
            try:
                points = finite(embedding(tools.kernels, clustering.features))
                decoder = self._cluster(tools, embedding, points, level)
                cover.extend(decoder, clustering, points, counting)
            except FloatingPointError:
                raise not_finite(counting.features, level) from None
            tools.progress(level, tools.sampler.episodes)
        return cover.parts(type(self).__name__, self._sightings)

    def _embed_backward(self, tools: Tools, sample: Sample, n_pairs: int) -> Embedding:
        """Predicts the previous state and action, which gives Equation 1 by Theorem 3.1."""
        if n_pairs == 1:
            return Linear.constant(sample.features.shape[1])
        size = len(sample.states) * n_pairs
        _checks.within_memory("The regression's targets", size, "Lower n_regression or max_states.")
        targets = np.zeros((len(sample.states), n_pairs), np.float32)
        pairs = sample.states * tools.sampler.n_actions + sample.actions
        targets[np.arange(len(pairs)), pairs] = 1
        return self._regress(tools, sample.features, targets)


class _Cover:
    """The levels learned so far, and the policies that reach each state of the last one."""

    def __init__(self, tools: Tools, checks: SampleChecks) -> None:
        self._tools, self._checks = tools, checks
        self._checked: tuple[Features, Sample] | None = None
        """The first rows of the last draw, and their observations one step earlier."""
        self._decoders: list[Decoder] = []
        self._linear: list[LinearDecoding] = []
        """Those of the decoders that a fused roll-in can use."""
        self._examples: list[Examples] = []
        self._diagnostics = [LevelDiagnostics(0, 1, 0, None, 1.0, reused=False)]
        self._dynamics = Dynamics(TransitionCounts(), np.ones(1), [1], tools.sampler.n_actions)
        self._policies: Plan = self._dynamics.cover(tools.kernels, 0)
        self._reach: Doubles = np.ones(1)
        self._episodes_before = 0

    @property
    def n_pairs(self) -> int:
        return self._dynamics.n_states[-1] * self._dynamics.n_actions

    def draw(self, n: int) -> Sample:
        """Runs a uniformly chosen policy of the cover, then a uniformly chosen action."""
        rng, sampler = self._tools.rng, self._tools.sampler
        policies = rng.integers(self._dynamics.n_states[-1], size=n)
        actions = rng.integers(sampler.n_actions, size=n)
        states, rewards, features = np.empty(n, np.int64), np.empty(n), None
        earlier: list[Features] = []
        for rows in sampler.batches(n):
            seen, paid = self._roll_in(policies[rows], actions[rows], states[rows], earlier)
            if len(seen) == n:
                features, rewards = seen, paid
                break
            if features is None:
                _checks.within_memory("A sample", n * seen.shape[1], "Lower the sample sizes.")
                features = np.empty((n, seen.shape[1]), seen.dtype)
            features[rows], rewards[rows] = seen, paid
        assert features is not None
        require_finite(features, len(self._dynamics.n_states))
        sample, before = Sample(states, actions, rewards, features), np.concatenate(earlier)
        self._checked = before, sample[: len(before)]
        return sample

    def _roll_in(
        self,
        policies: Indices,
        last_actions: Indices,
        last_states: Indices,
        earlier: list[Features],
    ) -> tuple[Features, Doubles]:
        kernels, decoders, plan = self._tools.kernels, self._decoders, self._policies
        last_level = len(plan.actions)

        def act(level: int, features: Features) -> Indices:
            if not decoders:
                self._begin(features)
            if level < last_level:
                return decoders[level].act(kernels, features, plan, level, policies)[1]
            last_states[:] = decoders[level].decode(kernels, features)
            wanted = CHECKED_ROWS - sum(map(len, earlier))
            earlier.append(features[:wanted].copy())
            return last_actions.copy()

        linear = self._linear
        roll_in = RollIn(linear, plan.actions, policies) if len(linear) == last_level + 1 else None
        return self._tools.sampler.run(len(policies), last_level + 1, act, roll_in=roll_in)

    def _begin(self, features: Features) -> None:
        self._add(NearestCentre.single_state(features.shape[1]))
        self._keep(features[:_START_EXAMPLES], np.zeros(len(features[:_START_EXAMPLES]), np.int64))

    def _add(self, decoder: Decoder) -> None:
        self._decoders.append(decoder)
        if linear := decoder.as_linear:
            self._linear.append(linear)

    def _keep(self, features: Features, states: Indices) -> None:
        self._examples.append(Examples.pick(features, states, self._tools.sampler.horizon))

    def extend(
        self, decoder: NearestCentre, clustering: Sample, points: Singles, counting: Sample
    ) -> None:
        """Adds a level. `points` are the embeddings of the clustering sample."""
        kernels, sampler, before = self._tools.kernels, self._tools.sampler, self._dynamics
        level = len(self._decoders)
        states = np.stack([counting.states, decoder.decode(kernels, counting.features)])
        counts = kernels.count_transitions(
            states, counting.actions[None], counting.rewards[None], level - 1
        )
        n_states = [*before.n_states, decoder.n_states]
        self._add(decoder)
        self._dynamics = Dynamics(
            before.transitions + TransitionCounts(*counts),
            before.start,
            n_states,
            sampler.n_actions,
        )
        self._check(level, len(clustering.states) / len(counting.states))
        self._policies = self._dynamics.cover(kernels, level, advantages=False)
        self._reach = self._dynamics.reach(self._policies)

        labels = kernels.nearest_centre(points, decoder.centres, decoder.euclidean)
        self._keep(clustering.features, labels)
        self._diagnostics.append(
            LevelDiagnostics(
                level,
                decoder.n_states,
                sampler.episodes - self._episodes_before,
                separation(points, labels),
                float(self._reach.min()),
                reused=False,
            )
        )
        self._episodes_before = sampler.episodes

    def _check(self, level: int, clustering_share: float) -> None:
        assert self._checked is not None
        before, own = self._checked
        successors = self._decoders[level].decode(self._tools.kernels, own.features)
        step = Step(before, own.states, own.actions, own.rewards, own.features, successors)
        self._checks.check_states(level, step)
        visits = self._dynamics.visits[level - 1, : len(self._reach)]
        self._checks.check_visits(level - 1, visits, self._reach, min(1, clustering_share))

    def parts(self, algorithm: str, sightings: int) -> Parts:
        sampler = self._tools.sampler
        return Parts(
            algorithm,
            sampler.featurizer,
            tuple(self._decoders),
            self._dynamics,
            tuple(self._examples),
            tuple(self._diagnostics),
            sampler.returns,
            sampler.steps,
            self._checks.verdict(self._dynamics, self._diagnostics, sampler.episodes, sightings),
        )
