"""Learns from recorded episodes as if they were being collected, a batch at a time."""

import hashlib
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from pcid_fast._adaptive import endings
from pcid_fast._adaptive.collector import Collector, largest_batch
from pcid_fast._adaptive.episodes import Episodes
from pcid_fast._adaptive.exploration.choosing import usual_batch
from pcid_fast._adaptive.exploration.protocol import Request
from pcid_fast._adaptive.history import History
from pcid_fast._adaptive.loop import learn
from pcid_fast._adaptive.settings import Tools
from pcid_fast._adaptive.state import State
from pcid_fast._adaptive.verdict import slow_tests
from pcid_fast._checks import PCIDError, logger
from pcid_fast._encoder import Encoder, EncoderSample, encode
from pcid_fast._protocol import BatchEnv, Endings, EpisodicEnv, episodic
from pcid_fast._statistics.repeats import symbols_recur
from pcid_fast._trajectories import Trajectories
from pcid_fast._types import Array, Indices

_MAX_REVISIONS = 4
"""Of the same episodes. Each starts from better pasts and futures than the last."""


class _Replay(EpisodicEnv):
    """A log as an environment of encoded observations. Each reset takes the next episodes.

    An episode that was cut short shows its last observation again, which nothing is learned from.
    """

    def __init__(
        self, log: Trajectories, order: Indices, encoder: Encoder | None, env: BatchEnv | None
    ) -> None:
        self.horizon, self.n_actions = log.horizon, log.n_actions
        self._log, self._waiting, self._encoder = log, order, encoder
        self._episodes, self._level = order[:0], 0
        self._filler = log._filler if env is None else getattr(env, "filler", None)
        # An environment without a filler shows for itself what follows an end.
        self._flags_ends = env is None or episodic(env) is not None
        self._absorbed = log.terminated & (log.lengths < log.horizon)
        self._absorbed &= env is None or self._filler is not None
        self.known_steps = np.where(self._absorbed, log.horizon, log.lengths)
        self._made_up_filler = log._lowest - 1
        self._shape: tuple[int, ...] | None = None
        self.sample: EncoderSample | None = None

    def prepare(self, n: int, between_copies: Callable[[], object]) -> None:
        """It has no copies to make."""

    def reset(self, n: int, seed: int) -> Array:
        self._episodes, self._waiting, self._level = self._waiting[:n], self._waiting[n:], 0
        return self._shown()

    def step(self, actions: Array) -> tuple[Array, Array]:
        self._level += 1
        return self._shown(), self._log.rewards[self._episodes, self._level - 1]

    def _shown(self) -> Array:
        log, own = self._log, self._episodes
        steps, over = np.minimum(self._level, log.lengths[own]), log.lengths[own] <= self._level
        over &= self._flags_ends
        self.endings = Endings(steps, over & log.terminated[own], over & log.truncated[own])
        seen, filled = log.observations[own, steps], self._absorbed[own] & (steps < self._level)
        if self._filler is not None:
            seen = seen.astype(np.result_type(seen, self._filler), copy=False)
            seen[filled] = self._filler
        if self._encoder is not None:
            seen = self._encoded(self._encoder, seen)
        if self._filler is None and self._absorbed.any():
            seen = seen.astype(np.result_type(seen, np.int16))
            seen[filled] = self._made_up_filler
        return seen

    def _encoded(self, encoder: Encoder, observations: Array) -> Array:
        encoded = encode(encoder, observations, f" at level {self._level}", self._shape)
        if self._shape is None:
            # The encoder is never shown a made-up observation.
            self._shape, self._made_up_filler = encoded.shape[1:], float(encoded.min()) - 1
        self.sample = EncoderSample.most_varied(self.sample, observations, encoded)
        return encoded


def read_log(
    tools: Tools, log: Trajectories, encoder: Encoder | None, env: BatchEnv | None = None
) -> State:
    """`env` is the environment in which exploring will go on, if any."""
    state = State.start(tools, History(Episodes.none(log.horizon, log.n_actions)))
    contents = np.array([_contents(log, each) for each in range(len(log))])
    order = _without_copies(log, contents)
    if env is None:
        # So that the episodes' own order makes no difference.
        order = tools.rng.permutation(order[np.argsort(contents[order], kind="stable")])
    replay = _Replay(log, order, encoder, env)
    collector, over = Collector(replay, None), np.arange(log.horizon) >= log.lengths[order, None]
    # After the end every action does the same, so none of them is left untried.
    actions = np.where(over, tools.rng.integers(log.n_actions, size=over.shape), log.actions[order])
    while (first := state.history.logged) < len(order):
        batch = slice(first, first + min(usual_batch(first), largest_batch(state)))
        request = _playing(actions[batch], log.n_actions)
        state = learn(
            tools, collector.collect(tools, state, request, replay.known_steps[order[batch]])
        )
        if endings.obstacle(tools.settings, state):
            state = learn(tools, state, final=True)
            if endings.obstacle(tools.settings, state):
                break
    assert state.history.featurizer is not None
    featurizer = replace(state.history.featurizer, encoder=encoder, sample=replay.sample)
    return replace(state, history=replace(state.history, featurizer=featurizer))


def revised_fully(tools: Tools, state: State) -> State:
    """Searches the same episodes until they yield nothing new."""
    for _ in range(_MAX_REVISIONS):
        before, state = state.mdp.n_states, learn(tools, state, final=True)
        if state.mdp.n_states == before:
            break
    return state


def concluded(tools: Tools, state: State) -> State:
    state = revised_fully(tools, state)
    reason = endings.obstacle(tools.settings, state) or "logged"
    return replace(state, ending=slow_tests(tools, state, reason))


def kept_trajectories(state: State, env: BatchEnv) -> Trajectories:
    episodes = state.history.episodes
    if not len(episodes):
        raise PCIDError("No whole episode is kept: none has run.")
    kept, seen = state.perception.current.observations.as_they_came(episodes.lengths)
    if not len(kept):
        raise PCIDError(
            "No whole episode is kept: to save memory, each has lost some observations."
        )
    durations, terminated = episodes.durations[kept], episodes.terminated[kept]
    if not episodic(env):
        # Its episodes end at the horizon, where another's would have gone on.
        terminated |= (durations == episodes.horizon) & ~episodes.truncated[kept]
    ends, encoded = (
        Endings(durations, terminated, episodes.truncated[kept]),
        state.history.featurizer,
    )
    filler = None if encoded and encoded.encoder else getattr(env, "filler", None)
    steps = seen, episodes.actions[kept], episodes.rewards[kept].astype(float)
    return Trajectories._with_endings(steps, episodes.n_actions, ends, filler)


def _playing(actions: Indices, n_actions: int) -> Request:
    n, horizon = actions.shape
    return Request.scripted(n, horizon, n_actions, lambda level, *_: actions[:, level].copy())


def _without_copies(log: Trajectories, contents: Array) -> Indices:
    """The episodes to learn from. With copies among them, noise would seem to repeat."""
    firsts = np.sort(np.unique(contents, return_index=True)[1])
    if len(firsts) == len(log):
        return firsts
    levels = np.arange(log.horizon + 1)
    shown = [[hash(each.tobytes()) for each in log.observations[episode]] for episode in firsts]
    numbers = np.unique(shown, return_inverse=True)[1].reshape(len(firsts), -1)
    # Where observations repeat, whole episodes may do so by chance.
    if symbols_recur(np.where(levels <= log.lengths[firsts, None], numbers, -1)):
        return np.arange(len(log))
    logger.warning(f"Left out {len(log) - len(firsts):,} duplicates of the log's episodes.")
    return firsts


def _contents(log: Trajectories, episode: int) -> bytes:
    shown = log.observations[episode, : log.lengths[episode] + 1]
    arrays = shown, log.actions[episode], log.rewards[episode], log.terminated[episode]
    return hashlib.blake2b(b"".join(each.tobytes() for each in arrays), digest_size=12).digest()
