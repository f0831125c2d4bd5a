"""Runs a request's episodes. It is the only part of the learner that touches the environment."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from pcid_fast._adaptive.agenda import LARGEST_BATCH
from pcid_fast._adaptive.episodes import Batch
from pcid_fast._adaptive.knowledge import Knowledge
from pcid_fast._adaptive.needs import Need
from pcid_fast._adaptive.steering import Request
from pcid_fast._adaptive.witnesses import Witness
from pcid_fast._encoder import Encoder, EncoderSample
from pcid_fast._features import require_finite
from pcid_fast._model.filtering import Candidates, Filter
from pcid_fast._model.lookup import row_keys
from pcid_fast._model.policy import Policy
from pcid_fast._protocol import BatchEnv
from pcid_fast._sampler import Sampler
from pcid_fast._statistics.context import Context
from pcid_fast._types import Features, Indices
from pcid_fast._verdict.contract import find_breach


class Logged(NamedTuple):
    """Episodes that are only being read from a log."""

    actions: Indices
    lengths: Indices
    """The steps of each that are known."""


class Collector:
    def __init__(self, env: BatchEnv, encoder: Encoder | None) -> None:
        self.env, self.encoder = env, encoder
        self._rows: dict[bytes, int] = {}
        self._key_type: np.dtype[Any] | None = None
        self.samplers: list[Sampler] = []
        """Of the round in progress, even if that was cut short."""

    def probe(self, context: Context, known: Knowledge, n: int) -> Knowledge:
        """Runs `n` episodes three times over, and notes any breach."""
        sampler = self._sampler(context, known)
        breach = find_breach(sampler, context.rng, n)
        return _probed(replace(known, featurizer=sampler.featurizer), sampler, breach)

    def repeat(self, context: Context, known: Knowledge, witness: Witness) -> Knowledge:
        """Runs a batch again as a probe, and notes a breach if it comes out differently."""
        sampler = self._sampler(context, known)
        differs = witness.difference(witness.again(sampler))
        return _probed(known, sampler, "unrepeatable" if differs else known.breach)

    def replay(self, known: Knowledge, witness: Witness) -> Witness:
        """Runs a batch again to check a checkpoint. These episodes alone are not counted."""
        unused = np.random.default_rng(0)
        return witness.again(Sampler(self.env, unused, known.featurizer, self.encoder))

    def measure(self, context: Context, known: Knowledge, policy: Policy, n: int) -> Knowledge:
        """Notes the returns of a policy. Nothing is learned from them."""
        sampler, witnesses = self._sampler(context, known), known.witnesses
        for rows in sampler.batches(n, LARGEST_BATCH):
            size = rows.stop - rows.start
            witness = Witness.of(sampler, size, sampler.new_seed(), policy.start(size)._act)
            witnesses = replace(witnesses, measuring=witness)
        measurements = known.measurements.plus(sampler.returns, len(known.episodes))
        return replace(known, measurements=measurements, witnesses=witnesses)

    def run(
        self, context: Context, known: Knowledge, request: Request, logged: Logged | None = None
    ) -> tuple[Knowledge, Batch]:
        """The batch is not stored yet. What is known gains only its featurizer and its witness."""
        kernels, n, horizon = context.kernels, request.episodes, known.horizon
        advantages, table = request.plan.advantages, known.episodes.table
        assert advantages is not None
        tracker = Filter(kernels, request.prior, np.arange(n) % advantages.shape[1])
        dealer = request.need and _Dealer(context, request.need)
        sampler, looks = self._sampler(context, known), np.full((horizon + 1, n), -1, np.int32)
        sample = known.featurizer.sample if known.featurizer else None
        sampling = self.encoder is not None and sample is None
        observations: list[Features] = []
        guesses: list[Candidates] = []
        stored = len(table)

        def perceive(level: int, features: Features) -> Indices:
            nonlocal sample, stored
            if sampling:
                encoded = sampler.featurizer.restore(features)
                sample = EncoderSample.most_varied(sample, sampler.observations, encoded)
            own = slice(None) if logged is None else logged.lengths >= level
            if known.noisy:
                new = features[own].copy()
                looks[level, own] = np.arange(stored, stored + len(new))
            else:
                new, looks[level, own] = self._distinct(level, table, features[own])
            stored += len(new)
            observations.append(new)
            guesses.append(known.emissions.candidates(kernels, level, features, looks[level]))
            return looks[level]

        def act(level: int, features: Features) -> Indices:
            perceive(level, features)
            if logged is not None:
                return logged.actions[:, level]
            states, actions = tracker.step(guesses[-1], advantages[level])
            if dealer:
                dealer.divert(level, states, actions)
            return actions

        witness = Witness.of(sampler, n, sampler.new_seed(), act, perceive)
        states, scores = (np.stack(each, axis=1) for each in zip(*guesses, strict=True))
        if logged is not None:
            states[looks.T < 0], scores[looks.T < 0] = -1, -1
        steps, seen = (witness.actions.T, witness.rewards.T), np.concatenate(observations)
        featurizer = replace(sampler.featurizer, sample=sample)
        witnesses = known.witnesses if logged else known.witnesses.plus(witness)
        known = replace(known, featurizer=featurizer, witnesses=witnesses)
        return known, Batch(*steps, looks.T, seen, Candidates(states, scores))

    def _sampler(self, context: Context, known: Knowledge) -> Sampler:
        self.samplers.append(Sampler(self.env, context.rng, known.featurizer, self.encoder))
        return self.samplers[-1]

    def _distinct(
        self, level: int, table: Features, features: Features
    ) -> tuple[Features, Indices]:
        """The observations that are not in the table yet, and the row that each will have there."""
        # A log may hold bytes where floats now come.
        key_type = np.result_type(table, features)
        if level == 0 and (len(self._rows) != len(table) or key_type != self._key_type):
            keys = row_keys(table.astype(key_type, copy=False)) if len(table) else []
            self._rows, self._key_type = {key: row for row, key in enumerate(keys)}, key_type
        index, before = self._rows, len(self._rows)
        keys = row_keys(features.astype(self._key_type, copy=False))
        rows = np.array([index.setdefault(key, len(index)) for key in keys], np.int64)
        if len(index) == before:
            return features[:0], rows
        distinct, firsts = np.unique(rows, return_index=True)
        require_finite(new := features[firsts[distinct >= before]], level)
        return new, rows


class _Dealer:
    """Hands out the actions that are needed, and counts off those that any level may take."""

    def __init__(self, context: Context, need: Need) -> None:
        self._context, self._by_level, self._anywhere = context, need.by_level, need.anywhere.copy()
        self._counting = bool(need.anywhere.any())

    def divert(self, level: int, states: Indices, actions: Indices) -> None:
        rng, wanted = self._context.rng, self._by_level[level]
        if self._counting:
            wanted = np.maximum(wanted, self._anywhere)
        # In a fixed order, an episode would be dealt the same action at every step.
        order = rng.permutation(len(states))
        actions[order] = self._context.kernels.deal_actions(
            states[order], actions[order], wanted, rng.random()
        )
        if self._counting:
            known = (states >= 0) & (states < len(wanted))
            np.subtract.at(self._anywhere, (states[known], actions[known]), 1)
            np.maximum(self._anywhere, 0, out=self._anywhere)


def _probed(known: Knowledge, sampler: Sampler, breach: str) -> Knowledge:
    aside = known.measurements.plus(sampler.returns, len(known.episodes))
    return replace(known, measurements=replace(aside, probes=len(aside.returns)), breach=breach)
