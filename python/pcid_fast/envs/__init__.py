"""Environments: the protocol, tabular block MDPs, and the benchmark problems."""

from pcid_fast._protocol import BatchEnv
from pcid_fast.envs._aliased import room, t_maze
from pcid_fast.envs._block_mdp import BlockMDP
from pcid_fast.envs._checker import check_env
from pcid_fast.envs._emissions import BernoulliEmission, GaussianEmission
from pcid_fast.envs._gymnasium import (
    from_gymnasium,
    gymnasium_agent,
    with_latent_states,
    with_sprites,
)
from pcid_fast.envs._locks import combination_lock, diabolical_lock, ppe_lock
from pcid_fast.envs._maze import visual_maze
from pcid_fast.envs._pomdp import cheese_maze, tiger
from pcid_fast.envs._pomdp_file import from_pomdp
from pcid_fast.envs._random_mdp import random_block_mdp

__all__ = [
    "BatchEnv",
    "BernoulliEmission",
    "BlockMDP",
    "GaussianEmission",
    "check_env",
    "cheese_maze",
    "combination_lock",
    "diabolical_lock",
    "from_gymnasium",
    "from_pomdp",
    "gymnasium_agent",
    "ppe_lock",
    "random_block_mdp",
    "room",
    "t_maze",
    "tiger",
    "visual_maze",
    "with_latent_states",
    "with_sprites",
]
