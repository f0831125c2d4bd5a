"""Runs a request's episodes. It is the only part of the learner that touches the environment."""

import math
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from pcid_fast._adaptive.agenda import LARGEST_BATCH
from pcid_fast._adaptive.clock import MEASURING, PROBING, Clock, OutOfTime
from pcid_fast._adaptive.episodes import Batch
from pcid_fast._adaptive.knowledge import Knowledge
from pcid_fast._adaptive.needs import Need
from pcid_fast._adaptive.steering import Request
from pcid_fast._adaptive.witnesses import Witness, sketched
from pcid_fast._encoder import Encoder, EncoderSample
from pcid_fast._features import require_finite
from pcid_fast._kernels import Kernels
from pcid_fast._model.filtering import Candidates, Divert, Filter
from pcid_fast._model.lookup import row_keys
from pcid_fast._model.policy import Policy
from pcid_fast._protocol import BatchEnv
from pcid_fast._sampler import Sampler
from pcid_fast._statistics.context import Context
from pcid_fast._types import Features, Indices
from pcid_fast._verdict.contract import find_breach

_TIMED_BATCH = 4
"""Episodes that first show the pace of measuring, and the factor by which batches then grow."""


class Logged(NamedTuple):
    """Episodes that are only being read from a log."""

    actions: Indices
    lengths: Indices
    """The steps of each that are known."""


class Collector:
    def __init__(self, env: BatchEnv, encoder: Encoder | None, limit: float | None = None) -> None:
        self.env, self.encoder, self.clock = env, encoder, Clock(limit)
        self._rows: dict[bytes, int] = {}
        self._key_type: np.dtype[Any] | None = None
        self.samplers: list[Sampler] = []
        """Of the round in progress, even if that was cut short."""

    def probe(self, context: Context, known: Knowledge, n: int) -> Knowledge:
        """Runs `n` episodes three times over, and notes any breach."""
        sampler, breach = self._sampler(context, known), ""
        with suppress(OutOfTime), self.clock.until(PROBING):
            breach = find_breach(sampler, context.rng, n)
        known = known.setting_aside(sampler.returns)
        return replace(known, featurizer=sampler.featurizer, breach=breach)

    def repeat(self, context: Context, known: Knowledge, witness: Witness) -> Knowledge:
        """Runs a batch again as a probe, and notes a breach if it comes out differently."""
        sampler = self._sampler(context, known)
        differs = witness.difference(witness.again(context.kernels, sampler))
        known = known.setting_aside(sampler.returns)
        return replace(known, breach="unrepeatable") if differs else known

    def replay(self, kernels: Kernels, known: Knowledge, witness: Witness) -> Witness:
        """Runs a batch again to check a checkpoint. These episodes alone are not counted."""
        unused = np.random.default_rng(0)
        return witness.again(kernels, Sampler(self.env, unused, known.featurizer, self.encoder))

    def measure(self, context: Context, known: Knowledge, policy: Policy, n: int) -> Knowledge:
        """Notes the returns of a policy. Nothing is learned from them."""
        sampler, witnesses = self._sampler(context, known), known.witnesses
        for size in self._in_time(sampler, n):
            witness = Witness.of(
                context.kernels, sampler, size, sampler.new_seed(), policy.start(size)._act
            )
            witnesses = replace(witnesses, measuring=witness)
        measurements = known.measurements.plus(sampler.returns, len(known.episodes))
        return replace(known, measurements=measurements, witnesses=witnesses)

    def run(
        self, context: Context, known: Knowledge, request: Request, logged: Logged | None = None
    ) -> tuple[Knowledge, Batch]:
        """The batch is not stored yet. What is known gains only its featurizer and its witness."""
        kernels, n, horizon = context.kernels, request.episodes, known.horizon
        advantages = request.plan.advantages
        assert advantages is not None
        tracker = Filter(kernels, request.prior, np.arange(n) % advantages.shape[1])
        deal = _dealer(context, request.need, n) if request.need else request.guide
        sampler, table = self._sampler(context, known), known.episodes.table
        lengths = np.full(n, horizon) if logged is None else logged.lengths
        present = lengths >= np.arange(horizon + 1)[:, None]
        # Unless observations repeat, each gets a new row.
        looks = np.where(present, len(table) + present.cumsum().reshape(-1, n) - 1, -1)
        actions, rewards = np.empty((horizon, n), np.int16), np.empty((horizon, n))
        sample = known.featurizer.sample if known.featurizer else None
        sampling, noisy = self.encoder is not None and sample is None, known.noisy
        say, followed = known.say, np.zeros((horizon, n), np.int64)
        observations: list[Features] = []
        seen: list[Candidates] = []
        lens, last = known.episodes.lens, min(n, known.episodes.most_originals)
        originals = np.empty((last, horizon + 1, known.episodes.originals.shape[2]), table.dtype)
        sketches = np.empty((horizon + 1, n), np.float32)

        def perceive(level: int, features: Features) -> Indices:
            nonlocal sample
            if sampling:
                encoded = sampler.featurizer.restore(features)
                sample = EncoderSample.most_varied(sample, sampler.observations, encoded)
            if lens:
                originals[:, level], sketches[level] = features[-last:], sketched(kernels, features)
                features = lens(kernels, features)
            own = slice(None) if logged is None else present[level]
            if noisy:
                new = features[own].copy()
            else:
                new, looks[level, own] = self._distinct(level, table, features[own])
            observations.append(new)
            seen.append(known.emissions.candidates(kernels, level, features, looks[level], tracker))
            return looks[level]

        def act(level: int, features: Features) -> Indices:
            perceive(level, features)
            if logged is not None:
                chosen = logged.actions[:, level]
            else:
                now = tracker.with_bounded_say(seen[-1], say) if say else seen[-1]
                if known.memory:
                    shown = now.states if noisy else looks[level, :, None]
                    recalled = tracker.recall(shown, known.memory.machine)
                    now = Candidates(recalled.astype(np.int32), now.scores)
                followed[level], chosen = tracker.step(now, advantages[level], deal)
            actions[level] = chosen
            return chosen

        seed = sampler.new_seed()
        sampler.run(n, horizon, act, rewards, perceive, seed)
        states, scores = (
            np.concatenate(each, axis=1).reshape(n, horizon + 1, -1)
            for each in zip(*seen, strict=True)
        )
        new, witnesses = np.concatenate(observations), known.witnesses
        if logged is not None:
            states[~present.T], scores[~present.T] = -1, -1
        else:
            if not lens:
                first = int(looks.min())
                rows = [sketched(kernels, each) for each in (table[first:], new) if len(each)]
                sketches = np.concatenate(rows)[looks - first]
            witnesses = witnesses.plus(Witness(seed, actions, rewards, sketches))
        featurizer = replace(sampler.featurizer, sample=sample)
        known = replace(known, featurizer=featurizer, witnesses=witnesses)
        numbers = looks.T.astype(np.int32)
        return known, Batch(
            actions.T, rewards.T, numbers, new, Candidates(states, scores), originals, followed.T
        )

    def _sampler(self, context: Context, known: Knowledge) -> Sampler:
        sampler = Sampler(self.env, context.rng, known.featurizer, self.encoder, self.clock.check)
        self.samplers.append(sampler)
        return sampler

    def _in_time(self, sampler: Sampler, n: int) -> Iterator[int]:
        """The batches for `n` episodes, or for as many as the clock allows, but never for none."""
        most = n if self.clock.left(MEASURING) == math.inf else _TIMED_BATCH
        for rows in sampler.batches(n, LARGEST_BATCH):
            waiting = rows.stop - rows.start
            while (size := min(waiting, most)) > 0:
                began = time.monotonic()
                yield size
                pace = max(time.monotonic() - began, 1e-9) / size
                most = int(min(self.clock.left(MEASURING) / pace, _TIMED_BATCH * most, n))
                waiting -= size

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


def _dealer(context: Context, need: Need, n: int) -> Divert:
    """Hands out the actions that are needed, and counts off those that any level may take."""
    horizon, pool = len(need.by_level), need.anywhere
    # In a fixed order, an episode would be dealt the same action at every step.
    orders = context.rng.permuted(np.tile(np.arange(n), (horizon, 1)), axis=1)
    offsets = context.rng.random(horizon).tolist()

    def deal(level: int, states: Indices, planned: Indices) -> Indices:
        nonlocal pool
        actions, pool = context.kernels.deal_actions(
            states, planned, need.by_level[level], pool, orders[level], offsets[level]
        )
        return actions

    return deal
