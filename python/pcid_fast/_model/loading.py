"""Reads a model file, and checks that its parts fit together before any of them is used."""

import json
import math
import pickle
from dataclasses import replace
from typing import Any

import numpy as np

from pcid_fast import _checks, _kernels
from pcid_fast._encoder import Encoder, require_encoder
from pcid_fast._features import Featurizer
from pcid_fast._files import PathLike
from pcid_fast._model import npz, typed
from pcid_fast._model.decoders import Decoder, Discriminant, NearestCentre, Recalling
from pcid_fast._model.diagnostics import LevelDiagnostics
from pcid_fast._model.dynamics import Dynamics, Tally
from pcid_fast._model.embeddings import (
    Coarse,
    Embedding,
    Folds,
    Foreign,
    Joined,
    Linear,
    Network,
    Squashed,
    Tamed,
)
from pcid_fast._model.lookup import Looks, Lookup
from pcid_fast._model.machine import START, Machine
from pcid_fast._model.model import Model
from pcid_fast._model.npz import require
from pcid_fast._model.parts import BestEpisodes, Examples, Parts, SharedStates
from pcid_fast._model.saving import FORMAT_VERSION
from pcid_fast._model.verdict import Problem, Verdict
from pcid_fast._types import Array, Indices

Entry = dict[str, Any]


def load(
    path: PathLike,
    *,
    allow_pickle: bool = False,
    backend: str | None = None,
    encoder: Encoder | None = None,
) -> Model:
    """Opens a file written by `Model.save`. A damaged or foreign file raises ValueError.

    Args:
        allow_pickle: Needed for a model that holds a user's own regressor. Unpickling can run any
            code, so allow it only for a file that you trust.
        backend: By default, the one that the model was fitted with.
        encoder: The one that the model was fitted with, if any. A file does not hold it.
    """
    require_encoder(encoder)
    if backend is not None:
        _checks.choice("backend", backend, _kernels.BACKENDS)
    with npz.opened(path, "model") as arrays:
        reader = _Reader(arrays, allow_pickle)
        saved_backend = _checks.choice("backend", reader.manifest["backend"], _kernels.BACKENDS)
        parts = reader.parts()
    parts = replace(parts, featurizer=npz.with_encoder(parts.featurizer, encoder, path))
    return Model(parts, backend or saved_backend, None)


class _Reader:
    def __init__(self, arrays: dict[str, Array], allow_pickle: bool) -> None:
        self._arrays, self._allow_pickle = arrays, allow_pickle
        self._shared: dict[str, Any] = {}
        if "checkpoint_version" in arrays:
            raise npz.RefusalError("is a checkpoint, not a model. Open it with pcid_fast.resume.")
        npz.require_finite(arrays)
        self._version = npz.require_version(arrays["format_version"], FORMAT_VERSION)
        self.manifest = json.loads(self._array("manifest", "B", None).tobytes())

    def parts(self) -> Parts:
        manifest = self.manifest
        if self._version == 1:
            manifest["observations"] |= {"spares_small": False, "encoder": None}
        featurizer = read_featurizer(manifest["observations"], self._arrays, self._version > 2)
        _checks.integer("horizon", len(manifest["decoders"]) - 1, 1, _checks.MAX_HORIZON)
        decoders = tuple(self._decoder(entry, featurizer.width) for entry in manifest["decoders"])
        n_states = [decoder.n_states for decoder in decoders]
        _checks.integer("The number of states", max(n_states), 1, _checks.MAX_STATES)
        examples = zip(manifest["examples"], n_states, strict=True)
        diagnostics = enumerate(zip(manifest["diagnostics"], n_states, strict=True))
        verdict = (
            _verdict(manifest["verdict"]) if self._version > 1 else _verdict_of_version_1(manifest)
        )
        texts = [manifest["algorithm"], *(t for p in verdict.problems for t in (p.kind, p.message))]
        require(all(isinstance(text, str) and text.isprintable() for text in texts), "bad text")
        dynamics = self._dynamics(n_states)
        shared = manifest["shared"] if self._version > 1 else None
        return Parts(
            manifest["algorithm"],
            featurizer,
            decoders,
            dynamics,
            tuple(self._examples(entry, featurizer.width, count) for entry, count in examples),
            tuple(_diagnostics(entry, level, count) for level, (entry, count) in diagnostics),
            self._array("returns", "d", None),
            _checks.integer("steps", manifest["steps"], 0),
            verdict,
            self._shared_states(shared, featurizer.width, dynamics) if shared else None,
            self._version > 2 and manifest["prefers_sooner"] is True,
            self._best_episodes(best, dynamics)
            if (best := manifest.get("best_episodes"))
            else None,
            _range(manifest.get("earned")),
        )

    def _array(self, name: str, types: str, *shape: int | None) -> Array:
        """An array with one of the given type characters. None in `shape` allows any length."""
        array = self._arrays[name]
        fits = array.ndim == len(shape) and all(
            wanted in (None, length) for wanted, length in zip(shape, array.shape, strict=True)
        )
        right_type = any(array.dtype == np.dtype(char) for char in types)
        require(fits and right_type, f"{name} cannot be {array.dtype} of shape {array.shape}")
        return array

    def _indices(self, name: str, length: int | None, bound: int) -> Indices:
        array = self._array(name, "q", length)
        require(((array >= 0) & (array < bound)).all(), f"{name} is out of range")
        return array

    def _states(self, name: str, length: int) -> Indices:
        states = self._indices(name, length, length)
        require(length and np.bincount(states).all(), f"{name} leaves out a state")
        return states

    def _linear(self, entry: Entry, width: int) -> Linear:
        weights = self._array(entry["weights"], "f", width, None)
        require(weights.size, "a linear map is empty")
        return Linear(weights, self._array(entry["bias"], "f", weights.shape[1]))

    def _embedding(self, entry: Entry, width: int) -> tuple[Embedding, int]:
        """Also returns the number of outputs."""
        kinds = "Linear", "Network", "Foreign", "Joined", "Folds", "Squashed", "Tamed", "Coarse"
        kind = _checks.choice("kind", entry["kind"], kinds)
        if kind in ("Squashed", "Tamed"):
            make, name = (Tamed, "limits") if kind == "Tamed" else (Squashed, "scales")
            return make(
                *(self._array(entry[each], "f", width) for each in ("centres", name))
            ), width
        if kind == "Coarse":
            coarse = read_coarse(entry, width)
            if not entry["then"]:
                return coarse, coarse.width
            then, outputs = self._embedding(entry["then"], coarse.width)
            return replace(coarse, then=then), outputs
        if kind == "Folds":
            coordinates = self._linear(entry["coordinates"], width)
            count = len(coordinates.bias)
            return Folds(coordinates), 2 * count - 1 + min(count, 2)
        if kind == "Joined":
            extra, outputs = self._embedding(entry["extra"], width)
            return Joined(extra), width + outputs
        if kind == "Linear":
            only = self._linear(entry, width)
            return only, len(only.bias)
        if kind == "Network":
            hidden = self._linear(entry["hidden"], width)
            output = self._linear(entry["output"], len(hidden.bias))
            return Network(hidden, output, entry["logistic"] is True), len(output.bias)
        if not self._allow_pickle:
            raise npz.RefusalError(
                "holds a pickled regressor, and unpickling can run any code. If you trust the "
                "file, pass allow_pickle=True, or --allow-pickle on the command line."
            )
        name, outputs = entry["pickle"], _checks.integer("outputs", entry["outputs"], 1)
        if name not in self._shared:
            self._shared[name] = pickle.loads(self._array(name, "B", None).tobytes())
        return Foreign(self._shared[name], outputs), outputs

    def _best_episodes(self, entry: Entry, dynamics: Dynamics) -> BestEpisodes:
        states = self._array(entry["states"], "q", None, dynamics.shape[0])
        actions = self._array(entry["actions"], "q", *states.shape)
        within = (states < dynamics.n_states[:-1]) & (actions < dynamics.n_actions)
        require((within & (states >= 0) & (actions >= 0)).all(), "an episode is out of range")
        return BestEpisodes(states, actions, _checks.number("value", entry["value"], -math.inf))

    def _recalling(self, entry: Entry, width: int) -> Recalling:
        key = json.dumps([entry["sight"], entry["machine"]])
        if key not in self._shared:
            sight = self._sight(entry["sight"], width)
            self._shared[key] = sight, self._machine(entry["machine"], sight.n_states)
        sight, machine = self._shared[key]
        states = self._array(entry["states"], "q", len(machine))
        own = np.sort(states[states != -1])
        require(np.array_equal(own, np.arange(max(len(own), 1))), "a state is left out")
        guesses = self._indices(entry["guesses"], sight.n_states, len(own))
        return Recalling(sight, machine, states, guesses)

    def _machine(self, entry: Entry, n_looks: int) -> Machine:
        looks = self._indices(entry["looks"], None, n_looks)
        targets = self._indices(entry["targets"], None, len(looks))
        sources = self._array(entry["sources"], "q", len(targets))
        within = (sources >= START) & (sources < len(looks))
        require(len(sources) and within.all(), "a step is out of range")
        actions = self._indices(entry["actions"], len(targets), _checks.MAX_ACTIONS)
        guesses = self._indices(entry["guesses"], n_looks, len(looks))
        return Machine(looks, guesses, sources, actions, targets)

    def _decoder(self, entry: Entry, width: int) -> Decoder:
        return (self._recalling if entry["kind"] == "Recalling" else self._sight)(entry, width)

    def _sight(self, entry: Entry, width: int) -> Decoder:
        kind = _checks.choice("kind", entry["kind"], ("NearestCentre", "Discriminant", "Lookup"))
        if kind == "NearestCentre":
            embedding, outputs = self._embedding(entry["embedding"], width)
            centres = self._array(entry["centres"], "f", None, outputs)
            require(len(centres), "a level has no states")
            return NearestCentre(embedding, centres, entry["euclidean"] is True)
        if kind == "Discriminant":
            body, width = self._embedding(entry["body"], width) if entry["body"] else (None, width)
            head = self._linear(entry["head"], width)
            margins = self._array(entry["margins"], "f", len(head.bias))
            states = self._states(entry["states"], len(margins))
            say = (
                None if entry.get("say") is None else _checks.number("say", entry["say"], 0.1, 100)
            )
            return Discriminant(body, head, margins, states, say)
        name = entry["looks"]["features"]
        looks = self._shared.setdefault(name, Looks(self._array(name, "fB", None, width)))
        places = self._indices(entry["places"], None, len(looks.features))
        return Lookup(looks, places, self._states(entry["states"], len(places)))

    def _examples(self, entry: Entry, width: int, n_states: int) -> Examples:
        table = self._array(entry["table"], "fB", None, width)
        rows = self._indices(entry["rows"], None, len(table))
        require(len(rows) <= len(table), "there are more examples than observations")
        return Examples(table, rows, self._indices(entry["states"], len(rows), n_states))

    def _dynamics(self, n_states: list[int]) -> Dynamics:
        n_actions = _checks.integer("n_actions", self.manifest["n_actions"], 1, _checks.MAX_ACTIONS)
        start = self._array("start", "d", n_states[0])
        require(start.min() >= 0 and abs(start.sum() - 1) < 1e-6, "start is not a distribution")
        return Dynamics(self._tally("", n_states, n_actions), start, n_states, n_actions)

    def _tally(self, prefix: str, n_states: list[int], n_actions: int) -> Tally:
        entries, sizes = self._array(prefix + "transitions", "q", None, 4), np.array(n_states)
        levels, states, actions, successors = entries.T
        require(
            (entries >= 0).all()
            and (levels < len(sizes) - 1).all()
            and ((states < sizes[levels]) & (successors < sizes[levels + 1])).all()
            and (actions < n_actions).all(),
            "a transition is out of range",
        )
        counts = self._indices(prefix + "counts", len(entries), _checks.MAX_EPISODES * 100)
        require(counts.all(), "a transition has a count of zero")
        names = prefix + "reward_sums", prefix + "reward_squares"
        return Tally.of(
            list(entries.T), counts, *(self._array(n, "d", len(entries)) for n in names)
        )

    def _shared_states(self, entry: Entry, width: int, dynamics: Dynamics) -> SharedStates:
        decoder, (horizon, _, n_actions) = self._decoder(entry["decoder"], width), dynamics.shape
        count = _checks.integer("The number of states", decoder.n_states, 1, 2 * _checks.MAX_STATES)
        levels = zip(entry["of_level"], dynamics.n_states, strict=True)
        return SharedStates(
            decoder,
            self._examples(entry["examples"], width, count),
            tuple(self._indices(name, length, count) for name, length in levels),
            self._tally("shared_", [count, count], n_actions),
            self._array(entry["rewards"], "d", horizon, count, n_actions),
        )


def read_featurizer(entry: Entry, arrays: dict[str, Array], has_sample: bool) -> Featurizer:
    """Its `encoder` is only True or None, until `npz.with_encoder` puts the user's in."""
    require(entry["encoder"] is True or entry["encoder"] is None, "encoder must be true or null")
    entry = entry if has_sample else entry | {"sample": None}
    stored = typed.built(Featurizer, entry | {"encoder": None}, arrays)
    require(len(stored.shape) < 32, "the observations have too many axes")
    width = _checks.integer("The observation width", stored.width, 1, _checks.MAX_WIDTH)
    require(np.dtype(stored.dtype).kind in "biuf", "the observations are not numbers")
    if stored.origin is not None:
        shape = stored.origin.shape
        require(shape == (width,), f"the origin cannot be of shape {shape}")
    if sample := stored.sample:
        require(sample.encoded.shape == (len(sample.observations), width), "bad encoder sample")
    return replace(stored, encoder=entry["encoder"])


def read_coarse(entry: Entry, width: int) -> Coarse:
    """Without what follows it."""
    layout = tuple(_checks.integer("layout", each, 1, width) for each in entry["layout"])
    require(len(layout) == 4 and math.prod(layout) == width, "a picture's layout is wrong")
    return Coarse(layout, _checks.integer("side", entry["side"], 1, Coarse.LARGEST_SIDE))


def _diagnostics(entry: Entry, level: int, n_states: int) -> LevelDiagnostics:
    require((entry["level"], entry["n_states"]) == (level, n_states), "the diagnostics disagree")
    separation = entry["separation"]
    return LevelDiagnostics(
        level,
        n_states,
        _checks.integer("episodes", entry["episodes"], 0, 2**62),
        None if separation is None else _checks.number("separation", separation, 0),
        _checks.number("reach", entry["reach"], 0, 1.001),
        entry["reused"] is True,
    )


def _range(entry: Any) -> tuple[float, float] | None:
    if entry is None:
        return None
    low, high = entry
    return (low := _checks.number("earned", low, -np.inf)), _checks.number("earned", high, low)


def _verdict(entry: Entry) -> Verdict:
    def figure(name: str, value: Any) -> Any:
        return None if value is None else _checks.number(name, value, -math.inf)

    problems = (
        Problem(each["kind"], _checks.optional_integer("level", each["level"], 0), each["message"])
        for each in entry["problems"]
    )
    interval = entry["value_interval"]
    return Verdict(
        tuple(problems),
        figure("value", entry["value"]),
        interval and (figure("low", interval[0]), figure("high", interval[1])),
        figure("smallest_chance", entry["smallest_chance"]),
        entry.get("needs_history") is True,
    )


def _verdict_of_version_1(manifest: Entry) -> Verdict:
    return Verdict(tuple(Problem("unclassified", None, text) for text in manifest["warnings"]))
