"""Switches off one mechanism at a time, and prints what that costs in each kind of world.

    python benches/ablation.py [MECHANISM ...]

Seeds 0 to 99 are for development.
"""

import contextlib
import sys
import warnings
from dataclasses import dataclass
from unittest import mock

import numpy as np

import pcid_fast as pf
from pcid_fast._adaptive import ties
from pcid_fast._adaptive.exploration.posterior import PosteriorSampling
from pcid_fast._adaptive.inference import choosing
from pcid_fast._adaptive.mdp import CountedMDP
from pcid_fast._adaptive.perception import clustering, distractors, occlusion, outliers, pooling
from pcid_fast._adaptive.perception.comparison import Comparison
from pcid_fast._adaptive.perception.determinism import LabelledSteps
from pcid_fast._adaptive.perception.mixture import merges, neighbours, search, splits, surprises
from pcid_fast._model.dynamics import Dynamics
from worlds import WORLDS

SEEDS = range(100, 102)
BUDGET = 12_000
"""About twice what the costliest world needs."""


def nothing(*arguments):
    return None


def no_counts(dynamics):
    return 1, 1, np.zeros(1, np.int64), np.zeros(0, np.int64), np.zeros(0, np.int64)


MECHANISMS = {
    "filter": (Dynamics, "prior", property(no_counts)),
    "surprises": (surprises, "surprising_visits", lambda *_: []),
    "splits": (splits, "find_splits", lambda *_: []),
    "drift": (search, "fit_drift", nothing),
    "neighbours": (neighbours, "likeliest", lambda kernels, seen, *_: seen.states[:, 0]),
    "merges": (merges, "by_behaviour", lambda _, visits, pairs, count, *rest: np.arange(count)),
    "tying levels": (ties, "find_ties", lambda _, counts, horizon, *rest: np.arange(horizon)),
    "untying levels": (ties, "find_ties", lambda _, counts, horizon, *rest: np.zeros(horizon, int)),
    "dropping distractors": (distractors, "drops_only_distractors", nothing),
    "k-means": (clustering, "clustered", nothing),
    "absolute values": (Comparison, "favours_absolute_values", nothing),
    "mixtures by level": (Comparison, "favours_levels_apart", nothing),
    "labels by actions": (LabelledSteps, "predict_better_than", nothing),
    "tempering": (occlusion, "is_common", nothing),
    "outlier imputation": (outliers, "refitted", nothing),
    "finer pooling": (pooling, "finer_if_needed", nothing),
    "delayed rewards": (CountedMDP, "delayed_rewards", nothing),
    "memory": (choosing, "CHALLENGERS", ()),
    "posterior sampling": (PosteriorSampling, "satisfied", True),
}
"""For each, the attribute to replace, and what with."""


@dataclass(frozen=True)
class Outcome:
    value: float
    """As a share of the optimum."""
    episodes: int
    states: int
    finished: bool


def outcome(world, seed, without=None):
    env = WORLDS[world](seed=seed)
    with contextlib.ExitStack() as stack, warnings.catch_warnings():
        warnings.simplefilter("ignore", pf.PCIDWarning)
        if without:
            stack.enter_context(mock.patch.object(*MECHANISMS[without]))
        model = pf.AdaptivePCID(seed=seed, threads=1, max_episodes=BUDGET, max_states=400).fit(env)
        value = pf.evaluation.policy_value(model.plan(), env, episodes=4000, seed=seed)
    kinds = {problem.kind for problem in model.verdict.problems}
    finished = kinds.isdisjoint({"out_of_episodes", "too_many_states", "continuous"})
    share = value / pf.evaluation.optimal_value(env)
    return Outcome(share, model.episodes, max(model.n_states), finished)


def losses(full, ablated):
    """In words, how some fits without a mechanism fall short of the same with it."""
    values, episodes, states, finished = (
        [np.mean([getattr(each, name) for each in fits]) for fits in (full, ablated)]
        for name in Outcome.__annotations__
    )
    if values[1] < values[0] - 0.05:
        return f"value {values[0]:.2f} → {values[1]:.2f}"
    if finished[1] < finished[0]:
        return "unfinished"
    if episodes[1] > 1.25 * episodes[0]:
        return f"{episodes[1] / episodes[0]:.1f}× the episodes"
    if not 0.8 < states[1] / states[0] < 1.25:
        return f"{states[1]:.0f} states for {states[0]:.0f}"
    return ""


if __name__ == "__main__":
    full = {world: [outcome(world, seed) for seed in SEEDS] for world in WORLDS}
    print(*full.items(), sep="\n", file=sys.stderr)
    print("| Without | What is lost |\n|---|---|")
    for name in sys.argv[1:] or MECHANISMS:
        lost = {
            world: losses(fits, [outcome(world, seed, name) for seed in SEEDS])
            for world, fits in full.items()
        }
        cells = [f"{world}: {text}" for world, text in lost.items() if text]
        print(f"| {name} | {'; '.join(cells) or 'nothing here'} |", flush=True)
