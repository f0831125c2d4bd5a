"""How many more visits each state and action needs. Each function is one reason to want them."""

import math
from dataclasses import dataclass

import numpy as np

from pcid_fast._dynamics.latent import LatentMDP
from pcid_fast._model.dynamics import Tally
from pcid_fast._types import Doubles, Indices


@dataclass(frozen=True)
class Need:
    visits: Doubles
    """Those still wanted, for each era, state and action."""
    eras: Indices
    """The row of `visits` that a visit at each level counts toward."""

    def met_by(self, tally: Tally) -> float:
        levels, states, actions, _ = tally.fields
        made, known = np.zeros_like(self.visits), states < self.visits.shape[1]
        pairs = self.eras[levels[known]], states[known], actions[known]
        np.add.at(made, pairs, tally.counts[known])
        return float(np.minimum(made, self.visits).sum())


def at_any_level(mdp: LatentMDP, visits: float) -> Need:
    made = mdp.own.visits.sum(axis=0, keepdims=True)
    return Need(np.ceil(np.maximum(visits - made, 0)), np.zeros_like(mdp.eras))


def at_each_level(mdp: LatentMDP, visits: float) -> Need:
    return Need(np.ceil(np.maximum(visits - mdp.own.visits, 0)), np.arange(len(mdp.eras)))


def in_each_era(mdp: LatentMDP, visits: float | Doubles) -> Need:
    """`visits` is one number, or has one for each level, state and action."""
    short = np.ceil(np.maximum(visits - mdp.shared.visits, 0))
    if mdp.n_eras == len(mdp.eras):
        return Need(short, np.arange(len(short)))
    return Need(np.stack([short[mdp.eras == era].max(0) for era in range(mdp.n_eras)]), mdp.eras)


def against_surprise(mdp: LatentMDP, epsilon: float) -> float:
    """The more random the pairs seen so far, the longer another can hide an outcome."""
    tested = max(1, np.count_nonzero(mdp.shared.visits > 1))
    return float(mdp.tuning.surprise_visits * mdp.disagreement.sum() / tested / epsilon)


def to_check_sharing(mdp: LatentMDP) -> Need:
    """Visits at particular levels, where a world would show that it is not the same at all."""
    own, tuning = mdp.own, mdp.tuning
    tried = own.visits.sum(axis=0) > 0
    wanted = np.zeros(own.shape)
    if np.count_nonzero(tried) <= tuning.cheap_pairs or not mdp.saw_reward:
        wanted += tried
    else:
        wanted += tried & mdp.rewards_vary
        # A goal often pays only at the end, and then for any action.
        states = np.flatnonzero(tried.any(axis=1) & ~own.visits[-1].any(axis=1))
        wanted[-1, states, states % own.n_actions] = 1
    # What pays well may pay differently at another level, which takes repeats to tell from noise.
    wanted[:, mdp.paying & (own.visits.sum(axis=0) < tuning.paying_visits)] = 2
    levels, states, actions, _ = own.tally.fields
    outcomes = np.unique(Tally.keys_of(0, *own.tally.fields[1:]), return_inverse=True)[1]
    elsewhere = mdp.shared.visits[levels, states, actions] - own.visits[levels, states, actions]
    # Something new from a pair that is otherwise certain may be a door that opens only then.
    odd = (np.bincount(outcomes)[outcomes] == 1) & (elsewhere >= tuning.visits_to_be_certain)
    odd &= 2 * own.tally.counts >= own.visits[levels, states, actions]
    wanted[levels[odd], states[odd], actions[odd]] = tuning.visits_to_a_suspect
    return Need(np.maximum(wanted - own.visits, 0), np.arange(len(wanted)))


def for_accuracy(mdp: LatentMDP, epsilon: float, value: float) -> Need:
    """Enough to know each pair's outcomes to about ε, where a policy can get there often."""
    scale = max(abs(value), np.abs(mdp.rewards).max(), 1e-100)
    noise = np.minimum(mdp.reward_variances / scale**2, 1)
    # Where some rewards are random, a pair that has paid nothing yet may still pay.
    unlucky = np.sqrt(noise.max(axis=(1, 2), keepdims=True)) / epsilon
    levels, _, _, successors = mdp.shared.tally.fields
    reach = np.zeros((len(mdp.eras) + 1, mdp.own.width, 1))
    reach[0, : len(mdp.own.start), 0] = mdp.own.start
    np.maximum.at(reach[..., 0], (levels + 1, successors), mdp.shared.probabilities)
    full = (mdp.disagreement + noise) / epsilon**2
    if mdp.n_eras == 1 < len(mdp.eras):
        full *= mdp.tuning.stationary_accuracy
    weight = reach[:-1]
    wanted = np.maximum(weight**mdp.tuning.reach_exponent * full, weight * unlucky)
    return in_each_era(mdp, np.floor(wanted))


def to_tell_states_apart(mdp: LatentMDP, epsilon: float) -> float | Doubles:
    """The visits after which a pair's observations would have shown a state that was missed."""
    tuning, n_states = mdp.tuning, np.array(mdp.own.n_states)
    if mdp.same_numbers:
        if mdp.n_eras > 1 and not mdp.mostly_apart:
            return tuning.visits_in_an_era / epsilon
        pooled = tuning.pooled_visits / math.sqrt(mdp.n_eras)
        return max(pooled, tuning.least_pooled_visits) / epsilon
    pairs = n_states[:-1] * mdp.own.n_actions
    visits = np.maximum(tuning.own_level_visits, tuning.own_level_rows / pairs) / epsilon
    # A missed split is silent and fatal, and a drop in the number of states is its symptom.
    dropped = n_states[1:] < (1 - tuning.steady_share) * n_states[:-1]
    return np.where(dropped, tuning.visits_after_a_drop * visits, visits)[:, None, None]
