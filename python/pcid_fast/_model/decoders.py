"""Decoders: from features to states, and from there to a plan's actions.

Each raises FloatingPointError when the features or their embedding are not finite.
"""

import functools
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from pcid_fast._kernels import Kernels
from pcid_fast._kernels.discovery import beliefs_of
from pcid_fast._kernels.learning import LinearDecoding
from pcid_fast._model.automaton import Automaton
from pcid_fast._model.beliefs import BeliefFilter
from pcid_fast._model.dynamics import Dynamics, Plan
from pcid_fast._model.embeddings import Embedding, Linear, finite
from pcid_fast._model.filtering import CANDIDATES, Candidates, Classifier, Filter
from pcid_fast._types import Features, Indices, Singles


class Decoder(ABC):
    tail_dof: float | None = None
    """Student-t degrees of freedom. Caps how far one occluded frame moves the belief."""

    @property
    @abstractmethod
    def n_states(self) -> int: ...

    @property
    def needs_history(self) -> bool:
        """Whether two of the model's states show the same observation."""
        return False

    def tracker(self, kernels: Kernels, dynamics: Dynamics, tasks: Indices) -> Filter:
        """For episodes that this decoder and those of the later levels are to follow."""
        return Filter(kernels, dynamics, tasks)

    @property
    def as_linear(self) -> LinearDecoding | None:
        """The arguments with which `decode_linear` is this decoder, if it can be."""
        return None

    @abstractmethod
    def embed(self, kernels: Kernels, features: Features) -> Singles:
        """The space in which this decoder tells states apart."""

    @abstractmethod
    def decode(self, kernels: Kernels, features: Features) -> Indices: ...

    def candidates(self, kernels: Kernels, features: Features) -> Candidates:
        """For the filter."""
        return Candidates.certain(self.decode(kernels, features))

    def follow(self, kernels: Kernels, features: Features, tracker: Filter) -> Candidates:
        """The same for the next step of the episodes that a filter is following."""
        seen = self.candidates(kernels, features)
        return tracker.tempered(seen, self.tail_dof) if self.tail_dof else seen

    def beliefs(self, kernels: Kernels, features: Features) -> Singles:
        """The (n, states) weights by which `act` averages a plan's advantages."""
        return np.eye(self.n_states, dtype=np.float32)[self.decode(kernels, features)]

    def act(
        self, kernels: Kernels, features: Features, plan: Plan, level: int, tasks: Indices
    ) -> tuple[Indices, Indices]:
        """Each episode's state if sure, and its action under its own task of the plan."""
        states = self.decode(kernels, features)
        return states, kernels.look_up_actions(plan.actions[level], tasks, states)


@dataclass(frozen=True, eq=False)
class NearestCentre(Decoder):
    """The paper's decoder: the centre nearest to the embedding in ℓ1 distance."""

    embedding: Embedding
    centres: Singles
    euclidean: bool = False
    """Uses ℓ2 distance instead, as the authors' code does."""

    @classmethod
    def single_state(cls, width: int) -> "NearestCentre":
        return cls(Linear.constant(width), np.ones((1, 1), np.float32))

    @property
    def n_states(self) -> int:
        return len(self.centres)

    def embed(self, kernels: Kernels, features: Features) -> Singles:
        return self.embedding(kernels, features)

    @property
    def as_linear(self) -> LinearDecoding | None:
        if not isinstance(self.embedding, Linear):
            return None
        return self.embedding.weights, self.embedding.bias, self.centres, self.euclidean

    def decode(self, kernels: Kernels, features: Features) -> Indices:
        if linear := self.as_linear:
            return kernels.decode_linear(features, *linear)
        return kernels.nearest_centre(self.embed(kernels, features), self.centres, self.euclidean)


@dataclass(frozen=True, eq=False)
class Discriminant(Decoder):
    """Scores each class by its log likelihood, and acts on the best expected advantage."""

    body: Embedding | None
    head: Linear
    margins: Singles
    """The lead that each class needs for its label to be sure."""
    states: Indices
    """The state of each class. Several classes may have the same one."""
    tail_dof: float | None = None

    @functools.cached_property
    def n_states(self) -> int:
        return int(self.states.max()) + 1

    @functools.cached_property
    def _classifier(self) -> Classifier:
        return Classifier.of(self.head.weights.T, self.head.bias)

    @functools.cached_property
    def _renumbers(self) -> bool:
        return not np.array_equal(self.states, np.arange(len(self.states)))

    def embed(self, kernels: Kernels, features: Features) -> Singles:
        return finite(self.head(kernels, self._inputs(kernels, features)))

    def decode(self, kernels: Kernels, features: Features) -> Indices:
        return self.states[self.embed(kernels, features).argmax(axis=1)]

    def candidates(self, kernels: Kernels, features: Features) -> Candidates:
        inputs, count = self._inputs(kernels, features), min(CANDIDATES, len(self.states))
        classes, scores = self._classifier.best(kernels, inputs, np.arange(len(inputs)), count)
        return Candidates(self.states[classes].astype(np.int32), scores)

    def beliefs(self, kernels: Kernels, features: Features) -> Singles:
        members = np.eye(self.n_states, dtype=np.float32)[self.states]
        weights = beliefs_of(self.embed(kernels, features).T).T @ members
        return weights / weights.sum(axis=1, keepdims=True)

    def act(
        self, kernels: Kernels, features: Features, plan: Plan, level: int, tasks: Indices
    ) -> tuple[Indices, Indices]:
        assert plan.advantages is not None
        merged, advantages = self._renumbers, plan.advantages[level]
        classes, actions = kernels.act_on_beliefs(
            self._inputs(kernels, features),
            self.head.weights,
            self.head.bias,
            self.margins,
            advantages[:, self.states] if merged else advantages,
            tasks,
        )
        return np.where(classes < 0, -1, self.states[classes]) if merged else classes, actions

    def _inputs(self, kernels: Kernels, features: Features) -> Features:
        return features if self.body is None else self.body(kernels, features)


@dataclass(frozen=True, eq=False)
class HistoryDecoder(Decoder):
    """Reads a symbol, which several states may show, and tells those apart by the history."""

    symbols: Decoder
    automaton: Automaton
    states: Indices
    """This decoder's number for each of the automaton's states, or −1."""
    guesses: Indices
    """The state that each symbol is taken for without a history."""

    @property
    def n_states(self) -> int:
        return int(self.states.max()) + 1

    @property
    def needs_history(self) -> bool:
        return len(self.automaton) > len(self.automaton.guesses)

    def embed(self, kernels: Kernels, features: Features) -> Singles:
        return self.symbols.embed(kernels, features)

    def decode(self, kernels: Kernels, features: Features) -> Indices:
        return self.guesses[self.symbols.decode(kernels, features)]

    def follow(self, kernels: Kernels, features: Features, tracker: Filter) -> Candidates:
        symbols, scores = self.symbols.candidates(kernels, features)
        states = self.states[tracker.recall(symbols, self.automaton)]
        return Candidates(
            np.where(states < 0, self.guesses[symbols], states).astype(np.int32), scores
        )


@dataclass(frozen=True, eq=False)
class BeliefDecoder(Decoder):
    """Reads a symbol, which several hidden states may show. Only a shared one can follow."""

    symbols: Decoder
    shown: Indices
    """The symbol of each state."""
    guesses: Indices
    """The state that each symbol is taken for without a history."""

    @property
    def n_states(self) -> int:
        return len(self.shown)

    @property
    def needs_history(self) -> bool:
        return True

    def embed(self, kernels: Kernels, features: Features) -> Singles:
        return self.symbols.embed(kernels, features)

    def decode(self, kernels: Kernels, features: Features) -> Indices:
        return self.guesses[self.symbols.decode(kernels, features)]

    def tracker(self, kernels: Kernels, dynamics: Dynamics, tasks: Indices) -> Filter:
        return BeliefFilter(kernels, dynamics, tasks, self.shown)

    def follow(self, kernels: Kernels, features: Features, tracker: Filter) -> Candidates:
        return self.symbols.candidates(kernels, features)
