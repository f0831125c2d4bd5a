"""The methods of the paper's Figure 1."""

from pcid_fast._learners.kmeans import KMeansPCID
from pcid_fast.baselines._tabular import OracleQ, QLearning, TabularResult

__all__ = ["KMeansPCID", "OracleQ", "QLearning", "TabularResult"]
