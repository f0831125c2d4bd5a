"""Pictures of models and sweeps. Each `plot_` returns a Matplotlib figure, and shows nothing."""

from pcid_fast import _checks

_checks.optional_module("matplotlib.figure", "Plotting")

from pcid_fast.plotting._curves import plot_time_to_solve  # noqa: E402
from pcid_fast.plotting._film import save_episode  # noqa: E402
from pcid_fast.plotting._model import (  # noqa: E402
    plot_beliefs,
    plot_embeddings,
    plot_examples,
    plot_graph,
    plot_levels,
    plot_model,
    plot_path,
    plot_returns,
)

__all__ = [
    "plot_beliefs",
    "plot_embeddings",
    "plot_examples",
    "plot_graph",
    "plot_levels",
    "plot_model",
    "plot_path",
    "plot_returns",
    "plot_time_to_solve",
    "save_episode",
]
