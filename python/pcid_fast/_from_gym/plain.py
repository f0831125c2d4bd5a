"""One plain Gymnasium environment, from whatever a user may have at hand."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import Any

import gymnasium

from pcid_fast._checks import PCIDTypeError
from pcid_fast._from_gym.batch import GymnasiumBatch
from pcid_fast._from_gym.copies import Env
from pcid_fast._from_gym.latent import LatentStates
from pcid_fast._from_gym.making import factory_of


@contextmanager
def plain_env(given: Any) -> Iterator[Env]:
    """One that is made here is closed afterward."""
    with ExitStack() as made:
        env = given.env if isinstance(given, LatentStates) else given
        if isinstance(env, str | GymnasiumBatch):
            make = factory_of(env, {}) if isinstance(env, str) else env.factory
            env = made.enter_context(closing(make()))
        if not isinstance(env, gymnasium.Env):
            raise PCIDTypeError(
                "env must be a gymnasium.Env, its id, or what from_gymnasium made of single "
                f"environments, not a {type(env).__name__}."
            )
        yield env
