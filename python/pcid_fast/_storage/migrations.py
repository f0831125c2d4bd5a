"""Brings the manifest and the arrays of an older file up to the present version, in place.

It works on stored names alone. `tests/samples` has files of every version.
"""

from typing import Any

import numpy as np

from pcid_fast._features import Featurizer
from pcid_fast._storage.npz import require
from pcid_fast._types import Array

MODEL_VERSION = 4
CHECKPOINT_VERSION = 3

Entry = dict[str, Any]

_USERS_OF_FLAGS = {
    "--noise": ("lock-gaussian", "random-block-mdp", "visual-maze", "room", "t-maze"),
    "--switch-prob": ("lock-bernoulli", "lock-gaussian", "lock-digits"),
}
"""A checkpoint of version 2 names these flags for other environments too."""


def upgrade_model(version: int, manifest: Entry) -> None:
    """A field that an older version lacks takes its default, unless it is set here."""
    if version < 2:
        problems = [
            {"kind": "unclassified", "level": None, "message": text}
            for text in manifest["warnings"]
        ]
        manifest["verdict"] = {"problems": problems}
    if version < 3:
        manifest["prefers_sooner"] = False
    if version < 4:
        # An automaton may be of a random world, where it was planned on with caution.
        manifest["pessimistic"] = manifest["decoders"][0]["kind"] == "Recalling"


def upgrade_checkpoint(
    version: int, manifest: Entry, arrays: dict[str, Array], filler: Array | None
) -> None:
    """`filler` is what the environment shows after an episode's end, if it has such a thing."""
    if version < 2:
        _checkpoint_to_2(manifest, arrays)
    if version < 3:
        _checkpoint_to_3(manifest, arrays, filler)


def _checkpoint_to_2(manifest: Entry, arrays: dict[str, Array]) -> None:
    """Version 1 has whole episodes only, and counts their padding as steps."""
    history = _unwrapped(manifest["knowledge"])
    stored, horizon = arrays[history["store"]["actions"]].shape
    aside = len(arrays[history["measurements"]["returns"]])
    arrays["lengths"], history["store"]["lengths"] = np.full(stored, horizon, np.int16), "lengths"
    history["steps_taken"] = (stored - history["logged"] + aside) * horizon
    manifest |= {"flags": [], "history": history}


def _unwrapped(entry: Any) -> Any:
    if not isinstance(entry, dict):
        return entry
    return entry.get("array") or {key: _unwrapped(each) for key, each in entry.items()}


def _checkpoint_to_3(manifest: Entry, arrays: dict[str, Array], filler: Array | None) -> None:
    """Version 2 has no flags for endings, and lists its observations by their places."""
    history = manifest["history"]
    store, featurizer = history["store"], history["featurizer"]
    lengths, table = arrays[store["lengths"]], arrays[store["table"]]
    rows = _rows_by_episode(
        arrays[store["actions"]].shape, arrays[store["places"]], arrays[store["rows"]]
    )
    first, durations = len(lengths) - len(rows), lengths.copy()

    pooling, originals = history.get("lens"), history.get("originals")
    is_filler = _equal_to(filler, featurizer, arrays[originals] if pooling else table, arrays)
    marks = is_filler if pooling else np.append(is_filler, False)[rows]
    ended = np.zeros(len(lengths), bool)
    ended[len(ended) - len(marks) :] = marks.any(axis=1)
    durations[ended] = (marks.argmax(axis=1)[marks.any(axis=1)] - 1).clip(0)

    all_kept = np.count_nonzero(rows >= 0) == len(lengths) + lengths.sum(dtype=np.int64)
    distinct = bool(
        all_kept and not pooling and len({row.tobytes() for row in table}) == len(table)
    )
    arrays |= {
        "durations": durations,
        "terminated": ended,
        "truncated": np.zeros_like(ended),
        "kept_rows": rows,
        "ended_rows": _only_at_ends(rows, ended, durations, len(table)) if distinct else ended[:0],
    }
    flags = {name: name for name in ("durations", "terminated", "truncated")}
    history["kind"] = "History"
    history["episodes"] = store | flags | {"kind": "Episodes", "n_actions": history["n_actions"]}
    manifest["observations"] = {
        "kind": "Observations",
        "table": store["table"],
        "rows": "kept_rows",
        "first": first,
        "featurizer": featurizer and featurizer | {"encoder": None, "sample": None},
        "distinct": distinct,
        "ended": "ended_rows",
        **({"pooling": pooling, "originals": originals} if pooling else {}),
    }
    manifest["flags"] = [each for each in manifest["flags"] if _applies(each, manifest["flags"])]
    manifest["cache"] = {"layout": 1}


def _rows_by_episode(shape: tuple[int, ...], places: Array, rows: Array) -> Array:
    """From the first episode that has any observation left."""
    episodes, levels = shape[0], shape[1] + 1
    require(((places >= 0) & (places < episodes * levels)).all(), "an index is out of range")
    first = int(places.min(initial=episodes * levels)) // levels
    by_episode = np.full((episodes - first, levels), -1, np.int32)
    by_episode.ravel()[places - first * levels] = rows
    return by_episode


def _only_at_ends(rows: Array, ended: Array, durations: Array, size: int) -> Array:
    """Marks the table's rows that were seen at an end, and never acted on before one."""
    over = ended[:, None] & (np.arange(rows.shape[1]) >= durations[:, None])
    return np.isin(np.arange(size), np.setdiff1d(rows[over], rows[:, :-1][~over[:, :-1]]))


def _equal_to(
    filler: Array | None, featurizer: Entry | None, features: Array, arrays: dict[str, Array]
) -> Array:
    """Marks the features that are the filler's. An encoder leaves no way to tell."""
    if (
        filler is None
        or not featurizer
        or featurizer["encoder"]
        or filler.size != features.shape[-1]
    ):
        return np.zeros(features.shape[:-1], bool)
    origin = featurizer["origin"] and arrays[featurizer["origin"]]
    plain = Featurizer(filler.shape, featurizer["dtype"], origin, featurizer["spares_small"])
    return np.asarray((features == plain(filler[None], None)[0]).all(axis=-1))


def _applies(flag: str, flags: list[str]) -> bool:
    users = _USERS_OF_FLAGS.get(flag.split()[0])
    return users is None or any(f"--env {each}" in flags for each in users)
