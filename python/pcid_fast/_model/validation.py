"""Checks that the parts of a model from a file fit together, before any kernel reads them."""

import json
import math
from itertools import chain

import numpy as np

from pcid_fast import _checks, _kernels
from pcid_fast._features import Featurizer
from pcid_fast._model import embeddings
from pcid_fast._model.automaton import START, Automaton
from pcid_fast._model.decoders import (
    BeliefDecoder,
    Decoder,
    Discriminant,
    HistoryDecoder,
    NearestCentre,
)
from pcid_fast._model.lookup import Lookup
from pcid_fast._model.parts import BestEpisodes, Examples
from pcid_fast._model.saving import ModelManifest
from pcid_fast._storage.npz import checked_array, require, require_indices
from pcid_fast._types import Array


def check_manifest(manifest: ModelManifest) -> None:
    featurizer, decoders = manifest.featurizer, manifest.decoders
    check_featurizer(featurizer)
    _checks.choice("backend", manifest.backend, _kernels.BACKENDS)
    _checks.integer("steps", manifest.steps, 0)
    _checks.integer("n_actions", manifest.n_actions, 1, _checks.MAX_ACTIONS)
    horizon = _checks.integer("horizon", len(decoders) - 1, 1, _checks.MAX_HORIZON)
    levels = zip(decoders, manifest.examples, manifest.diagnostics, strict=True)
    for level, (decoder, examples, figures) in enumerate(levels):
        _check_states(decoder, examples, featurizer, _checks.MAX_STATES)
        require((figures.level, figures.n_states) == (level, decoder.n_states), "bad diagnostics")
        _checks.integer("episodes", figures.episodes, 0, 2**62)
        _checks.number("separation", figures.separation or 0, 0)
        _checks.number("reach", figures.reach, 0, 1.001)
    for problem in manifest.verdict.problems:
        _checks.optional_integer("level", problem.level, 0)
        require((problem.kind + problem.message).isprintable(), "bad text")
    require(manifest.algorithm.isprintable(), "bad text")
    hidden = {isinstance(each, BeliefDecoder) for each in decoders}
    shares_beliefs = bool(manifest.shared and isinstance(manifest.shared.decoder, BeliefDecoder))
    require(hidden == {shares_beliefs}, "hidden states must be shared by all levels")
    if shared := manifest.shared:
        _check_states(shared.decoder, shared.examples, featurizer, 2 * _checks.MAX_STATES)
        count = shared.decoder.n_states
        checked_array("the rewards", shared.rewards, "d", horizon, count, manifest.n_actions)
        for numbers, decoder in zip(shared.of_level, decoders, strict=True):
            require_indices("of_level", numbers, decoder.n_states, count)
    if terms := manifest.terms:
        require(terms.fits(featurizer.width, manifest.n_actions), "its names do not fit")
        list(map(json.loads, chain(terms.actions, *(each.choices for each in terms.fields))))
    if manifest.best_episodes:
        _check_episodes(manifest.best_episodes, decoders, manifest.n_actions)


def check_featurizer(featurizer: Featurizer) -> None:
    require(len(featurizer.shape) < 32 and min(featurizer.shape, default=1) > 0, "bad shape")
    width = _checks.integer("The observation width", featurizer.width, 1, _checks.MAX_WIDTH)
    require(np.dtype(featurizer.dtype).kind in "biuf", "the observations are not numbers")
    if featurizer.origin is not None:
        checked_array("the origin", featurizer.origin, "d", width)
    if sample := featurizer.sample:
        checked_array("the encoder's sample", sample.encoded, "d", len(sample.observations), width)


def check_pooling(pooling: embeddings.AveragePooling, width: int) -> None:
    layout = pooling.layout
    require(len(layout) == 4 and min(layout) > 0 and math.prod(layout) == width, "bad layout")
    _checks.integer("side", pooling.side, 1, pooling.LARGEST_SIDE)


def _check_states(decoder: Decoder, examples: Examples, featurizer: Featurizer, most: int) -> None:
    _check_decoder(decoder, featurizer)
    _checks.integer("The number of states", decoder.n_states, 1, most)
    _check_table(examples.table, featurizer)
    require_indices("rows", examples.rows, None, len(examples.table))
    require(len(examples.rows) <= most * len(examples.table), "there are too many examples")
    require_indices("states", examples.states, len(examples.rows), decoder.n_states)


def _check_table(table: Array, featurizer: Featurizer) -> None:
    types = "fB" + np.typecodes["AllInteger"] + "dg" if featurizer.lossless else "fB"
    checked_array("the observations", table, types, None, featurizer.width)


def _check_decoder(decoder: Decoder, featurizer: Featurizer) -> None:
    width = featurizer.width
    match decoder:
        case Lookup(observations, places, states):
            _check_table(observations.features, featurizer)
            require_indices("places", places, None, len(observations.features))
            _check_numbering(states, len(places))
        case HistoryDecoder(symbols, automaton, states, guesses):
            require(not isinstance(symbols, HistoryDecoder | BeliefDecoder), "decoders are nested")
            _check_decoder(symbols, featurizer)
            _check_automaton(automaton, symbols.n_states)
            own = np.sort(checked_array("states", states, "q", len(automaton))[states != -1])
            require(np.array_equal(own, np.arange(max(len(own), 1))), "a state is left out")
            require_indices("guesses", guesses, symbols.n_states, len(own))
        case BeliefDecoder(symbols, shown, guesses):
            require(not isinstance(symbols, HistoryDecoder | BeliefDecoder), "decoders are nested")
            _check_decoder(symbols, featurizer)
            require_indices("shown", shown, None, symbols.n_states)
            require_indices("guesses", guesses, symbols.n_states, len(shown))
        case NearestCentre(embedding, centres) if not featurizer.lossless:
            checked_array("centres", centres, "f", None, _outputs(embedding, width))
        case Discriminant(body, head, margins, states, tail_dof) if not featurizer.lossless:
            classes = _outputs(head, _outputs(body, width) if body else width)
            checked_array("margins", margins, "f", classes)
            _check_numbering(states, classes)
            if tail_dof is not None:
                _checks.number("tail_dof", tail_dof, 0.1, 100)
        case _:
            raise ValueError("a decoder cannot read these observations")


def _check_numbering(states: Array, length: int) -> None:
    require_indices("states", states, length, length)
    require(length and np.bincount(states).all(), "a state is left out")


def _check_automaton(automaton: Automaton, n_symbols: int) -> None:
    require_indices("symbols", automaton.symbols, None, n_symbols)
    require_indices("guesses", automaton.guesses, n_symbols, len(automaton))
    require_indices("targets", automaton.targets, None, len(automaton))
    steps = _checks.integer("The number of steps", len(automaton.targets), 1)
    require_indices("sources", automaton.sources, steps, len(automaton), least=START)
    require_indices("actions", automaton.actions, steps, _checks.MAX_ACTIONS)


def _outputs(embedding: embeddings.Embedding, width: int) -> int:
    """Checks an embedding of so many features, and returns how many it makes of them."""
    match embedding:
        case embeddings.Linear(weights, bias):
            require(checked_array("weights", weights, "f", width, None).size, "a map is empty")
            return len(checked_array("bias", bias, "f", weights.shape[1]))
        case embeddings.Network(hidden, output):
            return _outputs(output, _outputs(hidden, width))
        case embeddings.Joined(extra):
            return width + _outputs(extra, width)
        case embeddings.AbsoluteValues(coordinates):
            count = _outputs(coordinates, width)
            return 2 * count - 1 + min(count, 2)
        case embeddings.Squashed(centres, other) | embeddings.OutlierImputation(centres, other):
            for each in (centres, other):
                checked_array("a row of features", each, "f", width)
            return width
        case embeddings.AveragePooling(then=then):
            check_pooling(embedding, width)
            return _outputs(then, embedding.width) if then else embedding.width
        case embeddings.Foreign(outputs=outputs):
            return _checks.integer("outputs", outputs, 1)


def _check_episodes(best: BestEpisodes, decoders: tuple[Decoder, ...], n_actions: int) -> None:
    states = checked_array("states", best.states, "q", None, len(decoders) - 1)
    actions = checked_array("actions", best.actions, "q", *states.shape)
    within = (states < [each.n_states for each in decoders[:-1]]) & (actions < n_actions)
    require((within & (states >= 0) & (actions >= 0)).all(), "an episode is out of range")
