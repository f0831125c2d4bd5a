"""Each kind of problem in words: its cause, its place and the way out."""

from pcid_fast._model.verdict import Problem

_PLACES_NAMED = 5
UNTRIED_CHANCE = 0.3
"""An untried pair is a problem if an episode could get there with this chance."""
BLURRED = 3.3
"""A separation. States closer than this are confused more than 5% of the time."""
ADAPTIVE_REMEDY = "Use AdaptivePCID (--algorithm adaptive)"
BREACHES = {
    "unrepeatable": (
        "The same seed and actions gave different episodes, so the environment's copies may not "
        "be one problem. Draw all noise from the seed of reset, give every copy the same layout, "
        "and drop wrappers that keep statistics, such as NormalizeObservation and NormalizeReward."
    ),
    "shared_noise": (
        "Every episode in a batch has the same noise, or the seed redraws the whole environment. "
        "Draw noise for each episode, and fix the layout in the constructor."
    ),
    "ignored_seed": (
        "reset ignores its seed, so every batch repeats the same noise. Draw the noise from it."
    ),
}


def broken_contract(breach: str) -> Problem:
    return Problem("broken_contract", None, BREACHES[breach])


def out_of_episodes(budget: int, level: int, horizon: int, finding: bool) -> Problem:
    message = (
        f"max_episodes={budget} ran out {_with_loss(level, horizon, finding)}. "
        "Raise max_episodes, or raise epsilon."
    )
    return Problem("out_of_episodes", level, message)


def out_of_time(seconds: float, level: int, horizon: int, finding: bool, checked: bool) -> Problem:
    unchecked = "" if checked else " No time was left to test for missed states or memory."
    message = (
        f"max_seconds={seconds:g} ran out {_with_loss(level, horizon, finding)}.{unchecked} "
        "Raise max_seconds."
    )
    return Problem("out_of_time", level, message)


def met_target(target: float, episodes: int) -> Problem:
    message = (
        f"The plan met target_return={target:g} after {episodes:,} episodes, so exploring stopped "
        "and the cover is partial. For other goals or a better plan, go on without the target."
    )
    return Problem("partial_cover", None, message)


def missed_target(target: float, earned: float, best: float) -> Problem:
    message = (
        f"target_return={target:g} was not met beyond chance: the plan earned {earned:.3g}, and "
        f"the best single episode {best:.3g}. Check that the horizon allows that much, or lower "
        "the target."
    )
    return Problem("missed_target", None, message)


def unfinished(level: int, horizon: int, finding: bool) -> Problem:
    message = (
        f"The exploration stopped unfinished {_with_loss(level, horizon, finding)}. "
        "Go on with it, or fit again."
    )
    return Problem("unfinished", level, message)


def _with_loss(level: int, horizon: int, finding: bool) -> str:
    loss = "states may be missing from there on" if finding else "some policies may be inaccurate"
    return f"at level {level} of {horizon}, so {loss}"


def too_many_states(level: int | None, limit: int) -> Problem:
    message = (
        f"{'In all' if level is None else f'At level {level}'}, there are more than "
        f"max_states={limit} states, so learning stopped. Raise max_states. A deterministic world "
        "goes on if it is given max_episodes or max_seconds."
    )
    return Problem("too_many_states", level, message)


def partial_cover(kept: int, found: int) -> Problem:
    message = (
        f"The cover is partial: of {found:,} states, the model keeps the {kept:,} that matter "
        "most: those on the best episode, the nearest of each observation, and the most visited."
    )
    return Problem("partial_cover", None, message)


def continuous() -> Problem:
    message = (
        "The states found run into one another, as slices of a continuous state do, so learning "
        "stopped. This does not look like a block MDP. Put the observations into bins first."
    )
    return Problem("continuous", None, message)


def blurred(levels: list[int], remedy: str) -> Problem:
    more = f" and {len(levels) - _PLACES_NAMED} more" if len(levels) > _PLACES_NAMED else ""
    named = f"level{'s' * (len(levels) > 1)} {', '.join(map(str, levels[:_PLACES_NAMED]))}{more}"
    message = f"At {named}, states that behave differently look too much alike. {remedy}."
    return Problem("blurred", levels[0], message)


def not_stationary() -> Problem:
    message = (
        "stationary=True, but the same state and action lead elsewhere at different levels. "
        "Leave stationary unset, and each level gets its own table where it needs one."
    )
    return Problem("not_stationary", None, message)


def too_few_states(level: int, remedy: str) -> Problem:
    message = (
        f"At level {level}, observations that are decoded as one state still differ by the "
        f"actions before them or by what follows, so too few states were found. {remedy}."
    )
    return Problem("too_few_states", level, message)


def small_log(episodes: int) -> Problem:
    message = (
        f"The observations of the log's {episodes:,} episodes vary, but all seem to be of one "
        "state, so it may be too small to show the states. Record more episodes, or let "
        "start(env, trajectories=log) explore on."
    )
    return Problem("too_few_states", None, message)


def mismatched_log() -> Problem:
    message = (
        "The log and the environment have few states in common, so they show the same state "
        "differently, and the log was of little use. Record it with the same wrappers, and "
        "without loss: Minari stores pictures as JPEG unless jpeg_encoding=False."
    )
    return Problem("mismatched_log", None, message)


def not_markov(predicted: str, remedy: str) -> Problem:
    message = (
        f"The episode so far predicts {predicted} better than the model's state does, so a better "
        f"plan may exist. {remedy}, or add what the task hides to its observations."
    )
    return Problem("not_markov", None, message)


def unsettled(remedy: str) -> Problem:
    message = (
        "The model's hidden states proved wrong until the last time that the episodes could be "
        f"doubled, so a better plan may exist. {remedy}, or add what the task hides to its "
        "observations."
    )
    return Problem("not_markov", None, message)


def no_better_than_chance(episodes: int, remedy: str) -> Problem:
    message = (
        f"After {episodes:,} episodes the plan earns no more than random actions do. Either the "
        f"actions do not matter, or what they depend on was not found. {remedy}."
    )
    return Problem("no_better_than_chance", None, message)


def no_reward(episodes: int, amount: float, remedy: str) -> Problem:
    seen = f"Every step paid {amount:g}" if amount else "No reward was seen"
    message = (
        f"{seen} in {episodes:,} episode{'s' * (episodes > 1)}, so plan() has nothing to aim for. "
        f"{remedy}, or give plan a reward function."
    )
    return Problem("no_reward", None, message)


def rare_reward(times: int, episodes: int, remedy: str) -> Problem:
    message = (
        f"Only {times:,} of {episodes:,} episodes earned a large reward, and the plan never did. "
        f"The way to it is not known. {remedy}."
    )
    return Problem("rare_reward", None, message)


def untried(level: int | None, remedy: str) -> Problem:
    where = "" if level is None else f" at level {level}"
    message = f"Some actions were never tried{where} in states that are within reach. {remedy}."
    return Problem("untried", level, message)


def unlogged(gaps: list[tuple[int | None, int, list[int]]]) -> Problem:
    """Each gap is a level, or None for all of them, with a state and its untried actions."""
    named = [
        f"action{'s' * (len(actions) > 1)} {', '.join(map(str, actions))} in "
        + (f"shared state {state}" if level is None else f"state {state} at level {level}")
        for level, state, actions in gaps[:_PLACES_NAMED]
    ]
    more = len(gaps) - len(named)
    rest = f"; and some in {more:,} more states, whose rows of model.transitions are zero" * (
        more > 0
    )
    message = (
        f"The log never tried {'; '.join(named)}{rest}. Plans avoid those. Record more, or let "
        "start(env, trajectories=log) try them."
    )
    return Problem("untried", gaps[0][0], message)


def overestimate(measured: float, predicted: float, remedy: str) -> Problem:
    message = (
        f"The plan earned {measured:.3g} on fresh episodes, far below the {predicted:.3g} that the "
        "model predicts. Trust the first figure: its states or rewards rest on too little data. "
        f"{remedy}."
    )
    return Problem("overestimate", None, message)
