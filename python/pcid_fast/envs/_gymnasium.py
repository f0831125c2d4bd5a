"""The ways in from Gymnasium. They import it only when they are called."""

from collections.abc import Callable
from typing import Any, Protocol

from pcid_fast import _checks
from pcid_fast._protocol import BatchEnv
from pcid_fast._types import Array


class _Acting(Protocol):
    def act(self, level: int, observations: Array) -> Array: ...


def from_gymnasium(
    id_or_factory: str | Callable[[], Any],
    horizon: int | None = None,
    layout_seed: int | None = None,
) -> BatchEnv:
    """Any Gymnasium environment with discrete actions, as a `BatchEnv`.

    An episode that ends early shows its last observation, and from then on pays 0 and shows one
    that no real observation equals. docs/environments.md describes the observations' layout.

    Args:
        id_or_factory: A registered id, or a function that makes a new environment.
        horizon: The steps in an episode. It is required.
        layout_seed: The seed of every Gymnasium `reset`, for an environment that would otherwise
            draw a new maze each time. The steps that follow still have their own noise.
    """
    _checks.optional_module("gymnasium", "from_gymnasium")
    from pcid_fast._gym.batch import GymnasiumBatch

    return GymnasiumBatch(id_or_factory, horizon, layout_seed)


def gymnasium_agent(policy: _Acting, env: Any) -> Callable[[int, Any], Any]:
    """A function from a level and one raw observation of `env` to an action for `env.step`.

    Args:
        policy: From a model that was fitted through `from_gymnasium`, or loaded from its file.
        env: The plain Gymnasium environment. Only its spaces are read.
    """
    _checks.optional_module("gymnasium", "gymnasium_agent")
    from pcid_fast._gym.spaces import ObservationCodec, action_decoder

    codec, (_, action) = ObservationCodec(env.observation_space), action_decoder(env.action_space)
    return lambda level, observation: action(int(policy.act(level, codec.encode([observation]))[0]))
