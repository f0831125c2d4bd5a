"""Decoders: from features to states, and from there to a plan's actions.

Each raises FloatingPointError when the features or their embedding are not finite.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from pcid_fast._kernels import Kernels
from pcid_fast._model.dynamics import Plan
from pcid_fast._model.embeddings import Embedding, Linear
from pcid_fast._types import Features, Indices, Singles


class Decoder(ABC):
    @property
    @abstractmethod
    def n_states(self) -> int: ...

    @abstractmethod
    def embed(self, kernels: Kernels, features: Features) -> Singles:
        """The space in which this decoder tells states apart."""

    @abstractmethod
    def decode(self, kernels: Kernels, features: Features) -> Indices: ...

    def beliefs(self, kernels: Kernels, features: Features) -> Singles:
        """The (n, states) weights by which `act` averages a plan's advantages."""
        return np.eye(self.n_states, dtype=np.float32)[self.decode(kernels, features)]

    def act(
        self, kernels: Kernels, features: Features, plan: Plan, level: int, tasks: Indices
    ) -> tuple[Indices, Indices]:
        """Each episode's state, and its action under its own task of the plan."""
        states = self.decode(kernels, features)
        return states, kernels.look_up_actions(plan.actions[level], tasks, states)


@dataclass(frozen=True, eq=False)
class NearestCentre(Decoder):
    """The paper's decoder: the centre nearest to the embedding in ℓ1 distance."""

    embedding: Embedding
    centres: Singles

    @classmethod
    def single_state(cls, width: int) -> "NearestCentre":
        return cls(Linear.constant(width), np.ones((1, 1), np.float32))

    @property
    def n_states(self) -> int:
        return len(self.centres)

    def embed(self, kernels: Kernels, features: Features) -> Singles:
        return self.embedding(kernels, features)

    def decode(self, kernels: Kernels, features: Features) -> Indices:
        embedding = self.embedding
        if isinstance(embedding, Linear):
            return kernels.decode_linear(features, embedding.weights, embedding.bias, self.centres)
        return kernels.nearest_centre(embedding(kernels, features), self.centres)
