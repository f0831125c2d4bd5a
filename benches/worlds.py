"""Small worlds, one for each kind of difficulty that the adaptive learner meets."""

from functools import partial

import numpy as np

import zoo
from pcid_fast.envs import (
    BlockMDP,
    GaussianEmission,
    combination_lock,
    diabolical_lock,
    ppe_lock,
    room,
    t_maze,
    visual_maze,
)


def shown(env, emission):
    return BlockMDP(env.transitions, env.mean_rewards, env.start, emission)


def new_observations(seed):
    rng = np.random.default_rng([seed, 1])
    means = [np.linalg.qr(rng.normal(size=(12, 3)))[0].T for _ in range(9)]
    return shown(combination_lock(8, seed=seed), GaussianEmission(means, 0.2))


def random_sign(seed):
    def emit(level, states, rng):
        signs = rng.choice([-1, 1], (len(states), 1))
        return rng.normal(signs * np.eye(6)[states], 0.1)

    return shown(combination_lock(5, seed=seed), emit)


def faint_signs(seed):
    """Signs and sizes at random, beside noise that is too loud for absolute values to find them."""

    def emit(level, states, rng):
        n = len(states)
        signed = rng.choice([-1, 1], (n, 1)) * rng.uniform(0.5, 1.5, (n, 1)) * np.eye(3)[states]
        return np.c_[rng.normal(signed, 0.1), rng.normal(0, 3, (n, 7))]

    return shown(combination_lock(4, seed=seed), emit)


def disguises(seed, noise):
    """Three unrelated observations for each state."""

    def emit(level, states, rng):
        return rng.normal(np.eye(9)[3 * states + rng.integers(3, size=len(states))], noise)

    return shown(combination_lock(5, seed=seed), emit)


def one_disguise(seed):
    """The corridor's second cell has two exact observations, too few to learn states for."""

    def emit(level, states, rng):
        return np.eye(6)[np.where((states == 1) & (rng.random(len(states)) < 0.5), 5, states)]

    return shown(corridor(8, 5, 0), emit)


def random_moves(seed, states, horizon, slip, start):
    """Each action shuffles the states, unless it slips. A tenth of the states pay."""
    rng = np.random.default_rng([seed, 2])
    table = np.eye(states)[np.transpose([rng.permutation(states) for _ in range(3)])]
    table = (1 - slip) * table + slip * table.mean(axis=1, keepdims=True)
    rewards = np.zeros((horizon, states, 3))
    rewards[:, : max(1, states // 10)] = 1
    start = (np.arange(states) < start) / start
    return BlockMDP([table] * horizon, rewards, start, GaussianEmission(np.eye(states), 0.1))


def rings(seed):
    draw = zoo.circles(12, np.random.default_rng(seed))
    return shown(random_moves(seed, 12, 6, 0.1, 1), lambda level, states, rng: draw(states, rng))


def corridor(horizon, cells, noise, closed=()):
    """Left and right from cell 0 to the last, which pays. Cell 2 is shut at the `closed` levels."""
    moves = np.clip(np.arange(cells)[:, None] + [-1, 1], 0, cells - 1)
    shut = np.where(moves == 2, np.arange(cells)[:, None], moves)
    tables = [np.eye(cells)[shut if level in closed else moves] for level in range(horizon)]
    rewards = np.zeros((horizon, cells, 2))
    rewards[:, -1] = 1
    return BlockMDP(tables, rewards, np.eye(cells)[0], GaussianEmission(np.eye(cells), noise))


def sticky(seed):
    """The last action is repeated one time in four, and the observation does not show it."""
    maze = visual_maze(14, 5, seed=seed)
    table, cells = np.asarray(maze.transitions[0]), len(maze.start)
    moves = np.einsum("sat,ab->satb", table, np.eye(4)).reshape(cells, 4, 4 * cells)
    table = (0.75 * moves[:, None] + 0.25 * moves[:, :, None]).reshape(4 * cells, 4, 4 * cells)
    rewards = np.repeat(maze.mean_rewards, 4, axis=1)
    emission = GaussianEmission(np.eye(cells).repeat(4, axis=0), 0)
    return BlockMDP([table] * 14, rewards, np.kron(maze.start, np.eye(4)[0]), emission)


def close_call(seed):
    """Two rare prizes, of which one is a little likelier."""
    tables, rewards = np.tile(np.eye(2)[:, None], (3, 1, 2, 1)), np.zeros((3, 2, 2))
    tables[0, 0] = np.roll([[0.7, 0.3], [0.76, 0.24]], seed, axis=0)
    rewards[-1, 1] = 1
    return BlockMDP(tables, rewards, [1, 0], GaussianEmission(np.eye(2), 0))


def cluttered(seed, clutter, **settings):
    """A small maze whose pictures go through `clutter(level, pictures, rng)`."""
    maze = visual_maze(10, 5, 0, seed=seed, **settings)
    frames = maze.observe(0, np.arange(len(maze.start)), seed=0)

    def emit(level, states, rng):
        return clutter(level, frames[states] + rng.normal(0, 0.05, frames[states].shape), rng)

    return shown(maze, emit)


class Blots:
    """Opaque squares of random colours that wander, and hide what is under them."""

    def __call__(self, level, pictures, rng, count=3, side=3):
        n, room = len(pictures), pictures.shape[1] - side + 1
        if not level:
            self.places, self.colours = (
                rng.integers(room, size=(count, 2, n)),
                rng.random((count, n, 3)),
            )
        self.places = np.clip(self.places + rng.integers(-1, 2, self.places.shape), 0, room - 1)
        for (rows, columns), colours in zip(self.places, self.colours, strict=True):
            for down, right in np.ndindex(side, side):
                pictures[np.arange(n), rows + down, columns + right] = colours
        return pictures


def glitching(level, pictures, rng):
    return np.where(rng.random(pictures.shape) < 0.01, -9999, pictures)


def one_pixel(seed):
    """The corridor's cells are neighbouring pixels of a large picture."""

    def emit(level, states, rng):
        pictures = rng.integers(50, 70, (len(states), 96, 96), np.uint8)
        pictures[np.arange(len(states)), 41, 41 + states] += 100
        return pictures

    return shown(corridor(6, 4, 0), emit)


def errand(seed):
    """A corridor, and one of four colours all along it. Each is paid for in another cell."""
    walk = corridor(10, 6, 0)
    table = np.einsum("cd,sat->csadt", np.eye(4), walk.transitions[0]).reshape(24, 2, 24)
    rewards = np.zeros((10, 4, 6, 2))
    rewards[:, range(4), [0, 1, 4, 5]] = 1
    shown = np.c_[np.tile(np.eye(6), (4, 1)), np.eye(4).repeat(6, axis=0).repeat(8, axis=1)]
    start = np.full(24, 1 / 24)
    return BlockMDP([table] * 10, rewards.reshape(10, 24, 2), start, GaussianEmission(shown, 0.1))


def distant_cue(seed, length=10):
    """The first observation says which action pays at the last step. The rest are a random walk."""
    rng = np.random.default_rng([seed, 3])
    walk = rng.dirichlet(np.ones(4), (length, 4, 2))
    tables = [np.einsum("cd,sat->csadt", np.eye(2), each).reshape(8, 2, 8) for each in walk]
    rewards = np.zeros((length, 2, 4, 2))
    rewards[-1, [0, 1], :, [0, 1]] = 1
    means = [
        np.eye(4 * length + 6)[4 * level + 2 + np.arange(8) % 4] for level in range(length + 1)
    ]
    means[0] = np.eye(4 * length + 6)[np.arange(8) // 4]
    start = np.tile([0.5, 0, 0, 0], 2)
    return BlockMDP(tables, rewards.reshape(length, 8, 2), start, GaussianEmission(means, 0))


WORLDS = {
    "lock": partial(combination_lock, 12, "gaussian"),
    "overlap": partial(combination_lock, 20, "gaussian", 0.33),
    "diabolical": partial(diabolical_lock, 8),
    "clock": partial(ppe_lock, 16),
    "new observations": new_observations,
    "signs": random_sign,
    "faint signs": faint_signs,
    "rings": rings,
    "disguises": partial(disguises, noise=0.1),
    "exact disguises": partial(disguises, noise=0),
    "one disguise": one_disguise,
    "maze": partial(visual_maze, 18, 7, distractors=2),
    "exact walkers": partial(visual_maze, 10, 5, 0, distractors=1),
    "many starts": partial(random_moves, states=200, horizon=8, slip=0, start=200),
    "timed door": lambda seed: corridor(12, 6, 0, closed=set(range(12)) - {3 + seed % 3}),
    "sticky": sticky,
    "close call": close_call,
    "blots": lambda seed: cluttered(seed, Blots(), tile=2),
    "covered": partial(visual_maze, 12, 5, slip=0.05, distractors=2, covering=True),
    "glitches": partial(cluttered, clutter=glitching),
    "one pixel": one_pixel,
    "errand": errand,
    "room": partial(room, 20, 5, 6),
    "slippery room": partial(room, 20, 5, 6, slip=0.05),
    "t-maze": partial(t_maze, 20, 16),
    "noisy cue": partial(t_maze, 8, 5, 0.1),
    "distant cue": distant_cue,
}
"""Each takes a `seed`."""
