"""Readable summaries."""

import re

from pcid_fast._experiments.trial import Record
from pcid_fast._model.model import Model
from pcid_fast._model.verdict import Verdict

_CUT_SHORT = "out_of_episodes", "out_of_time", "partial_cover"


def run_report(record: Record, verdict: Verdict | None) -> str:
    steps = record["steps"] or record["episodes"] * record["horizon"]
    rate = steps / max(record["seconds"], 1e-9)
    rows = {
        "Learning": f"{record['episodes']:,} episodes, {steps:,} steps, "
        f"{record['seconds']:.2f} s ({rate:,.0f} steps/s)",
    }
    if record["n_states"]:
        shared = "; one model serves all levels" * bool(record["stationary"])
        rows["States"] = _states(record["n_states"]) + shared
    optimum, measured = record["optimal_value"], verdict and verdict.value is not None
    # One value is enough, and the verdict gives its own with an interval.
    if not measured:
        rows["Value"] = f"{record['value']:.3f}"
    if optimum is not None and measured:
        rows["Optimal value"] = f"{optimum:.3f}"
    elif optimum is not None:
        share = f" ({record['value'] / optimum:.0%})" if optimum > 0 else ""
        rows["Value"] += f" of an optimal {optimum:.3f}{share}"
    if optimum is not None:
        solved = record["time_to_solve"]
        rows["Time to solve"] = "unsolved" if solved is None else f"{solved:,} episodes"
    if record["cover_epsilon"] is not None:
        rows["Cover epsilon"] = f"{record['cover_epsilon']:.3f}"
        rows["Decoding"] = f"{record['decoding_accuracy']:.1%} right at the worst level"
    title = "{algorithm} on {env}, horizon {horizon}, seed {seed}, {backend} backend"
    lines = [title.format(**record), *(f"  {name:<15}{text}" for name, text in rows.items())]
    lines += _cover(record, verdict)
    return "\n".join([*lines, *([str(verdict)] if verdict else [])])


def _states(counts: list[int]) -> str:
    low, high = min(counts[1:]), max(counts[1:])
    later = f"{low}" if low == high else f"{low} to {high}"
    return f"{counts[0]} at the start, then {later} at each level"


def _cover(record: Record, verdict: Verdict | None) -> list[str]:
    level = record["first_poor_level"]
    if level is not None and verdict and any(each.kind in _CUT_SHORT for each in verdict.problems):
        return [f"The cover is good only before level {level}, since exploring stopped early."]
    if level is not None and verdict and verdict.needs_history:
        return ["Where one observation misleads, this measure of the cover can understate it."]
    if level is not None:
        remedy = (
            "Lower --epsilon" if record["algorithm"] == "adaptive" else "Try --algorithm adaptive"
        )
        return [
            f"The cover is poor. It first goes wrong at level {level}, where no policy reaches "
            f"some true state as often as it could. {remedy} to do better."
        ]
    if record["cover_epsilon"] is not None:
        return ["The cover is good: every true state is reached almost as often as it can be."]
    return []


def model_report(model: Model) -> str:
    predicted = ""
    if model.verdict.value is None:
        predicted = f", predicted value {model.plan().predicted_value:.3f}"
    lines = [
        f"{model._parts.algorithm}: horizon {model.horizon}, {model.n_actions} actions, "
        f"{model.episodes:,} episodes{', one model for all levels' * model.stationary}{predicted}",
        f"{'level':>6}{'states':>8}{'episodes':>10}{'separation':>12}{'reach':>8}  decoder",
    ]
    for each in model.diagnostics:
        separation = "-" if each.separation is None else f"{each.separation:.1f}"
        lines.append(
            f"{each.level:>6}{each.n_states:>8}{each.episodes:>10,}{separation:>12}"
            f"{each.reach:>8.2f}  {'reused' if each.reused else 'new'}"
        )
    return "\n".join([*lines, str(model.verdict)])


def states_report(model: Model) -> str:
    """In the order of the observations, without the states in which nothing is left to do."""
    table = model.table()
    table = table[table.action.notna()]
    # Numbers in a text sort by their size.
    keys = table.observation.astype(str).map(
        lambda text: re.sub(r"\d+", lambda n: n[0].zfill(20), text)
    )
    table = table.loc[keys.sort_values(kind="stable").index]
    if model.stationary:
        table = table.drop(columns="level")
    else:
        table = table.sort_values("level", kind="stable")
    for name in {"observation", "history", "action"} & set(table):
        table[name] = [
            text if (text := str(each)).isprintable() else ascii(text) for each in table[name]
        ]
    return str(table.to_string(index=False, float_format="{:.3f}".format))
