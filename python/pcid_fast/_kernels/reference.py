"""The NumPy twin of every native kernel. The headers in cpp/include/pcid say what each computes."""

from pcid_fast._kernels.discovery import DiscoveryKernels
from pcid_fast._kernels.learning import LearningKernels
from pcid_fast._kernels.planning import PlanningKernels
from pcid_fast._kernels.simulation import SimulationKernels
from pcid_fast._kernels.tabular import TabularKernels


class Kernels(
    SimulationKernels, LearningKernels, DiscoveryKernels, PlanningKernels, TabularKernels
):
    """Also the type of the native kernels, which have the same methods."""
