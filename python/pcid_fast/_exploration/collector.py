"""Runs a request's episodes. It is the only part of the learner that touches the environment."""

import numpy as np

from pcid_fast._dynamics.steering import Request
from pcid_fast._encoder import Encoder
from pcid_fast._exploration.knowledge import Knowledge
from pcid_fast._exploration.look_table import LookTable
from pcid_fast._exploration.store import Batch
from pcid_fast._features import Featurizer, require_finite
from pcid_fast._learners.sampler import Sampler
from pcid_fast._model.lookup import row_keys
from pcid_fast._model.policy import Policy
from pcid_fast._protocol import BatchEnv
from pcid_fast._tuning import Context
from pcid_fast._types import Doubles, Features, Indices
from pcid_fast._verdict.contract import find_breach

_LARGEST_LABEL = np.iinfo(np.int16).max


class Collector:
    def __init__(self, env: BatchEnv, encoder: Encoder | None) -> None:
        self.env, self._encoder = env, encoder
        self._rows: dict[bytes, int] = {}
        self.sampler: Sampler | None = None
        """Of the last batch, even if that was cut short."""

    @property
    def featurizer(self) -> Featurizer:
        assert self.sampler is not None
        return self.sampler.featurizer

    def probe(self, context: Context, known: Knowledge, n: int) -> tuple[Doubles, str]:
        """Runs `n` episodes three times over. Returns all their returns, and any breach."""
        self.sampler = Sampler(self.env, context.rng, known.featurizer, self._encoder)
        breach = find_breach(self.sampler, context.rng, n)
        return self.sampler.returns, breach

    def measure(self, context: Context, known: Knowledge, policy: Policy, n: int) -> Doubles:
        """The returns of a policy. Nothing else is kept."""
        self.sampler = Sampler(self.env, context.rng, known.featurizer, self._encoder)
        for rows in self.sampler.batches(n, context.tuning.largest_batch):
            self.sampler.run(rows.stop - rows.start, known.store.horizon, policy._act)
        return self.sampler.returns

    def run(
        self, context: Context, known: Knowledge, request: Request, logged: Indices | None = None
    ) -> Batch:
        """`logged` has the actions of episodes that are only being replayed."""
        kernels, states, plan, need = context.kernels, known.states, request.plan, request.need
        n, horizon, table = request.episodes, known.store.horizon, known.store.table
        actions, rewards = np.empty((horizon, n), np.int16), np.empty((horizon, n))
        labels, rows = np.empty((horizon + 1, n), np.int16), np.empty((horizon + 1, n), np.int32)
        tasks, offsets = np.arange(n) % len(plan.values), context.rng.random(horizon)
        wanted = None if need is None else need.visits.copy()
        seen: list[Features] = []
        if not isinstance(states, LookTable):
            self._rows.clear()
        elif len(self._rows) != len(table):
            self._rows = {key: row for row, key in enumerate(row_keys(table))}

        def keep(level: int, features: Features) -> Indices:
            if not isinstance(states, LookTable):
                seen.append(features.copy())
                return len(table) + level * n + np.arange(n)
            index, before = self._rows, len(self._rows)
            found = np.array([index.setdefault(key, len(index)) for key in row_keys(features)])
            distinct, firsts = np.unique(found, return_index=True)
            seen.append(features[firsts[distinct >= before]])
            require_finite(seen[-1], level)
            return found

        def perceive(level: int, features: Features) -> tuple[Indices, Indices]:
            rows[level] = found = keep(level, features)
            # Nothing follows the last level, so any level's decisions will do.
            decoded, planned = states.act(
                kernels, level, features, found, plan, min(level, horizon - 1), tasks
            )
            labels[level] = np.minimum(decoded, _LARGEST_LABEL)
            return decoded, planned

        def act(level: int, features: Features) -> Indices:
            decoded, chosen = perceive(level, features)
            if logged is not None:
                chosen = logged[:, level]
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
            actions[level] = chosen
            return chosen

        self.sampler = Sampler(self.env, context.rng, known.featurizer, self._encoder)
        self.sampler.run(n, horizon, act, rewards, lambda *seen: perceive(*seen)[0])
        return Batch(actions.T, rewards.T, labels.T, rows.T, np.concatenate(seen))
