"""Prints the table of episodes and seconds to 0.95 of the optimum in docs/memory.md.

    pip install --group rivals && python benches/pomdp_table.py [SEED ...]

Each learner is tried after 100, 200, 400, ... episodes, and stopped once it is good enough. A score
of 0 is the best blind play, and 1 what planning on the true tables earns.
"""

import sys
import time
import warnings

import gymnasium
import numpy as np
import torch
from aalpy.learning_algs import run_Alergia
from sb3_contrib import RecurrentPPO
from stable_baselines3.common.env_util import make_vec_env

import pcid_fast as pf
from pcid_fast import _kernels
from pcid_fast._model.dynamics import Dynamics, TransitionCounts
from pcid_fast._model.point_based import BeliefPlanner
from pcid_fast.envs._pomdp import TabularPOMDP

SEEDS = [int(each) for each in sys.argv[1:]] or [100]
SECONDS = 30
"""After which a learner gets no further try."""
GOOD = 0.95
TRIAL_EPISODES = 3000


def slippery_room(horizon):
    room = pf.envs.room(horizon, 3, 4, slip=0.1)
    shown = np.tile(room.observe(0, np.arange(12), seed=0), (4, 1, 1)).astype(float)
    moves, rewards = room.transitions[0].swapaxes(0, 1), room.mean_rewards[0].T
    return TabularPOMDP(moves, shown, rewards[..., None, None], room.start, horizon)


WORLDS = {
    "Tiger, H=20": lambda: pf.envs.tiger(20),
    "Cheese maze, H=20": lambda: pf.envs.cheese_maze(20),
    "The same with a slip of 0.2": lambda: pf.envs.cheese_maze(20, slip=0.2),
    "A room of 12 cells with a slip of 0.1, H=12": lambda: slippery_room(12),
}


def mean_rewards(env):
    return np.einsum("ast,ato,asto->as", env.transitions, env.emissions, env.rewards)


def optimum(env):
    """A state of this model is a true state and a symbol, of which the last is the blank."""
    emissions = np.pad(env.emissions, ((0, 0), (0, 0), (0, 1)))
    (_, size, symbols), paid = emissions.shape, mean_rewards(env).T
    moves = np.einsum("ast,ato->sato", env.transitions, emissions).repeat(symbols, axis=0)
    counts = np.rint(1e6 * moves.reshape(size * symbols, env.n_actions, -1)).astype(int)
    counted = TransitionCounts.of([0, *np.nonzero(counts)], *[counts[counts > 0]] * 3)
    start, sizes = (
        np.outer(env.start, np.eye(symbols)[-1]).ravel(),
        [len(counts)] * (env.horizon + 1),
    )
    dynamics = Dynamics(counted.spread(np.zeros(env.horizon, int)), start, sizes, env.n_actions)
    planner = BeliefPlanner(
        _kernels.select("native", 1), dynamics, np.arange(len(counts)) % symbols
    )
    rewards = np.array([paid.repeat(symbols, axis=0)] * env.horizon)
    return dynamics.reach(planner.plan(rewards, passes=4))[0]


def earned(env, act, n=TRIAL_EPISODES):
    """Each reward is replaced by its mean, which lowers the error."""
    seen, total, paid = env.reset(n, 12345), 0.0, mean_rewards(env)
    for _ in range(env.horizon):
        actions = np.broadcast_to(act(seen), n)
        total += paid[actions, env._states].mean()
        seen = env.step(actions)[0]
    return total


def blind(env):
    rng, constants = np.random.default_rng(0), range(env.n_actions)
    random = earned(env, lambda seen: rng.integers(env.n_actions, size=len(seen)))
    return max(random, *(earned(env, lambda _, action=action: action) for action in constants))


def ours(env, seed):
    exploration = pf.AdaptivePCID(seed=seed, threads=1).start(env)

    def train(episodes):
        policy = exploration.run(max(episodes - exploration.episodes, 0)).plan()
        return exploration.episodes, policy.start(TRIAL_EPISODES).act

    return train


def ioalergia(env, seed):
    """From random play, since it does not explore. An output is a symbol and a reward.

    Agents here are not told their rewards, so ours follows the likeliest output with each symbol.
    """

    def train(episodes):
        actions = np.random.default_rng(seed).integers(env.n_actions, size=(episodes, env.horizon))
        traces = [[(int(each), 0.0)] for each in env.reset(episodes, seed).argmax(axis=1)]
        for column in actions.T:
            seen, rewards = env.step(column)
            for trace, *step in zip(traces, column, seen.argmax(axis=1), rewards, strict=True):
                trace.append((int(step[0]), (int(step[1]), float(step[2]))))
        states = run_Alergia(traces, automaton_type="mdp", print_info=False).states
        return episodes, planned(env, states)

    return train


def planned(env, states):
    numbers = {id(state): at for at, state in enumerate(states)}
    moves, rewards = np.zeros((len(states), env.n_actions, len(states))), np.zeros(len(states))
    for at, state in enumerate(states):
        rewards[at] = state.output[1]
        for action, outcomes in state.transitions.items():
            for successor, chance in outcomes:
                moves[at, action, numbers[id(successor)]] += chance
    shown = np.array([state.output[0] for state in states])
    values, tables = np.zeros(len(states)), []
    for _ in range(env.horizon):
        worth = np.where(moves.any(axis=2), moves @ (rewards + values), -1e6)
        values = worth.max(axis=1).clip(env.horizon * rewards.min())
        tables.insert(0, worth.argmax(axis=1))
    chances = np.eye(len(states))[[0] * TRIAL_EPISODES]

    def act(seen):
        nonlocal chances
        now = ((chances + 1e-9) * (shown == seen.argmax(axis=1)[:, None])).argmax(axis=1)
        chances = moves[now, actions := tables.pop(0)[now]]
        return actions

    return act


class Single(gymnasium.Env):
    """Shows the share of the horizon too, since our plans know the level."""

    def __init__(self, make):
        self.env = make()
        self.action_space = gymnasium.spaces.Discrete(self.env.n_actions)
        self.observation_space = gymnasium.spaces.Box(0, 1, (self.env.observation_shape[0] + 1,))
        self.scale = np.abs(self.env.rewards).max()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return timed(self.env, self.env.reset(1, int(self.np_random.integers(2**31))))[0], {}

    def step(self, action):
        seen, rewards = self.env.step(np.array([action]))
        ended = self.env._level == self.env.horizon
        return timed(self.env, seen)[0], rewards[0] / self.scale, ended, False, {}


def timed(env, seen):
    return np.c_[seen, np.full(len(seen), env._level / env.horizon)].astype(np.float32)


def recurrent_ppo(env, seed, make):
    """Untuned, but for an LSTM of 32 units and eight environments, which make it faster."""
    copies, settings = make_vec_env(lambda: Single(make), 8, seed), {"lstm_hidden_size": 32}
    learner = RecurrentPPO("MlpLstmPolicy", copies, seed=seed, policy_kwargs=settings, device="cpu")

    def train(episodes):
        learner.learn(episodes * env.horizon - learner.num_timesteps, reset_num_timesteps=False)
        memory = None

        def act(seen):
            nonlocal memory
            actions, memory = learner.predict(timed(env, seen), memory, deterministic=True)
            return actions

        return learner.num_timesteps // env.horizon, act

    return train


def cell(env, train, low, high, afresh):
    """A learner that starts afresh is timed for its last try alone."""
    wanted, seconds, best = 100, 0.0, -np.inf
    while True:
        began = time.process_time()
        episodes, act = train(wanted)
        seconds = seconds * (not afresh) + time.process_time() - began
        best = max(best, (earned(env, act) - low) / (high - low))
        if best >= GOOD:
            return f"{episodes:,} in {seconds:.1f} s"
        if seconds > SECONDS / 2 or wanted > 50_000:
            return f"only {best:.2f} by {episodes:,} in {seconds:.0f} s"
        wanted *= 2


if __name__ == "__main__":
    warnings.simplefilter("ignore", pf.PCIDWarning)
    torch.set_num_threads(1)
    print("| World | `AdaptivePCID` | IOAlergia | RecurrentPPO |\n|---|---|---|---|")
    for name, make in WORLDS.items():
        low, high = blind(env := make()), optimum(env)
        for seed in SEEDS:
            learners = ours(env, seed), ioalergia(env, seed), recurrent_ppo(env, seed, make)
            cells = (cell(env, each, low, high, each is learners[1]) for each in learners)
            print(f"| {name} | {' | '.join(cells)} |", flush=True)
