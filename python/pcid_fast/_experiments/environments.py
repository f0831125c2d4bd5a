"""From a run's settings to its environment."""

from pcid_fast import envs
from pcid_fast._experiments.settings import Settings


def make_env(settings: Settings) -> envs.BatchEnv:
    name, horizon, seed = settings["env"], settings["horizon"], settings["seed"]
    if name == "diabolical-lock":
        return envs.diabolical_lock(horizon, seed)
    if name == "random-block-mdp":
        return envs.random_block_mdp(horizon, noise=settings["noise"], seed=seed)
    observations = name.removeprefix("lock-")
    return envs.combination_lock(
        horizon, observations, settings["noise"], settings["switch_prob"], seed
    )
