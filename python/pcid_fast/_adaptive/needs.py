"""How many more visits each state and action needs: thin first, then deep."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pcid_fast._adaptive.latent import LatentMDP
from pcid_fast._adaptive.settings import Settings
from pcid_fast._model.dynamics import Tally
from pcid_fast._types import Array, Doubles
from pcid_fast._verdict.measurement import visits_to_show

_TO_SEE_NOISY = 1.6
"""Over ε: visits to each pair, at any level. An outcome of chance 2ε then comes thrice."""
_TO_SEE_AT_A_LEVEL = 0.5, 2.5
"""Over ε: the same at each level, if it shares only its looks, and if it shares nothing."""
_ROWS_OF_A_LEVEL = 24.0
"""Over ε: the least for such a level as a whole, since a cut needs visits and not pairs."""
_DROP = 0.85
"""A level with under this share of the states before it may have missed some, and gets thrice."""
_CHEAP_VISITS = 30.0, 0.3
"""Over ε, in case exact outcomes are random: spread over all pairs, and the most for one."""
_AGAINST_SURPRISE = 2.5
"""Over ε, times the share of pairs that proved random. A deterministic world needs none."""
_POOLED_ACCURACY = 0.4
"""Of 1/ε² visits, when one table serves all levels. The doubt about the plan buys the rest."""
_MAIN_ERA = 0.7
"""An era with this share of the levels takes its visits at any level. Others spread them evenly."""
_CHEAP_PAIRS = 600
"""With no more pairs than this, each is tried at every level."""
_CERTAIN_VISITS = 8
"""So many of one outcome convince the judge. A new one is then suspect, and gets as many."""


class Stage(NamedTuple):
    """How much of the need is served, and from what chance of getting there, as a share of ε."""

    name: str
    most_visits: float
    least_chance: float
    refines: bool = False


STAGES = (
    # A small budget must reach the horizon, so the easiest first visits come before all others.
    Stage("easy first visits", 1, 4),
    Stage("first visits", 1, 0.5),
    Stage("second visits", 2, 0.5),
    Stage("states", math.inf, 0.5),
    # Among hundreds of starts each is rare, but a plan that is stuck in a few loses much.
    Stage("rare states", 0, 0.025),
    Stage("accuracy", math.inf, 0.5, refines=True),
    CONFIDENCE := Stage("confidence", math.inf, 0.5, refines=True),
)


@dataclass(frozen=True)
class Need:
    """The visits that are still wanted."""

    anywhere: Doubles
    """(states, actions), at whichever level."""
    by_level: Doubles

    @property
    def states(self) -> Array:
        """(levels, states): where a visit is of use."""
        return np.asarray(self.anywhere.any(axis=1) | self.by_level.any(axis=2))

    def met_by(self, tally: Tally) -> float:
        levels, states, actions, _ = tally.fields
        made, known = np.zeros_like(self.by_level), states < len(self.anywhere)
        np.add.at(made, (levels[known], states[known], actions[known]), tally.counts[known])
        anywhere = np.minimum(made.sum(axis=0), self.anywhere).sum()
        return float(anywhere + np.minimum(made, self.by_level).sum())


def need_at(stage: Stage, mdp: LatentMDP, settings: Settings, checks_sharing: bool = True) -> Need:
    if stage is CONFIDENCE:
        return _for_confidence(mdp, settings)
    epsilon, wanted = settings.epsilon, _to_find_states(mdp, settings.epsilon)
    sizes = np.bincount(mdp.eras)[mdp.eras, None, None]
    shares = sizes > max(1, _MAIN_ERA * len(sizes))
    if stage.refines:
        wanted = np.maximum(wanted, _for_accuracy(mdp, epsilon))
    else:
        # The best reward that is known gets all its visits at once.
        most = np.where(mdp.best_paid_level & ~shares, math.inf, stage.most_visits)
        wanted = np.minimum(wanted, most) * (stage.most_visits > 0)
    first = _TO_SEE_NOISY / epsilon if mdp.noisy and stage.most_visits else 1
    anywhere = np.maximum(first, (wanted * shares).max(axis=0)) * mdp.same_numbers
    by_level = wanted / sizes * ~shares
    if stage.refines and checks_sharing and sizes.max() > 1:
        by_level = np.maximum(by_level, _to_check_sharing(mdp))
    return short_of(mdp, anywhere, by_level)


def _for_confidence(mdp: LatentMDP, settings: Settings) -> Need:
    confidence = settings.confidence
    visits = visits_to_show(settings.epsilon, mdp.sightings, confidence) if confidence else 0
    # A world that has never paid may do so at just one level.
    pooled = mdp.n_eras == 1 and (mdp.saw_reward or bool(settings.stationary))
    return short_of(mdp, visits * pooled, visits * (not pooled))


def short_of(mdp: LatentMDP, anywhere: float | Doubles, by_level: float | Doubles) -> Need:
    short = (anywhere - mdp.pooled_visits, by_level - mdp.own.visits)
    return Need(*(np.ceil(np.maximum(each, 0)) for each in short))


def _to_find_states(mdp: LatentMDP, epsilon: float) -> Doubles:
    """For each level, the visits after which a pair would have shown a state that was missed."""
    counts, n_actions = np.array(mdp.own.n_states), mdp.own.n_actions
    # The more random the pairs seen so far, the longer another can hide an outcome.
    extra = _AGAINST_SURPRISE * mdp.randomness / epsilon
    if not mdp.noisy:
        cheap = min(_CHEAP_VISITS[0] / (mdp.own.width * n_actions), _CHEAP_VISITS[1]) / epsilon
        return np.full((len(mdp.eras), 1, 1), round(max(cheap, 1) + extra), np.float64)
    if mdp.same_numbers:
        sharing = np.bincount(mdp.eras)[mdp.eras] / len(mdp.eras)
        enough = np.maximum(_TO_SEE_NOISY * np.sqrt(sharing), _TO_SEE_AT_A_LEVEL[0])
    else:
        enough = np.maximum(_TO_SEE_AT_A_LEVEL[1], _ROWS_OF_A_LEVEL / (counts[:-1] * n_actions))
        enough *= np.where(counts[1:] < _DROP * counts[:-1], 3, 1)
    # In noise the same visits partly serve both ends, so less than their sum will do.
    return np.hypot(enough / epsilon, extra).round()[:, None, None]


def _for_accuracy(mdp: LatentMDP, epsilon: float) -> Doubles:
    """Enough to know each pair's outcomes to about ε, where a policy can get there often."""
    scale = max(abs(mdp.value), np.abs(mdp.rewards).max(), 1e-100)
    noise = np.minimum(mdp.reward_variances / scale**2, 1)
    # Where some rewards are random, a pair that has paid nothing yet may still pay.
    unlucky = np.sqrt(noise.max(axis=(1, 2), keepdims=True)) / epsilon
    levels, _, _, successors = mdp.shared.tally.fields
    reach = np.zeros((len(mdp.eras) + 1, mdp.own.width, 1))
    reach[0, : len(mdp.own.start), 0] = mdp.own.start
    np.maximum.at(reach[..., 0], (levels + 1, successors), mdp.shared.probabilities)
    full = (mdp.disagreement + noise) / epsilon**2
    full *= _POOLED_ACCURACY if mdp.n_eras == 1 < len(mdp.eras) else 1
    # An error costs the reach, and falls as the root of the visits, so rare states get little.
    return np.floor(np.maximum(reach[:-1] ** 1.5 * full, reach[:-1] * unlucky))


def _to_check_sharing(mdp: LatentMDP) -> Doubles:
    """Visits at particular levels, where a world would show that it is not the same at all."""
    own, tried, wanted = mdp.own, mdp.pooled_visits > 0, np.zeros(mdp.own.shape)
    if np.count_nonzero(tried) <= _CHEAP_PAIRS or not mdp.saw_reward:
        wanted += tried
    else:
        wanted += tried & mdp.rewards_vary
        # A goal often pays only at the end, and then for any action.
        states = np.flatnonzero(tried.any(axis=1) & ~own.visits[-1].any(axis=1))
        wanted[-1, states, states % own.n_actions] = 1
    # What pays well may pay differently at another level, which takes repeats to tell from noise.
    wanted[:, mdp.paying & (mdp.pooled_visits < 3 * _CERTAIN_VISITS)] = 2
    pairs = own.tally.fields[:3]
    outcomes = np.unique(Tally.keys_of(0, *own.tally.fields[1:]), return_inverse=True)[1]
    # Something new from a pair that is otherwise certain may be a door that opens only then.
    odd = (np.bincount(outcomes)[outcomes] == 1) & (2 * own.tally.counts >= own.visits[pairs])
    odd &= mdp.shared.visits[pairs] - own.visits[pairs] >= _CERTAIN_VISITS
    wanted[tuple(each[odd] for each in pairs)] = _CERTAIN_VISITS
    return wanted
