"""All the measures of one model."""

from dataclasses import dataclass

import numpy as np

from pcid_fast import _checks, _kernels
from pcid_fast._kernels.blas import single_blas_thread
from pcid_fast._model.decoders import BeliefDecoder, HistoryDecoder
from pcid_fast._model.model import Model
from pcid_fast._protocol import BatchEnv
from pcid_fast.envs import BlockMDP
from pcid_fast.evaluation._cover import judge
from pcid_fast.evaluation._exact import optimal_value
from pcid_fast.evaluation._followed import judge_by_running
from pcid_fast.evaluation._returns import policy_value, time_to_solve


@dataclass(frozen=True)
class Evaluation:
    """Every figure but `value` needs the true states, and is None unless there are some."""

    value: float
    """The mean return of `model.plan()` on fresh episodes."""
    optimal_value: float | None = None
    time_to_solve: int | None = None
    """Also None when the policy earns no more than half the optimum."""
    cover_epsilon: float | None = None
    """The largest μ(s) − max P^π(s) over the true states, for π in that level's cover."""
    decoding_accuracy: float | None = None
    """Agreement with the true states at the worst level, with each of them equally likely."""
    cover_epsilon_by_level: tuple[float, ...] | None = None
    decoding_accuracy_by_level: tuple[float, ...] | None = None


def evaluate(
    model: Model, env: BatchEnv, *, episodes: int | None = None, seed: int = 0
) -> Evaluation:
    """Measures a model on fresh episodes and observations, never by its own estimates.

    Args:
        episodes: How many episodes estimate the value; see `policy_value`.
    """
    if not isinstance(model, Model):
        raise _checks.PCIDTypeError(f"model must be a pcid_fast.Model, not {type(model).__name__}.")
    # Its products are small, and BLAS threads that wait for a busy core make them ten times slower.
    with _kernels.using(model._kernels()), single_blas_thread():
        value = policy_value(model.plan(), env, episodes=episodes, seed=seed)
        if not isinstance(env, BlockMDP):
            return Evaluation(value)
        rng = np.random.default_rng([_checks.integer("seed", seed, 0), 0x434F56])
        recalls = isinstance(model._parts.decoders[0], HistoryDecoder | BeliefDecoder)
        gaps, accuracies = (judge_by_running if recalls else judge)(model, env, rng)
    optimum = optimal_value(env)
    return Evaluation(
        value,
        optimum,
        time_to_solve(model._parts.returns, optimum, value),
        float(gaps.max()),
        float(accuracies.min()),
        tuple(gaps.tolist()),
        tuple(accuracies.tolist()),
    )
