"""What is wrong with an exploration, in words."""

from pcid_fast._dynamics.sharing import find_eras
from pcid_fast._exploration.agenda import FINDING
from pcid_fast._exploration.knowledge import Knowledge
from pcid_fast._exploration.review import Reviewer
from pcid_fast._model.parts import Parts

_LEVELS_NAMED = 5


def faults(reviewer: Reviewer, known: Knowledge, parts: Parts) -> tuple[str, ...]:
    tuning, settings, schedule = reviewer.context.tuning, reviewer.settings, known.schedule
    horizon, found = known.store.horizon, []
    if schedule.ending == "crowded":
        found.append(
            f"At level {reviewer.crowded_level(known)}, there are more than max_states="
            f"{settings.most_states} states, so learning stopped. Raise max_states."
        )
    blurred = [
        each.level
        for each in parts.diagnostics
        if each.separation is not None and each.separation < tuning.blurred_separation
    ]
    if schedule.ending == "continuous":
        found.append(
            "The state seems to be continuous, so learning stopped. This does not look like a "
            "block MDP that the regressor can read."
        )
    elif blurred:
        found.append(f"At {_named(blurred)}, states that behave differently look too much alike.")
    if settings.stationary and find_eras(tuning, known.tally, known.steps(tuning), horizon).any():
        found.append(
            "stationary=True, but the same state and action lead elsewhere at different levels. "
            "Leave stationary unset, and each level gets its own table where it needs one."
        )
    where = f"at level {schedule.level + 1} of {horizon}"
    loss = "some policies may be less accurate than " + f"epsilon={settings.epsilon:g}"
    if schedule.reason in FINDING:
        loss = "states may be missing from there on"
    if schedule.ending == "budget":
        found.append(
            f"max_episodes={settings.budget(horizon)} ran out {where}, so {loss}. "
            "Raise max_episodes, or raise epsilon."
        )
    elif not schedule.ending:
        found.append(f"The exploration stopped unfinished {where}, so {loss}. Go on with it.")
    return tuple(found)


def _named(levels: list[int]) -> str:
    more = f" and {len(levels) - _LEVELS_NAMED} more" if len(levels) > _LEVELS_NAMED else ""
    return f"level{'s' * (len(levels) > 1)} {', '.join(map(str, levels[:_LEVELS_NAMED]))}{more}"
