"""Runs a request's episodes. It is the only part of the learner that touches the environment."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from pcid_fast._dynamics.steering import Request
from pcid_fast._encoder import Encoder, EncoderSample
from pcid_fast._exploration.knowledge import Knowledge
from pcid_fast._exploration.look_table import LookTable
from pcid_fast._exploration.store import Batch
from pcid_fast._exploration.witnesses import Witness
from pcid_fast._features import require_finite
from pcid_fast._learners.sampler import Sampler
from pcid_fast._model.lookup import row_keys
from pcid_fast._model.policy import Policy
from pcid_fast._protocol import BatchEnv
from pcid_fast._tuning import Context
from pcid_fast._types import Features, Indices
from pcid_fast._verdict.contract import find_breach

_LARGEST_LABEL = np.iinfo(np.int16).max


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
        for rows in sampler.batches(n, context.tuning.largest_batch):
            witness = Witness.of(sampler, rows.stop - rows.start, sampler.new_seed(), policy._act)
            witnesses = replace(witnesses, measuring=witness)
        measurements = known.measurements.plus(sampler.returns, known.store.episodes)
        return replace(known, measurements=measurements, witnesses=witnesses)

    def run(
        self, context: Context, known: Knowledge, request: Request, logged: Logged | None = None
    ) -> tuple[Knowledge, Batch]:
        """The batch is not stored yet. What is known gains only its featurizer and its witness."""
        kernels, states, plan, need = context.kernels, known.states, request.plan, request.need
        n, horizon, table = request.episodes, known.store.horizon, known.store.table
        labels, rows = np.empty((horizon + 1, n), np.int16), np.empty((horizon + 1, n), np.int32)
        tasks, offsets = np.arange(n) % len(plan.values), context.rng.random(horizon)
        wanted = None if need is None else need.visits.copy()
        seen: list[Features] = []
        sampler, stored = self._sampler(context, known), len(table)
        sample = known.featurizer.sample if known.featurizer else None
        sampling = self.encoder is not None and sample is None
        if not isinstance(states, LookTable):
            self._rows.clear()

        def keep(level: int, features: Features) -> Indices:
            nonlocal stored
            if not isinstance(states, LookTable):
                seen.append(features.copy())
                stored += len(features)
                return np.arange(stored - len(features), stored)
            if level == 0:
                self._index(table, features)
            index, before = self._rows, len(self._rows)
            keys = row_keys(features.astype(self._key_type, copy=False))
            found = np.array([index.setdefault(key, len(index)) for key in keys], np.int64)
            distinct, firsts = np.unique(found, return_index=True)
            seen.append(features[firsts[distinct >= before]])
            require_finite(seen[-1], level)
            return found

        def perceive(level: int, features: Features) -> tuple[Indices, Indices]:
            nonlocal sample
            if sampling:
                encoded = sampler.featurizer.restore(features)
                sample = EncoderSample.most_varied(sample, sampler.observations, encoded)
            if logged is None:
                found = keep(level, features)
            else:
                found, recorded = np.full(n, -1), logged.lengths >= level
                found[recorded] = keep(level, features[recorded])
            rows[level] = found
            # Nothing follows the last level, so any level's decisions will do.
            decoded, planned = states.act(
                kernels, level, features, found, plan, min(level, horizon - 1), tasks
            )
            labels[level] = np.minimum(decoded, _LARGEST_LABEL)
            return decoded, planned

        def act(level: int, features: Features) -> Indices:
            decoded, chosen = perceive(level, features)
            if logged is not None:
                chosen = logged.actions[:, level]
            elif need is not None and wanted is not None:
                own = wanted[need.eras[level]]
                # In a fixed order, an episode would be dealt the same action at every step.
                order = context.rng.permutation(n)
                chosen[order] = kernels.deal_actions(
                    decoded[order], chosen[order], own, offsets[level]
                )
                if len(wanted) < horizon:
                    counted = (decoded >= 0) & (decoded < len(own))
                    np.subtract.at(own, (decoded[counted], chosen[counted]), 1)
                    np.maximum(own, 0, out=own)
            return chosen

        witness = Witness.of(sampler, n, sampler.new_seed(), act, lambda *last: perceive(*last)[0])
        labels[rows < 0] = -1
        batch = Batch(witness.actions.T, witness.rewards.T, labels.T, rows.T, np.concatenate(seen))
        featurizer = replace(sampler.featurizer, sample=sample)
        witnesses = known.witnesses if logged else known.witnesses.plus(witness)
        return replace(known, featurizer=featurizer, witnesses=witnesses), batch

    def _sampler(self, context: Context, known: Knowledge) -> Sampler:
        self.samplers.append(Sampler(self.env, context.rng, known.featurizer, self.encoder))
        return self.samplers[-1]

    def _index(self, table: Features, features: Features) -> None:
        """Brings the index of looks up to date. A log may hold bytes where floats now come."""
        key_type = np.result_type(table, features)
        if len(self._rows) != len(table) or key_type != self._key_type:
            keys = row_keys(table.astype(key_type, copy=False)) if len(table) else []
            self._rows, self._key_type = {key: row for row, key in enumerate(keys)}, key_type


def _probed(known: Knowledge, sampler: Sampler, breach: str) -> Knowledge:
    aside = known.measurements.plus(sampler.returns, known.store.episodes)
    return replace(known, measurements=replace(aside, probes=len(aside.returns)), breach=breach)
