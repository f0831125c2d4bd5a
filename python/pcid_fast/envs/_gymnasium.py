"""The ways in from Gymnasium. The rest of the package works without it."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Protocol

from pcid_fast import _checks
from pcid_fast._model.model import Model
from pcid_fast._model.policy import Policy
from pcid_fast._protocol import BatchEnv
from pcid_fast._types import Array


class _Acting(Protocol):
    def act(self, level: int, observations: Array) -> Array: ...


def from_gymnasium(
    id_or_factory: str | Callable[[], Any],
    horizon: int | None = None,
    layout_seed: int | None = None,
    workers: int | None = None,
    options: Mapping[str, Any] | None = None,
) -> BatchEnv:
    """Any Gymnasium environment with discrete actions, as a `BatchEnv`.

    An episode that ends early shows its last observation, and from then on pays 0 and shows a
    filler. The result's `endings` has the flags, and docs/environments.md the observations' layout.
    The copies are closed by `close()`, by a `with` block, or when the result is no longer used.

    Args:
        id_or_factory: A registered id, or a function that makes a new environment or `VectorEnv`.
        horizon: The steps in an episode. By default the task's time limit.
        layout_seed: The seed of every Gymnasium `reset`, for an environment that would otherwise
            draw a new maze each time. The steps that follow still have their own noise.
        workers: With two or more, so many processes step the copies. It never changes the result.
        options: Keywords for `gymnasium.make`, or for the function.
    """
    _checks.optional_module("gymnasium", "from_gymnasium")
    from pcid_fast._from_gym.batch import GymnasiumBatch
    from pcid_fast._from_gym.making import factory_of

    if isinstance(id_or_factory, str):
        make = factory_of(id_or_factory, options or {})
    elif callable(id_or_factory):
        make = partial(id_or_factory, **options or {})
    else:
        raise _checks.PCIDTypeError(
            "from_gymnasium needs many copies, so pass an id or a function that makes the "
            "environment, such as lambda: gymnasium.make(...), not a "
            f"{type(id_or_factory).__name__}."
        )
    return GymnasiumBatch(make, horizon, layout_seed, workers)


def gymnasium_agent(policy: _Acting, env: Any) -> Callable[[int, Any], Any]:
    """A function from a level and one raw observation of `env` to an action for `env.step`.

    Level 0 begins an episode, which it remembers for as long as the levels come in order.

    Args:
        policy: From a model that was fitted through `from_gymnasium`, or loaded from its file.
        env: The plain Gymnasium environment. Only its spaces are read.
    """
    _checks.optional_module("gymnasium", "gymnasium_agent")
    from pcid_fast._from_gym.spaces import ObservationCodec, action_decoder

    codec, (_, action) = ObservationCodec(env.observation_space), action_decoder(env.action_space)
    agent, expected = None, 0

    def act(level: int, observation: Any) -> Any:
        nonlocal agent, expected
        row = codec.encode([observation])
        if level == 0 and isinstance(policy, Policy):
            agent, expected = policy.start(1), 0
        if level != expected:
            agent = None
        expected += 1
        return action(int((agent.act(row) if agent else policy.act(level, row))[0]))

    return act


def with_latent_states(env: Any, model: Model) -> Any:
    """Wraps a Gymnasium environment, so that its observation is the model's state, as a Discrete.

    The state follows from the episode so far, whoever chooses the actions. For a stationary model
    it is the shared one. Otherwise each level's states are numbered after those of the levels
    before, and the episode is truncated at the model's horizon.

    Args:
        env: A plain environment, like those that the model was fitted on through `from_gymnasium`.
    """
    _checks.optional_module("gymnasium", "with_latent_states")
    from pcid_fast._from_gym.latent import LatentStates

    return LatentStates(env, model)


def with_sprites(env: Any, count: int = 1, size: int = 4, rows: int | None = None) -> Any:
    """Wraps a Gymnasium environment, and draws squares that wander over its pictures.

    They hide what is under them and affect nothing else. For noise, sticky actions or stacked
    frames, Gymnasium has wrappers of its own.

    Args:
        env: Its observations must be images of shape (height, width) or (height, width, channels).
        size: The side of a square, and the length of its steps, in pixels.
        rows: Keeps them within so many rows of pixels at the top. A square that can cover the
            agent makes its state ambiguous, and the task much harder.
    """
    _checks.optional_module("gymnasium", "with_sprites")
    from pcid_fast._from_gym.sprites import Sprites

    return Sprites(env, count, size, rows)
