"""The paper's ERM oracle: least squares, a small network, or the user's own regressor."""

import copy
import warnings
from typing import Any

import numpy as np

from pcid_fast import _checks
from pcid_fast._kernels import Kernels
from pcid_fast._model.embeddings import Embedding, Foreign, Linear, Network
from pcid_fast._types import Array, Features, Singles

REGRESSORS = ("linear", "mlp")

_HIDDEN_UNITS = 32
_PENALTY = 3.0
_LOGISTIC_PENALTY = 0.1


def checked_regressor(regressor: Any) -> Any:
    if regressor is None:
        return "linear"
    if isinstance(regressor, str):
        if _checks.choice("regressor", regressor, REGRESSORS) == "mlp":
            _scikit_networks()
    elif isinstance(regressor, type) or not all(
        callable(getattr(regressor, name, None)) for name in ("fit", "predict")
    ):
        raise _checks.PCIDTypeError(
            "regressor must be 'linear', 'mlp', or an instance with fit(X, Y) and predict(X), "
            f"not {regressor!r}."
        )
    return regressor


def regress(
    kernels: Kernels, regressor: Any, features: Features, targets: Singles, rng: np.random.Generator
) -> Embedding:
    if not isinstance(regressor, str):
        return _fit_foreign(regressor, features, targets, rng)
    if regressor == "mlp":
        return fit_network(features, targets, rng)
    return linear(*kernels.least_squares(features, targets, True))


def linear(weights: Array, bias: Array) -> Linear:
    return Linear(np.ascontiguousarray(weights, np.float32), bias.astype(np.float32))


def fit_network(
    features: Features,
    targets: Singles,
    rng: np.random.Generator,
    logistic_units: int | None = None,
) -> Network:
    """Trains with scikit-learn and keeps only the weights, which are saved without pickle."""
    centre, spread = features.mean(axis=0, dtype=float), features.std(axis=0, dtype=float)
    if logistic_units:
        spread[:] = 1  # Standardised, the noise would drown so few units.
    scale = np.divide(1, spread, out=np.zeros_like(spread), where=spread > 0)
    network = _scikit_networks().MLPRegressor(
        hidden_layer_sizes=(logistic_units or _HIDDEN_UNITS,),
        activation="logistic" if logistic_units else "relu",
        solver="lbfgs",
        alpha=_LOGISTIC_PENALTY if logistic_units else _PENALTY,
        max_iter=60,
        random_state=int(rng.integers(2**31)),
    )
    with warnings.catch_warnings():
        # Stopping at max_iter is intended.
        warnings.filterwarnings("ignore", "(?s).*failed to converge")
        network.fit((features - centre) * scale, targets if targets.shape[1] > 1 else targets[:, 0])
    hidden = network.coefs_[0] * scale[:, None]
    return Network(
        linear(hidden, network.intercepts_[0] - centre @ hidden),
        linear(network.coefs_[1], network.intercepts_[1]),
        logistic_units is not None,
    )


def _fit_foreign(
    regressor: Any, features: Features, targets: Singles, rng: np.random.Generator
) -> Foreign:
    fresh = copy.deepcopy(regressor)
    if hasattr(fresh, "get_params") and hasattr(fresh, "set_params"):
        # Otherwise the same seed would not give the same model.
        for name, value in fresh.get_params().items():
            if name.rpartition("__")[2] == "random_state" and value is None:
                fresh.set_params(**{name: int(rng.integers(2**31))})
    fresh.fit(features.astype(np.float32), targets.copy())
    return Foreign(fresh, targets.shape[1])


def _scikit_networks() -> Any:
    return _checks.optional_module("sklearn.neural_network", "The mlp regressor", "scikit-learn")
