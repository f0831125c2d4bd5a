"""Hidden states under random moves: several clones of each symbol, as an HMM finds them.

Each stored episode is labelled with one path from its posterior. Counting those is an unbiased
M-step, so the counted MDP is the model, and the next fit starts from it.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from pcid_fast._adaptive.inference import split_merge
from pcid_fast._adaptive.inference.hmm import HMM
from pcid_fast._adaptive.inference.lattice import Lattice
from pcid_fast._adaptive.inference.protocol import Challenger, SymbolDecoders, commonest_states
from pcid_fast._adaptive.inference.sample import Sample
from pcid_fast._adaptive.mdp import CountedMDP
from pcid_fast._adaptive.settings import Tools
from pcid_fast._kernels import Kernels
from pcid_fast._model.beliefs import BeliefFilter
from pcid_fast._model.decoders import BeliefDecoder, Decoder
from pcid_fast._model.dynamics import Dynamics
from pcid_fast._model.filtering import Filter
from pcid_fast._types import Array, Indices

_MAX_STATES = 1000
"""A belief has a number for each, at every step of every episode."""
_SEARCHED_STEPS = 12_000
"""A search makes hundreds of passes, so it reads only this many steps, or a share of all."""
_SEARCHED_SHARE = 0.3
_MAX_SEARCHED_STEPS = 40_000
_POLISHED_STEPS = 5_000_000
"""Read by all passes before a stop. Chances near 0 and 1 settle slowly, and values hang on them."""
_MAX_POLISHING = 200
_COMMON = 0.1
"""Of the mean visits. Rarer states come and go with wrong symbols, and are no discovery."""
_EFFORT = 3
"""Times the steps and the passes, before a stop or once a model has proved poor. EM can stay long
on a plateau."""


@dataclass(frozen=True, eq=False)
class ClonedHMM(Challenger):
    mdp: CountedMDP
    evidence: float
    shown: Indices
    """The symbol of each state."""
    n_symbols: int

    @classmethod
    def proposed(cls, tools: Tools, sample: Sample, before: Challenger | None) -> Self | None:
        room = min(_MAX_STATES, tools.settings.state_limit)
        if max(sample.symbols.sizes) >= room or not sample.history_matters:
            return None
        kernels, lattice = tools.kernels, Lattice.of(tools.kernels, sample.episodes, sample.symbols)
        if not lattice.lengths.any():
            return None
        plain = HMM.of_states(lattice, 0 * sample.symbols.labels).fitted(kernels, lattice, 2, 2)
        steps = np.clip(
            _SEARCHED_SHARE * lattice.lengths.sum(), _SEARCHED_STEPS, _MAX_SEARCHED_STEPS
        )
        start = HMM.of_states(lattice, before.mdp.labels) if before else plain
        effort = _EFFORT if sample.suspected or sample.final else 1
        searched = lattice.sample(tools.rng, effort * int(steps))
        found = split_merge.improved(tools, start, searched, effort)
        # The search saw only some of the episodes, so all of them decide whether it did well.
        models = (each.fitted(kernels, lattice, 3, 3) for each in (found, start))
        best = max(models, key=lambda each: each.score)
        passes = min(_POLISHED_STEPS // int(lattice.lengths.sum()), _MAX_POLISHING) * sample.final
        best = best.fitted(kernels, lattice, passes, passes)
        if best.layout.sizes.max() == 1:
            return None
        return cls._labelled(tools, sample, best, best.score - plain.score - sample.level_evidence)

    def updated(self, tools: Tools, sample: Sample) -> Self | None:
        lattice = Lattice.of(tools.kernels, sample.episodes, sample.symbols)
        model = HMM.of_states(lattice, self.mdp.labels).fitted(tools.kernels, lattice, 1, 1)
        return self._labelled(tools, sample, model, self.evidence)

    @property
    def discoveries(self) -> int:
        # New states bring a new plan, whose episodes may show more.
        visits = self.mdp.state_counts.sum(axis=0)
        return int(np.count_nonzero(visits > _COMMON * visits.mean())) * self.mdp.n_actions

    @property
    def emissions(self) -> Indices:
        return self.shown

    def symbols_of(self, level: int) -> Indices:
        return self.shown

    def tracker(self, kernels: Kernels, prior: Dynamics, tasks: Indices) -> Filter:
        return BeliefFilter(kernels, self.mdp.pooled, tasks, self.shown)

    def decoders(self, of_symbols: SymbolDecoders, numbers: Indices) -> list[Decoder]:
        used, shown = np.unique(self.shown, return_inverse=True)
        renumbered = np.full(self.n_symbols, -1)
        renumbered[used] = np.arange(len(used))
        (of_symbol,) = of_symbols(renumbered[None])
        guesses = commonest_states(self.mdp, shown, numbers)
        return [
            BeliefDecoder(of_symbol, shown[own >= 0], each)
            for own, each in zip(numbers, guesses, strict=True)
        ]

    @classmethod
    def _labelled(cls, tools: Tools, sample: Sample, model: HMM, evidence: float) -> Self | None:
        paths = model.paths(tools)
        occurs: Array = np.bincount(paths[paths >= 0], minlength=len(model.visits)) > 0
        if occurs.sum() > min(_MAX_STATES, tools.settings.state_limit):
            return None
        mdp = sample.counted(np.append(occurs.cumsum() - 1, -1)[paths], int(occurs.sum()))
        return cls(mdp, evidence, model.layout.shown[occurs], max(sample.symbols.sizes))
