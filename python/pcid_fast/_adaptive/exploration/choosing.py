"""Chooses the explorer for the next batch, and holds the one rule for stopping."""

import math

from pcid_fast._adaptive.exploration.access_sequences import AccessSequences
from pcid_fast._adaptive.exploration.belief_plans import BeliefPlans
from pcid_fast._adaptive.exploration.counts import Counts
from pcid_fast._adaptive.exploration.posterior import PosteriorSampling
from pcid_fast._adaptive.exploration.protocol import Explorer, Request, Situation
from pcid_fast._adaptive.exploration.random_play import RandomPlay
from pcid_fast._adaptive.mdp import CountedMDP
from pcid_fast._checks import logger
from pcid_fast._statistics.context import Context

MIN_BATCH = 16
"""Episodes. Fewer react sooner to a new state, and take more planning and searching."""
_BATCH_SHARE = 0.1
"""Of the episodes so far, or of the floor: the most that a batch may overspend."""
_QUIET_BATCH = 0.25
"""Of the episodes since the last discovery: the least batch. Rounds then grow as a logarithm."""
_SPARE_BATCH = 0.5
"""The same up to the floor. With more, the tests for hidden states would come late."""
_MIN_EPISODES = 50.0
"""Over ε. However little seems to be needed, a state or a reward may be rare."""
_MIN_IF_NOISY = 120.0
"""The same where a new state must be seen several times to be noticed."""
_MIN_PER_PAIR = 6.0
"""The same for each state and action, under random moves. With fewer, a cover picks lucky ones."""
_MIN_IF_RANDOM = 250.0
"""The most that this asks for, and what hidden states always do."""
_RANDOM = 0.05
"""The chance that two tries of a pair differ. Wrong labels alone give less."""
_MIN_IF_EMPTY_HANDED = 300.0
"""The same while nothing has paid, there is only one state, or blind play does as well."""
_QUIET_GROWTH = 1.3
"""Of the episodes since the last discovery, before a stop."""
_PATIENCE = 2.2
"""The same before a need is given up. One false state would otherwise stall a fit for good."""
_CONFIDENT_PATIENCE = 25.0
"""The same where the user has asked for a bound."""
_PLAN_EVERY = 4
"""Rounds. The best plans then go first, since running them is what shows a false model."""


def next_request(context: Context, situation: Situation, turn: int, most: int) -> Request | None:
    """None means stop: every explorer is satisfied, and nothing new has turned up for a while."""
    least = min_episodes(situation)
    if (explorer := _explorer(context, situation, turn, least)) is None:
        return None
    fewest, usual = _batch_bounds(situation, least, explorer.satisfied)
    request = explorer.request(min(fewest, most), min(usual, most))
    name = type(explorer).__name__
    logger.debug("%d + %d episodes by %s", len(situation.actions), request.episodes, name)
    return request


def _explorer(context: Context, situation: Situation, turn: int, least: float) -> Explorer | None:
    episodes = len(situation.actions)
    planner: Explorer = PosteriorSampling(context, situation)
    covering: list[Explorer] = [Counts(context, situation, easy_first=turn % _PLAN_EVERY in (0, 1))]
    if situation.emissions is not None:
        planner = BeliefPlans(context, situation, situation.emissions, covering[0], least)
    if situation.graph:
        covering.insert(0, AccessSequences(context, situation.graph, situation))
    patience = _CONFIDENT_PATIENCE if situation.confidence else _PATIENCE
    given_up_at = patience * max(situation.discovered_at, _MIN_IF_NOISY / situation.epsilon)
    waiting = covering if episodes <= max(given_up_at, least) else []
    plans_first = turn % _PLAN_EVERY == 0 and situation.mdp.saw_reward
    order = [planner, *waiting] if plans_first else [*waiting, planner]
    if explorer := next((each for each in order if not each.satisfied), None):
        # A doubt about the plan may come from a missing state, so the plans never get every round.
        return covering[0] if explorer is planner and turn % 2 else explorer
    if episodes >= least:
        return None
    if _is_empty_handed(situation) and turn % 2:
        return RandomPlay(context, situation)
    return planner if plans_first else covering[0]


def _batch_bounds(situation: Situation, least: float, spare: bool) -> tuple[int, int]:
    """The fewest episodes, and the most for an explorer that could use more."""
    episodes = len(situation.actions)
    quiet, usual = episodes - situation.discovered_at, usual_batch(episodes)
    fewest = min(max(MIN_BATCH, int(_QUIET_BATCH * quiet)), usual)
    # The floor has to be spent anyway. But noisy or hidden states are still sought between batches.
    if situation.min_support == 1 and situation.emissions is None:
        size = max(_SPARE_BATCH * quiet, spare * _BATCH_SHARE * _MIN_EPISODES / situation.epsilon)
        fewest = max(fewest, math.ceil(min(size, least - episodes)))
    return fewest, max(fewest, usual)


def usual_batch(episodes: int) -> int:
    return max(MIN_BATCH, int(_BATCH_SHARE * episodes))


def min_episodes(situation: Situation) -> float:
    """By which the lack of any discovery means something, and any other part is content."""
    mdp, floor = situation.mdp, _MIN_IF_NOISY if situation.min_support > 1 else _MIN_EPISODES
    if _is_empty_handed(situation):
        floor = _MIN_IF_EMPTY_HANDED
    elif situation.emissions is not None:
        floor = _MIN_IF_RANDOM
    elif mdp.randomness > _RANDOM:
        floor = max(floor, min(_MIN_PER_PAIR * mdp.width * mdp.n_actions, _MIN_IF_RANDOM))
    quiet_at = _QUIET_GROWTH * situation.discovered_at
    return max(floor / situation.epsilon, quiet_at, situation.min_episodes)


def _is_empty_handed(situation: Situation) -> bool:
    mdp = situation.mdp
    return not mdp.saw_reward or mdp.width == 1 or situation.matched_by_blind_play


def lacks_visits(context: Context, situation: Situation) -> bool:
    """Whether states may still be missing, and not only accuracy."""
    return not Counts(context, situation).satisfied


def best_plan_request(context: Context, mdp: CountedMDP) -> Request:
    """For one episode."""
    return Request(1, mdp.pooled.plan_to_follow(context.kernels, mdp.rewards, True), mdp.pooled)
