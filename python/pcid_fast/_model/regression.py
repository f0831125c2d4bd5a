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
    if hasattr(regressor, "get_params"):
        fresh = _checks.optional_module("sklearn.base", "An estimator", "scikit-learn").clone(
            regressor
        )
        _seed(fresh, rng)
    else:
        fresh = copy.deepcopy(regressor)
    try:
        fresh.fit(features.astype(np.float32), targets.copy())
    except ValueError as error:
        if "1d array" not in str(error):
            raise
        raise _checks.PCIDError(
            f"{type(regressor).__name__} predicts one output, and here it must predict several. "
            "Wrap it in sklearn.multioutput.MultiOutputRegressor."
        ) from error
    return Foreign(fresh, targets.shape[1])


def _seed(part: Any, rng: np.random.Generator) -> None:
    """Fills in every `random_state` that is None, or the same seed would not give one model."""
    if isinstance(part, dict | list | tuple):
        for each in part.values() if isinstance(part, dict) else part:
            _seed(each, rng)
    elif hasattr(part, "set_params") and not isinstance(part, type):
        parameters = part.get_params()
        for name, value in parameters.items():
            if name.rpartition("__")[2] == "random_state" and value is None:
                part.set_params(**{name: int(rng.integers(2**31))})
        # A search keeps estimators and splitters where `get_params` does not look.
        _seed([each for each in parameters.values() if not hasattr(each, "set_params")], rng)
    elif getattr(part, "random_state", 0) is None and getattr(part, "shuffle", True):
        part.random_state = int(rng.integers(2**31))


def _scikit_networks() -> Any:
    return _checks.optional_module("sklearn.neural_network", "The mlp regressor", "scikit-learn")
