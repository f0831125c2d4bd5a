"""Small random block MDPs of many kinds, and a count of how the adaptive learner fares.

    python benches/zoo.py [FIRST_CASE LAST_CASE]

Cases 0 to 99 are for development.
"""

import sys
import time
import warnings
from dataclasses import dataclass

import numpy as np

import pcid_fast as pf

SECONDS = 30


def blobs(count, rng):
    means = np.linalg.qr(rng.normal(size=(count + 8, count)))[0].T
    return lambda states, noise: noise.normal(means[states], 0.15)


def outliers(count, rng):
    return lambda states, noise: (
        np.eye(count)[states] + 0.05 * noise.standard_t(2.5, (len(states), count))
    )


def disguises(count, rng):
    """Two unrelated observations for each state."""
    draw = blobs(2 * count, rng)
    return lambda states, noise: draw(states + count * noise.integers(2, size=len(states)), noise)


def word_counts(count, rng):
    rates = 0.1 + 3 * np.eye(count).repeat(3, axis=1)[:, rng.permutation(3 * count)]
    return lambda states, noise: noise.poisson(rates[states])


def symbols(count, rng):
    """One of a state's three symbols and the throw of a die, with no noise."""
    table = np.eye(3 * count, dtype=np.uint8)[rng.permutation(3 * count)]

    def draw(states, noise):
        own, die = noise.integers([[3], [6]], size=(2, len(states)))
        return np.hstack([table[3 * states + own], np.eye(6, dtype=np.uint8)[die]])

    return draw


def circles(count, rng):
    radii, plane = 1 + rng.permutation(count), np.linalg.qr(rng.normal(size=(6, 2)))[0].T

    def draw(states, noise):
        points = radii[states] * np.exp(2j * np.pi * noise.random(len(states)))
        return noise.normal(np.c_[points.real, points.imag] @ plane, 0.1)

    return draw


def gauges(count, rng):
    """Each feature has a unit and an offset of its own."""
    draw, units = blobs(count, rng), 10 ** rng.uniform(-2, 2, count + 8)
    return lambda states, noise: (draw(states, noise) + 20) * units


EMISSIONS = blobs, outliers, disguises, word_counts, symbols, circles, gauges


def make(case, largest=12):
    """The observations, the randomness and the kind of reward all turn with the case."""
    rng = np.random.default_rng([case, 11])
    count, n_actions, horizon = rng.integers([3, 2, 3], [largest + 1, 6, 2 * largest]).tolist()
    shape = (1 if rng.random() < 0.4 else horizon, count, n_actions)
    likely, other = np.eye(count)[rng.integers(count, size=(2, *shape))]
    slip = (0, 0.15, 0.4)[case % 3]
    tables = np.resize((1 - slip) * likely + slip * other, (horizon, count, n_actions, count))
    rewards = rng.random((horizon, count, n_actions)) ** 4
    rewards[:-1] *= case % 2
    draws = [EMISSIONS[case % len(EMISSIONS)](count, rng) for _ in range(horizon + 1)]
    changing = rng.random() < 0.3

    def emit(level, states, noise):
        return draws[level * changing](states, noise)

    chance = rng.choice([1, 0.5])
    return pf.envs.BlockMDP(tables, rewards, np.eye(count)[0], emit, reward_probability=chance)


@dataclass
class Outcome:
    solved: bool
    warned: bool
    outside: bool
    unfinished: bool


def outcome(env, seed, seconds=np.inf):
    """Solved is 0.9 of the optimal value, with a cover within 0.2 of the best."""
    exploration, began = pf.AdaptivePCID(seed=seed, threads=1).start(env), time.process_time()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", pf.PCIDWarning)
        while not exploration.finished and time.process_time() - began < seconds:
            model = exploration.run(episodes=2000)
    truth = pf.evaluation.evaluate(model, env, seed=seed)
    good = truth.value >= 0.9 * truth.optimal_value and truth.cover_epsilon <= 0.2
    low, high = model.verdict.value_interval or (-np.inf, np.inf)
    finished = exploration.finished
    return Outcome(
        good and finished, not model.verdict.ok, not low <= truth.value <= high, not finished
    )


if __name__ == "__main__":
    cases = range(*map(int, sys.argv[1:] or (100, 205)))
    outcomes = {case: outcome(make(case), case, SECONDS) for case in cases}
    rows = {
        "Solved, with no warning": lambda each: each.solved and not each.warned,
        "Solved, but warned": lambda each: each.solved and each.warned,
        "Failed, with a warning": lambda each: not (each.solved or each.unfinished) and each.warned,
        f"Unfinished after {SECONDS} s": lambda each: each.unfinished,
        "Failed, with no warning": lambda each: not (each.solved or each.warned),
        "True value outside the interval": lambda each: each.outside,
    }
    print(f"| Of {len(cases)} | Cases |\n|---|---|")
    for name, holds in rows.items():
        chosen = [case for case, each in outcomes.items() if holds(each)]
        print(f"| {name} | {len(chosen)} |")
        print(*chosen[:20], file=sys.stderr)
