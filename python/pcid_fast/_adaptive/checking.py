"""The verdict on an exploration: runs the checks on what it knows, and names what they find."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from pcid_fast._adaptive.agenda import Agenda
from pcid_fast._adaptive.assembly import assemble
from pcid_fast._adaptive.knowledge import Knowledge
from pcid_fast._adaptive.missed import level_with_missed_states
from pcid_fast._adaptive.needs import STAGES
from pcid_fast._adaptive.proposers.sharing import find_eras
from pcid_fast._adaptive.settings import Settings
from pcid_fast._model.model import Model
from pcid_fast._model.parts import Parts
from pcid_fast._model.verdict import Problem, Verdict
from pcid_fast._statistics.context import Context
from pcid_fast._types import Array
from pcid_fast._verdict import measurement, problems
from pcid_fast._verdict.memory import only_hints, what_the_past_predicts

_FIRST_REFINING = [stage.refines for stage in STAGES].index(True)
_OVERESTIMATE = 0.2
"""The share of the predicted value that may be lost. The best of noisy means is always high."""
_RARE_PRIZE = 0.005, 4
"""A prize in under this share or number of episodes, that the plan never wins, is unexplained."""
_COMMON_SHARE = 0.2
"""Of an even share of a level's visits. A rarer state may be the decoder's own mistake."""
_BLURRED = 3.3
"""A separation. States closer than this are confused more than 5% of the time."""
_MISLEADING = 0.005, 8000
"""The share of looks that history may overrule before it matters, and the visits that show it."""
HOPELESS = "crowded", "continuous"
"""Endings after which it is no news that states are missing, or that no reward was found."""
_MORE_DATA = {"done": "Lower epsilon", "logged": "Record more episodes"}


def judged_parts(context: Context, settings: Settings, known: Knowledge) -> Parts:
    parts = replace(assemble(context, settings, known), earned=_range_earned(known))
    verdict = _verdict(context, settings, known, parts)
    return replace(parts, verdict=replace(verdict, needs_history=_looks_mislead(context, known)))


def _range_earned(known: Knowledge) -> tuple[float, float] | None:
    """A log's episodes may be far from good, so they alone set no bound on a plan."""
    whole = known.episodes.returns[known.episodes.lengths == known.horizon]
    returns = np.append(whole, known.measured)
    return (float(returns.min()), float(returns.max())) if known.started and len(returns) else None


def _looks_mislead(context: Context, known: Knowledge) -> bool:
    if known.memory:
        return known.memory.machine.aliased
    episodes, books = known.episodes, known.emissions.books
    labels = known.labels[episodes.first_kept :]
    if not books or not len(own := np.flatnonzero((labels >= 0) & (episodes.looks >= 0))):
        return False
    if known.say and not known.traced:
        return True
    own = own[:: 1 + len(own) // _MISLEADING[1]]
    if known.traced:
        rows = episodes.looks.take(own).astype(np.int64)
        looks = books[0].gaussians.candidates(context.kernels, episodes.table, rows).states[:, 0]
    else:
        looks = np.hstack([book.states[..., 0] for book in books]).take(own)
    return bool(np.mean(looks != labels.take(own)) > _MISLEADING[0])


def _verdict(context: Context, settings: Settings, known: Knowledge, parts: Parts) -> Verdict:
    """An exploration that is only paused is told so, and spared the checks of one that ended."""
    agenda, ending = Agenda(context, settings, known), known.schedule.ending
    found = [problems.broken_contract(known.breach)] if known.breach else []
    if _log_looks_different(known):
        found.append(problems.mismatched_log())
    if (memory := known.memory) and memory.partial and ending not in ("crowded", "target"):
        found.append(problems.partial_cover(memory.kept, len(memory.machine)))
    found += [*_unfinished(settings, known), *_doubtful(context, settings, known)]
    if ending:
        found += _wrong(agenda, parts)
    if not known.started:
        return Verdict(tuple(found))
    confidence = settings.confidence or measurement.USUAL_CONFIDENCE
    visits = agenda.fewest_visits(agenda.least_chance())
    chance = measurement.smallest_chance(visits, agenda.mdp.sightings, confidence)
    if not len(known.measured):
        return Verdict(tuple(found), smallest_chance=chance)
    return Verdict(tuple(found), float(known.measured.mean()), _interval(known), chance)


def _log_looks_different(known: Knowledge) -> bool:
    """Whether most states of the log were never met since, and most of those met are new."""
    if not 0 < known.logged < len(known.episodes):
        return False
    # States that are numbered by level are compared by level.
    keys = known.labels + (not known.emissions.same_numbers) * (
        max(known.n_states) * np.arange(known.horizon + 1)
    )
    logged, live = (
        np.unique(keys[part][known.labels[part] >= 0])
        for part in (np.s_[: known.logged], np.s_[known.logged :])
    )
    return 2 * len(np.intersect1d(logged, live)) < min(len(logged), len(live))


def _log_is_too_small(agenda: Agenda) -> bool:
    """Whether it shows one noisy state, besides an end, in fewer episodes than would prove that."""
    known, (_, states, _, successors) = agenda.known, agenda.known.tally.fields
    lone = max(known.n_states) <= 2 and len(np.unique(states[states != successors])) <= 1
    return known.noisy and lone and known.logged < agenda.episodes_to_believe_nothing


def overestimates(known: Knowledge, predicted: float) -> bool:
    """Whether the measured value is far below the predicted one, and not by chance."""
    mean, (low, high) = known.measured.mean(), _interval(known)
    # Where there are only costs, what matters is the gain over exploring.
    gain = predicted - known.episodes.reward_origin * known.horizon
    scale = gain if gain > 0 else max(-gain, predicted - known.returns.mean())
    far = predicted - (mean + high) / 2 > _OVERESTIMATE * scale
    return bool(far and predicted - mean > high - low)


def falls_short(known: Knowledge, predicted: float) -> bool:
    """Whether it is below by more than chance, however little."""
    return predicted > _interval(known)[1] and not np.isclose(predicted, known.measured.mean())


def unclaimed_prizes(known: Knowledge) -> int:
    explored = known.episodes.returns
    rare = max(_RARE_PRIZE[0], _RARE_PRIZE[1] / len(explored))
    return measurement.unclaimed_prizes(explored, known.measured, rare)


def _interval(known: Knowledge) -> tuple[float, float]:
    returns = np.append(known.episodes.returns, known.measurements.returns)
    return measurement.mean_interval(known.measured, returns.min(), returns.max())


def with_closing_checks(context: Context, known: Knowledge) -> Knowledge:
    real = known.remembered
    steps = real.steps()
    common = steps[np.flatnonzero(_common_states(real)[steps.levels, steps.states])]
    predicted = what_the_past_predicts(context.kernels, common, real.labels)
    return known.scheduling(
        missed_level=level_with_missed_states(
            context, known, known.stakes if known.noisy else None
        ),
        past_predicts=predicted or "",
        checked=True,
    )


def _common_states(known: Knowledge) -> Array:
    """For each level, its states without the rare ones, which may be the decoder's own mistakes."""
    counts = known.state_counts
    evenly = counts.sum(axis=1, keepdims=True) / np.count_nonzero(counts, axis=1)[:, None].clip(1)
    return counts > _COMMON_SHARE * evenly


def _unfinished(settings: Settings, known: Knowledge) -> Iterator[Problem]:
    schedule, horizon = known.schedule, known.horizon
    level, finding = min(schedule.level + 1, horizon), schedule.stage < _FIRST_REFINING
    if schedule.ending == "crowded":
        yield problems.too_many_states(
            known.crowded_level(settings.most_states), settings.most_states
        )
    elif schedule.ending == "continuous":
        yield problems.continuous()
    elif schedule.ending == "budget":
        yield problems.out_of_episodes(settings.budget(horizon), level, horizon, finding)
    elif schedule.ending == "time" and settings.max_seconds:
        yield problems.out_of_time(settings.max_seconds, level, horizon, finding, schedule.checked)
    elif schedule.ending == "target" and settings.target_return is not None:
        yield problems.met_target(settings.target_return, known.started)
    elif not schedule.ending:
        yield problems.unfinished(level, horizon, finding)


def _doubtful(context: Context, settings: Settings, known: Knowledge) -> Iterator[Problem]:
    blurred, books = [], known.emissions.books
    for level, common in enumerate(_common_states(known) if books and not known.traced else ()):
        own = np.flatnonzero(common)
        gaps = books[level % len(books)].gaussians.separations[own][:, own]
        blurred += [level] * bool(np.triu(gaps < _BLURRED, 1).any())
    if blurred and known.schedule.ending != "continuous":
        yield problems.blurred(blurred)
    if (
        settings.stationary
        and find_eras(context.kernels, known.tally, known.steps, known.horizon, known.noisy).any()
    ):
        yield problems.not_stationary()


def _never_tried(parts: Parts) -> list[tuple[int | None, int, list[int]]]:
    gaps: dict[tuple[int | None, int], list[int]] = {}
    for level, untried in enumerate(parts.dynamics.visits == 0):
        for state in np.flatnonzero(untried[: parts.dynamics.n_states[level]].any(axis=1)).tolist():
            place = (
                (None, int(parts.shared.of_level[level][state])) if parts.shared else (level, state)
            )
            gaps[place] = np.flatnonzero(untried[state]).tolist()
    return [(*place, actions) for place, actions in gaps.items()]


def _wrong(agenda: Agenda, parts: Parts) -> Iterator[Problem]:
    settings, known = agenda.settings, agenda.known
    rewards, ending = known.episodes.rewards, known.schedule.ending
    more, predicted = _MORE_DATA.get(ending, "Let it run longer"), known.schedule.past_predicts
    if known.schedule.checked:
        yield from _wrong_states(agenda, more)
    if rewards.min() == rewards.max() and ending not in HOPELESS:
        remedy = f"Raise the horizon, {more.lower()}"
        yield problems.no_reward(known.logged + known.started, float(rewards.min()), remedy)
    elif len(known.measured) and (times := unclaimed_prizes(known)):
        yield problems.rare_reward(times, known.logged + known.started, more)
    if ending == "logged" and (gaps := _never_tried(parts)):
        yield problems.unlogged(gaps)
    # Where memory is imperfect, what only seems within reach stays untried at any epsilon.
    thorough = ending == "done" and not (predicted or agenda.allowance_used)
    if thorough and not agenda.fewest_visits(problems.UNTRIED_CHANCE):
        yield problems.untried(None, more)
    if len(known.measured):
        earned = float(known.measured.mean())
        if overestimates(known, value := Model(parts, settings.backend, 1).plan().predicted_value):
            yield problems.overestimate(earned, value, more)
        if settings.target_return is not None and not settings.is_met_by(earned):
            best = float(np.append(known.episodes.returns, known.measured).max())
            yield problems.missed_target(settings.target_return, earned, best)


def _wrong_states(agenda: Agenda, more: str) -> Iterator[Problem]:
    kernels, known, schedule = agenda.context.kernels, agenda.known, agenda.known.schedule
    if schedule.missed_level is not None:
        yield problems.too_few_states(schedule.missed_level, f'{more}, or try regressor="mlp"')
    elif schedule.ending == "logged" and _log_is_too_small(agenda):
        yield problems.small_log(known.logged)
    elif schedule.past_predicts:
        yield problems.not_markov(schedule.past_predicts, more)
    elif known.memory and only_hints(kernels, known.steps(), known.memory.machine.looks):
        yield problems.only_hints(more)
