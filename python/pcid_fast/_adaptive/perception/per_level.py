"""A Gaussian mixture for each level, as in the paper, for states that look different at each."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from pcid_fast._adaptive.episodes import Episodes
from pcid_fast._adaptive.growth import LastRun
from pcid_fast._adaptive.observations import Observations
from pcid_fast._adaptive.perception.learned import Learned
from pcid_fast._adaptive.perception.mixture import search
from pcid_fast._adaptive.perception.mixture.editor import Dataset, Editor
from pcid_fast._adaptive.settings import Tools
from pcid_fast._model.filtering import labels_of


@dataclass(frozen=True, eq=False)
class PerLevel(Learned):
    @classmethod
    def afresh(
        cls, tools: Tools, episodes: Episodes, observations: Observations, absolute: bool
    ) -> Self:
        data = Dataset.unlabelled(tools, episodes, observations)
        levels = (replace(data, level=level) for level in range(episodes.horizon + 1))
        mixtures = tuple(search.start(each, absolute).mixture for each in levels)
        return cls.of(tools, episodes, observations, mixtures)

    def _searched(self, tools: Tools, episodes: Episodes, final: bool, n_old: int) -> Self:
        new = self
        for level in range(len(self.mixtures)):
            new = new._searched_at(tools, episodes, final, level)
        return new

    def _searched_at(self, tools: Tools, episodes: Episodes, final: bool, level: int) -> Self:
        mixtures, amount = list(self.mixtures), search.amount_of_data(self.mdp, level)
        if not search.is_due(old := mixtures[level], amount):
            return self
        tools.tick()
        editor = Editor(replace(self.dataset(tools, episodes, final), level=level), old)
        search.thoroughly(editor, tools.regressor, amount)
        mixtures[level] = editor.mixture
        if len(editor) > len(old) and level < episodes.horizon:
            # New states are new pasts, which may tell the next level's apart.
            mixtures[level + 1] = replace(mixtures[level + 1], searched=LastRun())
        new = replace(self, mixtures=tuple(mixtures))
        if not editor.relabelled:
            return new
        labels, first = self.mdp.labels.copy(), self.observations.first
        labels[:first, level] = np.append(editor.renamed, -1)[labels[:first, level]]
        seen, no_actions = mixtures[level].candidates, episodes.actions[first:, :0]
        labels[first:, level] = labels_of(tools.kernels, None, seen, no_actions)[:, 0]
        return new._with_labels(tools.kernels, episodes, labels)
