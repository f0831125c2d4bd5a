"""Learns from recorded episodes as if they were being collected, a batch at a time."""

from dataclasses import replace

import numpy as np

from pcid_fast._adaptive import checking, duplicates
from pcid_fast._adaptive.agenda import Agenda
from pcid_fast._adaptive.collector import Collector, Logged
from pcid_fast._adaptive.emissions.learned import Learned
from pcid_fast._adaptive.knowledge import Knowledge
from pcid_fast._adaptive.review import PASSES, Reviewer, absorb
from pcid_fast._adaptive.rounds import hopeless, reviewed
from pcid_fast._adaptive.steering import Request
from pcid_fast._checks import PCIDError, logger
from pcid_fast._encoder import Encoder, EncoderSample, encode
from pcid_fast._protocol import BatchEnv, EpisodicEnv
from pcid_fast._trajectories import Trajectories
from pcid_fast._types import Array, Indices


class _Replay:
    """A log as a `BatchEnv` of encoded observations. Each reset takes the next episodes.

    An episode that was cut short shows its last observation again, which nothing is learned from.
    """

    def __init__(
        self, log: Trajectories, order: Indices, encoder: Encoder | None, env: BatchEnv | None
    ) -> None:
        self.horizon, self.n_actions = log.horizon, log.n_actions
        self._log, self._waiting, self._encoder = log, order, encoder
        self._episodes, self._level = order[:0], 0
        self._own_mark = env.filler if isinstance(env, EpisodicEnv) else None
        # Any other environment shows for itself what follows an end.
        self._ended = log.terminated & (log.lengths < log.horizon)
        self._ended &= env is None or self._own_mark is not None
        self.lengths = np.where(self._ended, log.horizon, log.lengths)
        self._made_up_mark = log._lowest - 1
        self._shape: tuple[int, ...] | None = None
        self.sample: EncoderSample | None = None

    def reset(self, n: int, seed: int) -> Array:
        self._episodes, self._waiting, self._level = self._waiting[:n], self._waiting[n:], 0
        return self._shown()

    def step(self, actions: Array) -> tuple[Array, Array]:
        self._level += 1
        return self._shown(), self._log.rewards[self._episodes, self._level - 1]

    def _shown(self) -> Array:
        lengths = self._log.lengths[self._episodes]
        seen = self._log.observations[self._episodes, np.minimum(self._level, lengths)]
        over = self._ended[self._episodes] & (lengths < self._level)
        if self._own_mark is not None:
            seen = seen.astype(np.result_type(seen, self._own_mark), copy=False)
            seen[over] = self._own_mark
        if self._encoder is not None:
            seen = self._encoded(self._encoder, seen)
        if self._own_mark is None and self._ended.any():
            seen = seen.astype(np.result_type(seen, np.int16))
            seen[over] = self._made_up_mark
        return seen

    def _encoded(self, encoder: Encoder, observations: Array) -> Array:
        encoded = encode(encoder, observations, f" at level {self._level}", self._shape)
        if self._shape is None:
            # No observation need encode to this, and the encoder is never shown a made-up one.
            self._shape, self._made_up_mark = encoded.shape[1:], float(encoded.min()) - 1
        self.sample = EncoderSample.most_varied(self.sample, observations, encoded)
        return encoded


def read_log(
    reviewer: Reviewer, log: Trajectories, encoder: Encoder | None, env: BatchEnv | None = None
) -> Knowledge:
    """`env` is the environment in which exploring will go on, if any."""
    context, known = reviewer.context, Knowledge.of_nothing(log.horizon, log.n_actions)
    order = duplicates.originals(log)
    if len(order) < len(log):
        logger.warning(f"Left out {len(log) - len(order):,} duplicates of the log's episodes.")
    replay = _Replay(log, order, encoder, env)
    collector, over = Collector(replay, None), np.arange(log.horizon) >= log.lengths[order, None]
    # After the end every action does the same, so none of them is left untried.
    actions = context.rng.integers(log.n_actions, size=over.shape)
    actions = np.where(over, actions, log.actions[order])
    while (first := known.logged) < len(order) and not hopeless(reviewer, known):
        agenda = Agenda(context, reviewer.settings, known)
        n = min(agenda.batch_size, len(order) - first)
        prior = reviewer.prior(known) if known.memory and known.noisy else agenda.mdp.shared
        plan = known.dynamics.best_plan(context.kernels, np.zeros(known.dynamics.shape))
        logged = Logged(actions[first : first + n], replay.lengths[order[first : first + n]])
        known, batch = collector.run(context, known, Request(n, plan, prior), logged)
        known = absorb(context.kernels, replace(known, logged=first + n), batch, prior)[0]
        known = reviewed(reviewer, known, audit=False)
    assert known.featurizer is not None
    featurizer = replace(known.featurizer, encoder=encoder, sample=replay.sample)
    return replace(known, featurizer=featurizer)


def concluded(reviewer: Reviewer, known: Knowledge) -> Knowledge:
    """No more episodes will come, so it searches the same ones until they yield nothing new."""
    for _ in range(PASSES):
        before = known.n_states
        known = reviewed(reviewer, _unsearched(known), audit=True)
        if known.n_states == before:
            break
    known = checking.with_closing_checks(reviewer.context, known)
    return known.scheduling(ending=hopeless(reviewer, known) or "logged")


def _unsearched(known: Knowledge) -> Knowledge:
    """As if its data had not been searched yet, and the next search were the last."""
    known = known.scheduling(
        settled_at=len(known.episodes), reading_checked_at=0, memory_checked_at=0
    )
    books = tuple(replace(book, searched=0) for book in known.emissions.books)
    return replace(known, emissions=Learned(books)) if books else known


def kept_trajectories(known: Knowledge, env: BatchEnv) -> Trajectories:
    episodes = known.episodes
    whole = np.count_nonzero(episodes.looks >= 0, axis=1) > episodes.lengths[episodes.first_kept :]
    if episodes.lens:
        whole[: -len(episodes.originals)] = False
    if known.featurizer is None or not whole.any():
        cause = "to save memory, each has lost some observations" if episodes else "none has run"
        raise PCIDError(f"No whole episode is kept: {cause}.")
    seen = known.featurizer.restore(
        episodes.pictures(np.flatnonzero(whole.repeat(known.horizon + 1)))
    )
    observations = seen.reshape(-1, known.horizon + 1, *known.featurizer.shape)
    own = episodes.first_kept + np.flatnonzero(whole)
    steps, lengths = (
        (episodes.actions[own], episodes.rewards[own].astype(float)),
        episodes.lengths[own],
    )
    terminated = lengths == known.horizon
    if isinstance(env, EpisodicEnv) and known.featurizer.encoder is None:
        # Its other episodes would have gone on.
        terminated &= (observations[:, -1] == env.filler).reshape(len(own), -1).all(axis=1)
    return Trajectories(observations, *steps, known.n_actions, lengths, terminated)
