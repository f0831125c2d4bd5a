"""Runs episodes. It is the only part of the learner that touches the environment."""

import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from pcid_fast import _checks
from pcid_fast._adaptive.baseline import Baseline
from pcid_fast._adaptive.clock import MEASURING, PROBING, Clock, OutOfTime
from pcid_fast._adaptive.exploration.choosing import MIN_BATCH
from pcid_fast._adaptive.exploration.protocol import Request
from pcid_fast._adaptive.fingerprints import Fingerprint
from pcid_fast._adaptive.history import History
from pcid_fast._adaptive.observations import Recorder, RowIndex
from pcid_fast._adaptive.settings import Tools
from pcid_fast._adaptive.state import State
from pcid_fast._encoder import Encoder, EncoderSample
from pcid_fast._kernels import Kernels
from pcid_fast._model.filtering import Candidates
from pcid_fast._model.policy import Policy
from pcid_fast._protocol import BatchEnv
from pcid_fast._sampler import Act, Sampler
from pcid_fast._statistics.context import Context
from pcid_fast._types import Features, Indices
from pcid_fast._verdict.contract import find_breach

_MAX_BATCH = 512
"""Also the most copies of a Gymnasium environment that are made."""
_BATCH_BYTES = 64 << 20
"""A batch's observations are all held until it is stored."""
_STEP_VALUES = 1 << 23
"""Of one step's observations. An environment holds several copies while it draws them."""
_PROBE_SHARE = 0.005
"""Of the budget: the most for a probe, which is run three times."""
_TIMED_BATCH = 4
"""Episodes that first show the pace of measuring, and the factor by which batches then grow."""


def largest_batch(state: State) -> int:
    """That memory allows."""
    stored = state.perception.current.observations
    if stored.distinct or stored.featurizer is None:
        return _MAX_BATCH
    by_bytes = _BATCH_BYTES // (stored.table[0].nbytes * stored.rows.shape[1])
    return min(
        _MAX_BATCH, max(min(by_bytes, _STEP_VALUES // stored.featurizer.width), _TIMED_BATCH)
    )


class Collector:
    def __init__(self, env: BatchEnv, encoder: Encoder | None, limit: float | None = None) -> None:
        self.env, self.encoder, self.clock = env, encoder, Clock(limit)
        self.samplers: list[Sampler] = []
        """Of the round in progress, even if that was cut short."""
        self._index, self._largest = RowIndex(), _TIMED_BATCH

    def collect(
        self, context: Context, state: State, request: Request, logged: Indices | None = None
    ) -> State:
        """Runs a batch and hands it to perception. Inference has yet to see it.

        Args:
            logged: If the environment only replays a log, the steps of each episode that are known.
        """
        kernels, n, history = context.kernels, request.episodes, state.history
        perception, inference = state.perception.current, state.inference.current
        lengths = np.full(n, history.episodes.horizon) if logged is None else logged
        sampler, advantages = self._sampler(context, history), request.plan.advantages
        assert advantages is not None
        belief = inference.tracker(kernels, request.prior, np.arange(n) % advantages.shape[1])
        recorder = Recorder(kernels, perception.observations, self._index, lengths)
        seen, sample = list[Candidates](), history.featurizer.sample if history.featurizer else None
        lacks_sample = self.encoder is not None and sample is None

        def observe(level: int, features: Features) -> None:
            nonlocal sample
            if lacks_sample:
                encoded = sampler.featurizer.restore(features)
                sample = EncoderSample.most_varied(sample, sampler.observations, encoded)
            features, rows = recorder.add(level, features, sampler.ended)
            seen.append(perception.candidates(kernels, level, features, rows, belief.expected))

        def act(level: int, features: Features) -> Indices:
            observe(level, features)
            return belief.step(
                inference.track(belief, seen[-1]), advantages[level], request.divert
            )[1]

        batch = Fingerprint.of(kernels, sampler, n, sampler.new_seed(), act, observe)
        self._largest = max(self._largest, n)
        episodes = history.episodes.plus(batch.actions.T, batch.rewards.T, lengths, sampler.endings)
        history = replace(
            history, episodes=episodes, featurizer=replace(sampler.featurizer, sample=sample)
        )
        if logged is None:
            history = replace(history, fingerprints=history.fingerprints.plus(batch))
        else:
            history = replace(history, logged=len(episodes))
        states, scores = (np.array(each).swapaxes(0, 1).copy() for each in zip(*seen, strict=True))
        unknown = np.arange(episodes.horizon + 1) > lengths[:, None]
        states[unknown], scores[unknown] = -1, -1
        stored = recorder.finished(sampler.featurizer)
        perception = perception.plus(kernels, episodes, stored, Candidates(states, scores))
        level = episodes.horizon - 1 if request.level is None else request.level
        state = replace(
            state, history=history, perception=replace(state.perception, current=perception)
        )
        return state.noting(level=max(state.progress.level, level * (logged is None)))

    def probe(self, tools: Tools, state: State) -> State:
        """Few people run `check_env`, so a fit begins with its chief test, if it can afford to."""
        history, budget = state.history, tools.settings.budget(state.history.episodes.horizon)
        sampler, n = self._sampler(tools, history), min(MIN_BATCH, int(_PROBE_SHARE * budget))
        if n >= 2:
            with suppress(OutOfTime), self.clock.until(PROBING):
                history = replace(history, breach=find_breach(sampler, tools.rng, n // 2 * 2))
                # Its actions are random. The second of its three batches repeats the first.
                first, _, third = np.split(sampler.returns, 3)
                history = replace(history, baseline=Baseline(np.append(first, third)))
        if sampler.has_featurizer:
            history = replace(history, featurizer=sampler.featurizer)
        return replace(state, history=history.with_measured(sampler.returns).unmeasured())

    def probe_rewards(self, context: Context, state: State, room: int) -> State:
        """A probe that met no reward has not tested rewards, so the first paid batch is rerun."""
        history, latest = state.history, state.history.fingerprints.latest
        assert latest is not None
        returns, n = history.returns, latest.actions.shape[1]
        first_paid = len(returns) > n and not np.ptp(returns[:-n]) and np.ptp(returns)
        if history.breach or not first_paid or n > room:
            return state
        sampler = self._sampler(context, history)
        differs = latest.difference(latest.again(context.kernels, sampler))
        history = replace(history, breach="unrepeatable" if differs else "")
        return replace(state, history=history.with_measured(sampler.returns).unmeasured())

    def measure(self, context: Context, history: History, policy: Policy, n: int) -> History:
        """Notes the returns of a policy. Nothing is learned from them."""
        sampler, fingerprints = self._sampler(context, history), history.fingerprints
        for size in self._in_time(sampler, n):
            act = _acting(policy, size, sampler)
            batch = Fingerprint.of(context.kernels, sampler, size, sampler.new_seed(), act)
            fingerprints = replace(fingerprints, measuring=batch)
        return replace(history.with_measured(sampler.returns), fingerprints=fingerprints)

    def play_blind(self, context: Context, history: History, n: int, constant: int) -> History:
        """Adds to the baseline `n` random episodes, and `constant` with each fixed action."""
        sampler, n_actions = self._sampler(context, history), history.episodes.n_actions
        always = np.append(np.full(n, -1), np.arange(n_actions).repeat(constant))
        for rows in sampler.batches(
            len(always), self._largest if self.clock.is_limited else _MAX_BATCH
        ):

            def act(level: int, features: Features, fixed: Indices = always[rows]) -> Indices:
                return np.where(fixed < 0, context.rng.integers(n_actions, size=len(fixed)), fixed)

            sampler.run(rows.stop - rows.start, sampler.horizon, act)
        returns, old = sampler.returns, history.baseline
        best = max(np.split(returns[n:], n_actions), key=np.sum) if constant else old.constant
        history = replace(history, baseline=Baseline(np.append(old.random, returns[:n]), best))
        return history.with_measured(returns).unmeasured()

    def replay(self, kernels: Kernels, history: History, batch: Fingerprint) -> Fingerprint:
        """Runs a batch again to check a checkpoint. These episodes alone are not counted."""
        unused = np.random.default_rng(0)
        return batch.again(kernels, Sampler(self.env, unused, history.featurizer, self.encoder))

    def _sampler(self, context: Context, history: History) -> Sampler:
        def before_step() -> None:
            self.clock.check()
            if history.featurizer is None and sampler.has_featurizer:
                _require_room(sampler)

        sampler = Sampler(
            self.env, context.rng, history.featurizer, self.encoder, before_step, True
        )
        self.samplers.append(sampler)
        return sampler

    def _in_time(self, sampler: Sampler, n: int) -> Iterator[int]:
        """The batches for `n` episodes, or for as many as the clock allows, but never for none."""
        # A larger batch than before may need new copies of the environment, which take time too.
        most, largest = (_TIMED_BATCH, self._largest) if self.clock.is_limited else (n, n)
        for rows in sampler.batches(n, _MAX_BATCH):
            waiting = rows.stop - rows.start
            while (size := min(waiting, most)) > 0:
                began = time.monotonic()
                yield size
                pace = max(time.monotonic() - began, 1e-9) / size
                most = int(min(self.clock.left(MEASURING) / pace, _TIMED_BATCH * most, largest))
                waiting -= size


def _acting(policy: Policy, n: int, sampler: Sampler) -> Act:
    agent = policy.start(n)
    if policy._featurizer.lossless:
        return agent._act
    return lambda level, features: agent._act(level, sampler.featurizer.narrowed(features))


def _require_room(sampler: Sampler) -> None:
    """Four bytes count as one number."""
    _checks.within_memory(
        f"The first batch of {MIN_BATCH} episodes",
        MIN_BATCH * (sampler.horizon + 1) * sampler.featurizer.row_bytes // 4,
        "Lower the horizon, or make the observations smaller, as with encoder=.",
    )
