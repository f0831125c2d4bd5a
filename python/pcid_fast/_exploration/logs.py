"""Learns from recorded episodes as if they were being collected, a batch at a time."""

from dataclasses import replace

import numpy as np

from pcid_fast._checks import PCIDError
from pcid_fast._dynamics.steering import Request
from pcid_fast._encoder import Encoder
from pcid_fast._exploration import judging
from pcid_fast._exploration.agenda import Agenda
from pcid_fast._exploration.collector import Collector
from pcid_fast._exploration.knowledge import Knowledge
from pcid_fast._exploration.review import Reviewer, absorb
from pcid_fast._exploration.rounds import hopeless, reviewed
from pcid_fast._trajectories import Trajectories
from pcid_fast._types import Array


class _Replay:
    """A log as a `BatchEnv`. Each reset takes the next episodes, whatever actions follow."""

    def __init__(self, log: Trajectories) -> None:
        self.horizon, self.n_actions, self._log = log.horizon, log.n_actions, log
        self._episodes, self._level = slice(0, 0), 0

    def reset(self, n: int, seed: int) -> Array:
        self._episodes, self._level = slice(self._episodes.stop, self._episodes.stop + n), 0
        return self._log._observed(self._episodes, 0)

    def step(self, actions: Array) -> tuple[Array, Array]:
        self._level += 1
        rewards = self._log.rewards[self._episodes, self._level - 1]
        return self._log._observed(self._episodes, self._level), rewards


def read_log(reviewer: Reviewer, log: Trajectories, encoder: Encoder | None) -> Knowledge:
    context, known = reviewer.context, Knowledge.of_nothing(log.horizon, log.n_actions)
    collector, over = (
        Collector(_Replay(log), encoder),
        np.arange(log.horizon) >= log.lengths[:, None],
    )
    # After the end every action does the same, so none of them is left untried.
    actions = np.where(over, context.rng.integers(log.n_actions, size=over.shape), log.actions)
    while (first := known.logged) < len(log) and not hopeless(reviewer, known):
        n = min(Agenda(context, reviewer.settings, known).batch_size, len(log) - first)
        plan = known.dynamics.best_plan(context.kernels, np.zeros(known.dynamics.shape))
        batch = collector.run(context, known, Request(n, plan, None, 0), actions[first : first + n])
        known = replace(known, featurizer=collector.featurizer, logged=first + n)
        known = reviewed(reviewer, absorb(context, known, batch)[0], audit=False)
    return known


def concluded(reviewer: Reviewer, known: Knowledge) -> Knowledge:
    """No more episodes will come, so it searches the same ones until they yield nothing new."""
    for _ in range(reviewer.context.tuning.passes):
        before = known.n_states
        known = reviewed(reviewer, known.searching_again(), audit=True)
        if known.n_states == before:
            break
    missed = judging.level_with_missed_states(reviewer.context, known)
    return known.scheduling(ending=hopeless(reviewer, known) or "logged", missed_level=missed)


def kept_trajectories(known: Knowledge) -> Trajectories:
    store, width = known.store, known.store.horizon + 1
    episodes = store.places // width
    whole = np.bincount(episodes, minlength=store.episodes) == width
    if known.featurizer is None or not whole.any():
        cause = (
            "to save memory, each has lost some observations" if store.episodes else "none has run"
        )
        raise PCIDError(f"No whole episode is kept: {cause}.")
    seen = known.featurizer.restore(store.table[store.rows[whole[episodes]]])
    observations = seen.reshape(-1, width, *known.featurizer.shape)
    return Trajectories(
        observations, store.actions[whole], store.rewards[whole].astype(np.float64), known.n_actions
    )
