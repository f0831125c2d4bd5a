"""Switches off one mechanism at a time, and prints what that costs in each kind of world.

    python benches/ablation.py [MECHANISM ...]

It gives the table in docs/method.md. Seeds 0 to 99 are for development.
"""

import contextlib
import sys
import warnings
from dataclasses import dataclass
from unittest import mock

import numpy as np
from pcid_fast._adaptive.agenda import Agenda
from pcid_fast._adaptive.emissions.gaussians import Gaussians
from pcid_fast._adaptive.knowledge import Knowledge
from pcid_fast._adaptive.memory import cues, folding
from pcid_fast._adaptive.proposers import (
    cuts,
    ladders,
    merges,
    sharing,
    sharpening,
    surprises,
    twins,
)
from pcid_fast._adaptive.readings import choosing, clustering, exactness, features, levels, tracing

import pcid_fast as pf
from pcid_fast._adaptive import needs, review, search
from pcid_fast._model.dynamics import Dynamics
from worlds import WORLDS

SEEDS = range(100, 102)
BUDGET = 6000
"""About twice what the costliest world needs."""


def nothing(*arguments):
    return None


def unjoined(kernels, known):
    return np.arange(known.dynamics.width)


def equal_shares(gaussians):
    return np.zeros(len(gaussians))


def no_counts(dynamics):
    return 1, 1, np.zeros(1, np.int64), np.zeros(0, np.int64), np.zeros(0, np.int64)


MECHANISMS = {
    "filter": [(Dynamics, "prior", property(no_counts))],
    "shares": [(Gaussians, "_log_shares", property(equal_shares))],
    "surprises": [(surprises, "surprising_visits", lambda *_: [])],
    "cuts": [(cuts, "find_cuts", lambda *_: [])],
    "ladders": [(ladders, "rungs", lambda *_: [])],
    "drift": [(search, "fit_drift", nothing)],
    "sharpening": [(sharpening, "likeliest", lambda kernels, seen, *_: seen.states[:, 0])],
    "lookalikes": [(merges, "by_looks", lambda gaussians, *_: np.arange(len(gaussians)))],
    "touching": [(merges, "differ_plainly", nothing)],
    "merges": [(merges, "by_behaviour", lambda _, visits, pairs, count, *rest: np.arange(count))],
    "twins": [
        (twins, "at_all_levels", unjoined),
        (twins, "by_level", lambda _, known: np.tile(unjoined(_, known), (known.horizon + 1, 1))),
    ],
    "sharing": [(review, "find_eras", lambda _, tally, steps, horizon, noisy: np.arange(horizon))],
    "eras": [
        (review, "find_eras", lambda kernels, tally, steps, horizon, noisy: np.zeros(horizon, int))
    ],
    "last action": [(sharing, "_from_last_action", lambda *_: 0)],
    "distractors": [(exactness, "without_distractors", nothing)],
    "clusters": [(clustering, "clustered", nothing)],
    "folds": [(features, "with_folds", nothing)],
    "untying": [(levels, "untied", nothing)],
    "borrowing": [(levels, "_with_their_states", nothing)],
    "tying": [(levels, "tied", nothing)],
    "paths": [(tracing, "traced", nothing)],
    "bounded say": [(tracing, "with_bounded_say", lambda reviewer, known: known)],
    "network": [(review.Reviewer, "_regressor_for", lambda self, *_: self.regressor)],
    "taming": [(features, "tamed", nothing)],
    "finer lens": [(choosing, "finer_lens", nothing)],
    "memory": [(folding, "_history_predicts", nothing)],
    "routes": [(Agenda, "_expeditions", None)],
    "stakes": [(Knowledge, "stakes", None)],
    "cues": [(cues, "latest_cues", nothing)],
    "caution": [(Dynamics, "cautious_plan", Dynamics.best_plan)],
    "level checks": [(needs, "_to_check_sharing", lambda mdp: np.zeros(mdp.own.shape))],
    "doubt": [(Agenda, "to_settle_doubt", nothing)],
    "patience": [(Agenda, "to_make_sure", nothing)],
}
"""For each, the attributes to replace, and what with."""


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
        for replacement in MECHANISMS[without] if without else ():
            stack.enter_context(mock.patch.object(*replacement))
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
