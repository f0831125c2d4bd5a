"""One Gaussian mixture for all levels: the usual kind for noisy observations."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from pcid_fast._adaptive.episodes import Episodes
from pcid_fast._adaptive.observations import Observations
from pcid_fast._adaptive.perception import occlusion
from pcid_fast._adaptive.perception.learned import Learned
from pcid_fast._adaptive.perception.mixture import search
from pcid_fast._adaptive.perception.mixture.editor import Dataset, Editor
from pcid_fast._adaptive.settings import Tools
from pcid_fast._kernels import Kernels
from pcid_fast._model.filtering import labels_of
from pcid_fast._statistics.context import Context
from pcid_fast._types import Array

_TAIL_DOF = 2.0
"""Bounds one frame's odds at about 1,000 to 1, which still shows a slip."""
_SPLIT_SHARE = 0.1
"""Of a symbol's visits. If more move to others at once, it stood for several states."""


@dataclass(frozen=True, eq=False)
class Gaussian(Learned):
    @classmethod
    def afresh(
        cls, tools: Tools, episodes: Episodes, observations: Observations, absolute: bool = False
    ) -> Self:
        """Grown from one symbol."""
        mixture = search.start(Dataset.unlabelled(tools, episodes, observations), absolute).mixture
        return cls.of(tools, episodes, observations, (mixture,))

    def retempered(self, context: Context, episodes: Episodes, states_are_hidden: bool) -> Self:
        """After a thorough search, decides whether labels carry a symbol through occluded frames.

        With hidden states, what passes for such a frame is another state with the same symbol.
        """
        kernels, searched = context.kernels, self.mixtures[0].searched.episodes == len(episodes)
        if self.tail_dof and states_are_hidden:
            return replace(self, tail_dof=None)._resmoothed(kernels, episodes)
        if self.tail_dof or states_are_hidden or not searched:
            return self
        data, noise = self.dataset(context, episodes), self.mixtures[0].gaussians.noise
        if not occlusion.is_common(data, self.mdp, self._seen, noise):
            return self
        # The second time, the prior is free of the false steps into occluded frames.
        new = replace(self, tail_dof=_TAIL_DOF)
        return new._resmoothed(kernels, episodes)._resmoothed(kernels, episodes)

    def _searched(self, tools: Tools, episodes: Episodes, final: bool, n_old: int) -> Self:
        tools.tick()
        (mixture,), mdp = self.mixtures, self.mdp
        data = replace(self.dataset(tools, episodes, final), delayed=mdp.delayed_rewards(episodes))
        if self.tail_dof:
            data = replace(data, occluded=occlusion.occluded_mask(data, mixture.candidates))
        editor, amount = Editor(data, mixture), search.amount_of_data(mdp)
        if search.is_due(mixture, amount):
            search.thoroughly(editor, tools.regressor, amount)
        else:
            search.at_the_frontier(editor, self.revised_at, n_old)
        new = replace(self, mixtures=(editor.mixture,))
        if not editor.relabelled:
            return new
        first, prior = self.observations.first, None if editor.renumbered else mdp.own
        kept = labels_of(tools.kernels, prior, new._seen, episodes.actions[first:])
        before = np.where(mdp.labels[first:] < 0, -1, mixture.labels)
        dropped = _still_valid(editor, before)[mdp.labels[:first]]
        new = new._with_labels(tools.kernels, episodes, np.vstack([dropped, kept]))
        return new._resmoothed(tools.kernels, episodes) if self.tail_dof else new

    def _resmoothed(self, kernels: Kernels, episodes: Episodes) -> Self:
        first = self.observations.first
        kept = self._smoothed(kernels, self._seen, episodes.actions[first:])
        return self._with_labels(kernels, episodes, np.vstack([self.mdp.labels[:first], kept]))


def _still_valid(editor: Editor, before: Array) -> Array:
    """Each symbol's new number for visits that cannot be read again, or −1 if it has been split.

    Their old labels would pass for random moves, or for a hidden state.
    """
    names = np.append(editor.renamed, -1).astype(np.int16)
    if editor.data.observations.first:
        slots, moved = before.ravel() % len(names), (names[before] != editor.labels).ravel()
        lost, held = (np.bincount(slots, each, len(names)) for each in (moved, None))
        names[lost > _SPLIT_SHARE * held] = -1
    return names
