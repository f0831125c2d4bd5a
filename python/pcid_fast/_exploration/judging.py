"""The verdict on an exploration: runs the checks on what it knows, and names what they find."""

import bisect
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from pcid_fast._dynamics.sharing import find_eras
from pcid_fast._exploration.agenda import FINDING, Agenda
from pcid_fast._exploration.assembly import assemble
from pcid_fast._exploration.codebooks import Codebooks
from pcid_fast._exploration.distractors import matters
from pcid_fast._exploration.knowledge import Knowledge
from pcid_fast._exploration.settings import Settings
from pcid_fast._model.parts import Parts
from pcid_fast._model.verdict import Problem, Verdict
from pcid_fast._states.visits import spread_evenly
from pcid_fast._tuning import Context
from pcid_fast._types import Array
from pcid_fast._verdict import measurement, neighbours, problems
from pcid_fast._verdict.memory import what_the_past_predicts
from pcid_fast._verdict.strides import actions_change_strides

_BLOCK_VALUES = 1 << 20


def judged_parts(context: Context, settings: Settings, known: Knowledge) -> Parts:
    parts = assemble(context, settings, known)
    return replace(parts, verdict=_verdict(context, settings, known, parts))


def _verdict(context: Context, settings: Settings, known: Knowledge, parts: Parts) -> Verdict:
    """An exploration that was cut short is told so, and spared the checks of a finished one."""
    agenda, ending = Agenda(context, settings, known), known.schedule.ending
    found = [problems.broken_contract(known.breach)] if known.breach else []
    if _log_looks_different(known):
        found.append(problems.mismatched_log())
    found += [*_unfinished(settings, known), *_doubtful(context, settings, known)]
    if ending in ("done", "logged"):
        found += _wrong(agenda, parts)
    if not known.episodes:
        return Verdict(tuple(found))
    confidence = settings.confidence or measurement.USUAL_CONFIDENCE
    visits = agenda.fewest_visits(agenda.least_chance)
    chance = measurement.smallest_chance(visits, agenda.sightings, confidence)
    if not len(known.measured):
        return Verdict(tuple(found), smallest_chance=chance)
    return Verdict(tuple(found), float(known.measured.mean()), _interval(known), chance)


def _log_looks_different(known: Knowledge) -> bool:
    """Whether most states of the log were never met since, and most of those met are new."""
    if not 0 < known.logged < known.store.episodes:
        return False
    # States that are numbered by level are compared by level.
    keys = known.labels + (not known.states.same_numbers) * (
        max(known.n_states) * np.arange(known.store.horizon + 1)
    )
    logged, live = (
        np.unique(keys[part][known.labels[part] >= 0])
        for part in (np.s_[: known.logged], np.s_[known.logged :])
    )
    return 2 * len(np.intersect1d(logged, live)) < min(len(logged), len(live))


def _log_is_too_small(agenda: Agenda) -> bool:
    """Whether it shows one noisy state, besides an end, in fewer episodes than would prove that."""
    known, (_, states, _, successors) = agenda.known, agenda.known.tally.fields
    if not isinstance(known.states, Codebooks):
        return False
    lone = max(known.n_states) <= 2 and len(np.unique(states[states != successors])) <= 1
    return (
        lone and known.logged < agenda.context.tuning.least_with_one_state / agenda.settings.epsilon
    )


def overestimates(context: Context, known: Knowledge, predicted: float) -> bool:
    """Whether the measured value is far below the predicted one, and not by chance."""
    mean, (low, high) = known.measured.mean(), _interval(known)
    # Where there are only costs, what matters is the gain over exploring.
    gain = predicted - known.store.reward_origin * known.store.horizon
    scale = gain if gain > 0 else max(-gain, predicted - known.returns.mean())
    far = predicted - (mean + high) / 2 > context.tuning.overestimate * scale
    return bool(far and predicted - mean > high - low)


def unclaimed_prizes(context: Context, known: Knowledge) -> int:
    explored, tuning = known.store.returns, context.tuning
    rare = max(tuning.rare_reward_share, (tuning.few_prizes + 1) / len(explored))
    return measurement.unclaimed_prizes(explored, known.measured, rare)


def _interval(known: Knowledge) -> tuple[float, float]:
    returns = np.append(known.store.returns, known.measurements.returns)
    return measurement.mean_interval(known.measured, returns.min(), returns.max())


def needs_memory_for(context: Context, known: Knowledge) -> str | None:
    steps = known.steps(context.tuning)
    common = _common_states(context, known)[steps.levels, steps.states]
    return what_the_past_predicts(context, steps[common], known.labels, known.store.rewards)


def level_with_missed_states(context: Context, known: Knowledge) -> int | None:
    if not isinstance(known.states, Codebooks):
        return None
    tuning, store, levels, by_level = context.tuning, known.store, known.store.levels, {}
    sure = known.labels.ravel()[store.places] >= 0
    for level in np.unique(np.linspace(0, store.horizon, tuning.checked_levels).round()).astype(
        int
    ):
        kept = np.flatnonzero((levels == level) & sure)
        if len(kept):
            keys = store.kinds(context, known.labels, store.places[kept], False)
            kept = kept[spread_evenly(context, keys, levels[kept], tuning.checked_rows)]
            visits, states = (
                store.visits(context, known.labels, kept),
                known.labels.ravel()[store.places[kept]],
            )
            cells = [visits.past(context.kernels, True), visits.future(context.kernels, True)]
            by_level[int(level)] = neighbours.agreements(
                context, store.table[visits.rows], states, cells
            )
    level = neighbours.first_missed_level(tuning, by_level)
    if level is None:
        level = _level_with_odd_strides(context, known)
    return 0 if level is None and _repeated_looks_matter(context, known) else level


def _repeated_looks_matter(context: Context, known: Knowledge) -> bool:
    """Whether equal observations share a future that others of their decoded state do not."""
    store, slack = known.store, context.tuning.negligible_dependence
    weights = context.rng.standard_normal(store.table.shape[1])
    parts = np.array_split(store.table, 1 + store.table.size // _BLOCK_VALUES)
    digests = np.concatenate([np.einsum("ij,j->i", part, weights) for part in parts])
    _, numbers, counts = np.unique(digests[store.rows], return_inverse=True, return_counts=True)
    if counts.max() == 1:
        return False
    looks = np.full(known.labels.shape, -1, np.int32)
    looks.ravel()[store.places] = np.where(counts[numbers] > 1, numbers, -1)
    return matters(context, known, looks, slack, slack)


def _level_with_odd_strides(context: Context, known: Knowledge) -> int | None:
    """The level by which the steps whose observations are kept show it."""
    store, steps = known.store, known.steps(context.tuning)
    places = steps.episodes * (store.horizon + 1) + steps.levels
    kept = np.minimum(np.searchsorted(store.places, places), len(store.places) - 2)
    whole = np.flatnonzero((store.places[kept] == places) & (store.places[kept + 1] == places + 1))
    if not len(whole):
        return None
    parts = np.array_split(kept[whole], 1 + len(whole) * store.table.shape[1] // _BLOCK_VALUES)
    moves = (
        store.table[store.rows[at + 1]].astype(np.float32) - store.table[store.rows[at]]
        for at in parts
    )
    lengths = np.concatenate([np.linalg.norm(each, axis=1) for each in moves])
    steps = steps[whole]

    def shows_by(level: int) -> bool:
        early = steps.levels <= level
        return bool(early.any()) and actions_change_strides(context, steps[early], lengths[early])

    if not shows_by(store.horizon):
        return None
    return 1 + bisect.bisect_left(range(store.horizon - 1), True, key=shows_by)


def _common_states(context: Context, known: Knowledge) -> Array:
    """For each level, its states without the rare ones, which may be the decoder's own mistakes."""
    counts = known.state_counts
    evenly = counts.sum(axis=1, keepdims=True) / np.count_nonzero(counts, axis=1)[:, None].clip(1)
    return counts > context.tuning.common_share * evenly


def _unfinished(settings: Settings, known: Knowledge) -> Iterator[Problem]:
    schedule, horizon = known.schedule, known.store.horizon
    level, finding = min(schedule.level + 1, horizon), schedule.reason in FINDING
    if schedule.ending == "crowded":
        yield problems.too_many_states(
            known.crowded_level(settings.most_states), settings.most_states
        )
    elif schedule.ending == "continuous":
        yield problems.continuous()
    elif schedule.ending == "budget":
        yield problems.out_of_episodes(settings.budget(horizon), level, horizon, finding)
    elif not schedule.ending:
        yield problems.unfinished(level, horizon, finding)


def _doubtful(context: Context, settings: Settings, known: Knowledge) -> Iterator[Problem]:
    tuning = context.tuning
    blurred = []
    for level, common in enumerate(_common_states(context, known)):
        if isinstance(known.states, Codebooks):
            own = np.flatnonzero(common)
            gaps = known.states.at(level).separations[own][:, own]
            blurred += [level] * bool(np.triu(gaps < tuning.blurred_separation, 1).any())
    if blurred and known.schedule.ending != "continuous":
        yield problems.blurred(blurred)
    if (
        settings.stationary
        and find_eras(context, known.tally, known.steps(tuning), known.store.horizon).any()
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
    context, known, dynamics = agenda.context, agenda.known, parts.dynamics
    tuning, rewards, logged = context.tuning, known.store.rewards, known.schedule.ending == "logged"
    more = "Record more episodes" if logged else "Lower epsilon"
    predicted = None
    if known.schedule.missed_level is not None:
        yield problems.too_few_states(
            known.schedule.missed_level, f'{more}, or try regressor="mlp"'
        )
    elif logged and _log_is_too_small(agenda):
        yield problems.small_log(known.logged)
    elif predicted := needs_memory_for(context, known):
        yield problems.not_markov(predicted)
    if rewards.min() == rewards.max():
        remedy = f"Raise the horizon, {more.lower()}"
        yield problems.no_reward(known.logged + known.episodes, float(rewards.min()), remedy)
    elif len(known.measured) and (times := unclaimed_prizes(context, known)):
        yield problems.rare_reward(times, known.logged + known.episodes)
    if logged:
        if gaps := _never_tried(parts):
            yield problems.unlogged(gaps)
    elif not predicted and not agenda.fewest_visits(tuning.untried_chance):
        # Where memory is needed, what only seems within reach stays untried at any epsilon.
        yield problems.untried(None, "Lower epsilon")
    value = dynamics.reach(
        dynamics.plan_to_follow(context.kernels, dynamics.mean_rewards(), False)
    )[0]
    if len(known.measured) and overestimates(context, known, value):
        yield problems.overestimate(float(known.measured.mean()), value)
