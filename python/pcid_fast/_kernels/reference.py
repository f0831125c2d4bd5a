"""The NumPy twin of every native kernel. The headers in cpp/include/pcid say what each computes."""

import numpy as np

from pcid_fast._kernels.automata import AutomatonKernels
from pcid_fast._kernels.discovery import DiscoveryKernels
from pcid_fast._kernels.filtering import FilteringKernels
from pcid_fast._kernels.hidden import HiddenKernels
from pcid_fast._kernels.learning import LearningKernels, LinearDecoding
from pcid_fast._kernels.planning import PlanningKernels
from pcid_fast._kernels.simulation import EmissionCall, LevelTables, SimulationKernels, Stream
from pcid_fast._kernels.state_merging import StateMergingKernels
from pcid_fast._kernels.tabular import TabularKernels
from pcid_fast._kernels.trees import TreeKernels
from pcid_fast._types import Array, Doubles, Indices


class Kernels(
    SimulationKernels,
    LearningKernels,
    DiscoveryKernels,
    FilteringKernels,
    TreeKernels,
    AutomatonKernels,
    StateMergingKernels,
    HiddenKernels,
    PlanningKernels,
    TabularKernels,
):
    """Also the type of the native kernels, which have the same methods."""

    def roll_in(
        self,
        states: Indices,
        emissions: list[EmissionCall],
        tables: list[LevelTables],
        decoders: list[LinearDecoding],
        actions: Array,
        policies: Indices,
        stream: Stream,
        /,
    ) -> tuple[Indices, Doubles]:
        returns = np.zeros(len(states))
        for level, planned in enumerate(actions):
            name, *table = emissions[level]
            decoded = self.decode_linear(
                getattr(self, name)(states, *table, stream), *decoders[level]
            )
            chosen = self.look_up_actions(planned, policies, decoded)
            states, rewards = self.advance(states, chosen, *tables[level], stream)
            returns += rewards
        return states, returns
