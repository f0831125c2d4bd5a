"""Whether the actions alone determine the states.

A world that seems random may be a deterministic one under clutter. Then the action prefix predicts
the next observation better than the last observation does.
"""

import numpy as np

from pcid_fast._adaptive.episodes import Episodes
from pcid_fast._adaptive.perception.learned import Learned
from pcid_fast._adaptive.perception.mixture.editor import Editor
from pcid_fast._adaptive.symbols import SURE_LEAD
from pcid_fast._statistics import bayes
from pcid_fast._statistics.context import Context
from pcid_fast._statistics.visits import packed
from pcid_fast._types import Array

_TOLERANCE = 0.03
"""Nats a step by which one way must predict better. A slip in 50 steps gives 0.05."""
_MIN_AGREEMENT = 0.75
"""Of observations with their labels. Random outcomes give blended means, which few resemble."""
_MAX_REWARD_NOISE = 0.2
"""The share of the rewards' variance that the labels may leave unexplained."""
_MAX_STEPS = 20_000


class LabelledSteps:
    """Some steps, with the labels of their action prefixes and the states that they resemble."""

    def __init__(self, context: Context, episodes: Episodes, by_actions: Learned) -> None:
        data, self._kernels = by_actions.dataset(context, episodes), context.kernels
        editor, stored = Editor(data, by_actions.mixtures[0]), data.observations
        usable = ((data.labels[stored.first :] >= 0) & (stored.rows >= 0)).ravel()
        places = np.flatnonzero(usable[:-1] & usable[1:])
        places = places[places % (episodes.horizon + 1) < episodes.horizon]
        places = places[:: 1 + len(places) // min(_MAX_STEPS, editor.max_rows)]
        self._steps = steps = data.visits(places)
        self._rewards = episodes.rewards[steps.episodes, steps.levels].astype(np.float64)
        before, after = (
            editor.gaussians.head(context.kernels, table[rows])
            for table, rows in map(editor.inputs, (places, places + 1))
        )
        self._before, self._after = before.argmax(axis=1), after.argmax(axis=1)
        leads = after.max(axis=1) - after[np.arange(len(places)), steps.next_states]
        self._plainly_after = np.where(leads > SURE_LEAD, self._after, steps.next_states)

    def are_random(self) -> bool:
        """Whether the rewards or the next observations refute the labels."""
        steps, rewards = self._steps, self._rewards
        if not len(steps):
            return False
        cells = self._kernels.number_distinct(steps.situations)[1]
        unexplained = rewards - (np.bincount(cells, rewards) / np.bincount(cells))[cells]
        if np.ptp(rewards) and unexplained.var() > _MAX_REWARD_NOISE * rewards.var():
            return True
        blended = np.mean(self._after == steps.next_states) < _MIN_AGREEMENT
        outcomes = self._after if blended else self._plainly_after
        gain, rival = (
            self._gain(each, outcomes, cells >= 0) for each in (self._before, steps.states)
        )
        bar = rival + (-_TOLERANCE if blended else _TOLERANCE) * len(steps)
        return bayes.accepts("say that moves are random", gain, to_beat=bar)

    def predict_better_than(self, present: Learned) -> bool:
        steps, labels = self._steps, present.mdp.labels
        now, then = (labels[steps.episodes, steps.levels + ahead] for ahead in (0, 1))
        now, sure = packed(present.mdp.ties[steps.levels], now), (now >= 0) & (then >= 0)
        # Once observations are known to mislead, these labels are safer, and need only do as well.
        margin = (-_TOLERANCE if present.tail_dof else _TOLERANCE) * np.count_nonzero(sure)
        # The prefix predicts a clock too, but no action changes that.
        control, present_control = (
            bayes.dependence(self._kernels, outcomes[sure], steps.actions[sure], states[sure])
            for outcomes, states in ((self._after, steps.states), (then, now))
        )
        if control <= present_control + min(margin, 0):
            return False
        gain, rival = (self._gain(each, self._after, sure) for each in (steps.states, now))
        return bayes.accepts("label visits by their action prefixes", gain, to_beat=rival + margin)

    def _gain(self, states: Array, outcomes: Array, rows: Array) -> float:
        """What some states and the actions say of what follows."""
        pairs = np.where(rows, packed(states, self._steps.actions), -1)
        return bayes.dependence(self._kernels, outcomes, pairs, 0 * pairs)
