"""Many runs, in parallel, into a folder that can be resumed."""

from pcid_fast.sweeps._grid import read_grid
from pcid_fast.sweeps._results import read_results
from pcid_fast.sweeps._sweep import run_sweep

__all__ = ["read_grid", "read_results", "run_sweep"]
