"""Chooses the kind of perception. It starts with exact symbols, and tries rivals now and then."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from pcid_fast._adaptive.episodes import Episodes
from pcid_fast._adaptive.growth import LastRun
from pcid_fast._adaptive.mdp import CountedMDP
from pcid_fast._adaptive.observations import Observations
from pcid_fast._adaptive.perception import clustering, distractors, outliers, pooling
from pcid_fast._adaptive.perception.action_labelled import ActionLabelled
from pcid_fast._adaptive.perception.comparison import (
    MANY_SYMBOLS,
    MARGIN,
    Comparison,
    symbols_span_levels,
)
from pcid_fast._adaptive.perception.determinism import LabelledSteps
from pcid_fast._adaptive.perception.exact import Exact
from pcid_fast._adaptive.perception.gaussian import Gaussian
from pcid_fast._adaptive.perception.learned import Learned
from pcid_fast._adaptive.perception.missed import repeats_matter
from pcid_fast._adaptive.perception.mixture import search
from pcid_fast._adaptive.perception.mixture.mixture import Mixture
from pcid_fast._adaptive.perception.per_level import PerLevel
from pcid_fast._adaptive.perception.protocol import Perception
from pcid_fast._adaptive.settings import Tools
from pcid_fast._checks import logger
from pcid_fast._model.dynamics import NEARLY_DETERMINISTIC
from pcid_fast._statistics import bayes
from pcid_fast._statistics.repeats import symbols_recur

_FIRST_COMPARISON = 150
"""Episodes. Before this, every kind finds too little to be compared."""
_GROWTH = 2.0
"""Of the episodes or the symbols between comparisons, so that all cost twice the last."""
_FINAL_GROWTH = 1.3
"""The same before a stop."""
_AMPLE_TRIES = 100
"""Of a typical pair. With so many, merging exact observations would make no plan better."""
_SEEMS_RANDOM = 0.04
"""The chance that two tries of a pair disagree. With less, observations label well enough."""


@dataclass(frozen=True, eq=False)
class PerceptionChoice:
    current: Perception
    compared: LastRun = field(default_factory=LastRun)
    touching_since: int = 0
    """The episodes when many symbols began to touch, or 0 if they do not."""

    @classmethod
    def start(cls, tools: Tools, episodes: Episodes, stored: Observations) -> "PerceptionChoice":
        return cls(Exact(stored) if stored.distinct else Gaussian.afresh(tools, episodes, stored))

    @property
    def continuous(self) -> bool:
        """Whether symbols have gone on touching while the episodes doubled, as slices of a
        continuous state do. Those that are still being told apart touch for less long."""
        if not (self.touching_since and _many_touch(self.current)):
            return False
        episodes = len(self.current.symbols.labels)
        return episodes >= _GROWTH * max(self.touching_since, _FIRST_COMPARISON)

    def revised(
        self,
        tools: Tools,
        episodes: Episodes,
        states: CountedMDP,
        partial: bool,
        final: bool,
        live: bool,
    ) -> "PerceptionChoice":
        """
        Args:
            states: What inference last made of the symbols.
            partial: Whether it found that earlier symbols say something that the last does not.
            live: Whether more episodes can be had. Otherwise no observation may be lost.
        """
        current = self.current.revised(tools, episodes, final)
        if isinstance(current, Gaussian) and len(episodes) >= _FIRST_COMPARISON:
            current = current.retempered(
                tools, episodes, states.width > max(self.current.symbols.sizes)
            )
        new = self._with(current, len(episodes))
        current, crowded = new.current, states.crowded_level(tools.settings.state_limit) is not None
        if isinstance(current, Exact) and not current.is_workable(states, crowded):
            logger.debug("Observations do not repeat, so symbols are learned")
            return replace(new, current=_learned(tools, episodes, current.observations, live))
        if not (crowded or new.continuous or new._comparison_is_due(len(episodes), final)):
            return new
        if isinstance(current, Exact):
            # Under a partial view, what seems not to matter now may matter later.
            countable = distractors.are_countable(current.symbols, episodes.n_actions)
            kept = countable and (partial or current.has_unseen_endings)
            rival = (
                None
                if kept
                else _without_distractors(tools, episodes, current, states, self.compared.size)
            )
        else:
            assert isinstance(current, Learned)
            comparison = Comparison(tools, episodes, current, new.continuous, self.compared.size)
            proposals = (propose(comparison) for propose in _RIVALS[type(current)])
            rival = next(filter(None, proposals), None)
        new = new._with(rival or current, len(episodes))
        return replace(new, compared=LastRun(len(episodes), max(new.current.symbols.sizes)))

    def with_mixtures(self, change: Callable[[Mixture], Mixture]) -> "PerceptionChoice":
        if not isinstance(current := self.current, Learned):
            return self
        return replace(
            self, current=replace(current, mixtures=tuple(map(change, current.mixtures)))
        )

    def _comparison_is_due(self, episodes: int, final: bool) -> bool:
        last, size = self.compared, max(self.current.symbols.sizes)
        if final:
            return episodes >= _FINAL_GROWTH * last.episodes
        grown = episodes >= _GROWTH * last.episodes or size > _GROWTH * max(last.size, MANY_SYMBOLS)
        return grown and episodes >= _FIRST_COMPARISON

    def _with(self, current: Perception, episodes: int) -> "PerceptionChoice":
        since = self.touching_since
        if _many_touch(current):
            since = since or episodes
        # Absolute values are tried because symbols touch, and are slow to show if they still do.
        elif not (isinstance(current, Learned) and current.mixtures[0].absolute):
            since = 0
        return replace(self, current=current, touching_since=since)


def _many_touch(perception: Perception) -> bool:
    if not isinstance(perception, Gaussian | PerLevel):
        return False
    return max(perception.mixtures, key=len).many_touch(perception.observations.table.shape[1])


def _learned(tools: Tools, episodes: Episodes, stored: Observations, may_pool: bool) -> Gaussian:
    assert stored.featurizer
    first = pooling.first_pooling(stored.featurizer.shape) if may_pool else None
    return Gaussian.afresh(tools, episodes, stored.by_visit(tools.kernels, first))


def _without_distractors(
    tools: Tools, episodes: Episodes, exact: Exact, states: CountedMDP, size_before: float
) -> Perception | None:
    stored, tries = exact.observations, states.pooled.visits
    if not tries.any() or np.median(tries[tries > 0]) >= _AMPLE_TRIES:
        return None
    if states.transitions.mean_agreement() >= NEARLY_DETERMINISTIC:
        # Nothing moves by itself. A background may still differ between episodes or levels.
        plain = np.ptp(stored.rows[:, 0]) == 0 and symbols_span_levels(states)
        if plain or len(stored.table) <= MARGIN * size_before:
            return None
    # Searched to the end, since a state that it has yet to find would count against it.
    rival = _learned(tools, episodes, stored, may_pool=False).revised(tools, episodes, final=True)
    crowded = states.crowded_level(tools.settings.state_limit) is not None
    if not (crowded or distractors.could_show_likeness(states, rival.mdp)):
        return None
    evidence = tools.kernels, episodes, stored.rows, rival.mdp, states.labels
    return rival if distractors.drops_only_distractors(*evidence) else None


def _exact_again(test: Comparison) -> Perception | None:
    """Undoes a merge of observations that repeat, once they have shown that they differ."""
    data = replace(test.data, delayed=test.present.mdp.delayed_rewards(test.episodes))
    stored = repeats_matter(data) and data.observations.deduplicated(
        test.tools.kernels, test.episodes.ended
    )
    if stored and len(stored.table) <= test.tools.settings.state_limit:
        return Exact(stored) if symbols_recur(stored.rows) else None
    return None


def _with_finer_pooling(test: Comparison) -> Perception | None:
    stalled = test.continuous or test.present.mdp.width <= MARGIN * max(test.size_before, 1)
    if stalled and (finer := pooling.finer_if_needed(test.data)):
        return Gaussian.afresh(test.tools, test.episodes, finer)
    return None


def _labelled_by_actions(test: Comparison) -> Perception | None:
    tools, episodes, present = test.tools, test.episodes, test.present
    random = 1 - present.mdp.transitions.mean_agreement() > _SEEMS_RANDOM
    if present.mdp.levels_differ or not (random or present.tail_dof or present.size == 1):
        return None
    rival = ActionLabelled.beside(present, tools, episodes)
    # Where each level has its own observations, every prefix leads to new ones.
    if not symbols_span_levels(rival.mdp):
        return None
    steps = LabelledSteps(tools, episodes, rival)
    if steps.are_random() or not steps.predict_better_than(present):
        return None
    if present.size == 1:
        # Observations have not failed yet, and take half the episodes once a few states are known.
        seeded = search.start(test.data, test.absolute, rival.mixtures[0].labels).mixture
        return Gaussian.of(tools, episodes, present.observations, (seeded,))
    if rival.missed_level(tools, episodes) is not None:
        return None
    mdp = CountedMDP.empty(episodes, tools.settings.stationary)
    return replace(
        rival, mdp=mdp.relabelled(tools.kernels, episodes, rival.mdp.labels, rival.mdp.n_states)
    )


def _labelled_by_observations(test: Comparison) -> Perception | None:
    tools, episodes, present = test.tools, test.episodes, test.present

    def is_refuted(labelled: Learned) -> bool:
        random = LabelledSteps(tools, episodes, labelled).are_random()
        return random or labelled.missed_level(tools, episodes) is not None

    if not is_refuted(present):
        return None
    # One wrong outcome mislabels all that follows it, and then looks like a random world.
    if not is_refuted(again := ActionLabelled.beside(present, tools, episodes)):
        return again
    logger.debug("Action prefixes do not determine the states")
    return Gaussian.afresh(tools, episodes, present.observations)


def _with_outliers_imputed(test: Comparison) -> Perception | None:
    present, (mixture,) = test.present, test.present.mixtures
    if test.tools.regressor != "linear" or not (new := outliers.refitted(test.data, mixture)):
        return None
    rival = Gaussian.of(test.tools, test.episodes, present.observations, (new,))
    if mixture.gaussians.body:
        return rival
    gain = replace(test, present=rival).gain
    return rival if bayes.accepts("impute outliers", gain, to_beat=test.gain) else None


def _clustered(test: Comparison) -> Perception | None:
    if mixture := clustering.clustered(test.data, test.present.mixtures[0], test.present.mdp):
        return Gaussian.of(test.tools, test.episodes, test.present.observations, (mixture,))
    return None


def _with_absolute_values(test: Comparison) -> Perception | None:
    stored = test.present.observations
    # With observations of each level's own, symbols touch too. They are no continuum while each
    # could have a direction to itself, so a mixture for each level is tried first.
    few = test.present.mdp.same_numbers and test.present.mdp.width <= stored.table.shape[1]
    if test.continuous and few and (apart := _for_each_level(test)):
        return apart
    if test.favours_absolute_values():
        return Gaussian.afresh(test.tools, test.episodes, stored, absolute=True)
    return None


def _for_each_level(test: Comparison) -> Perception | None:
    tools, episodes, stored = test.tools, test.episodes, test.present.observations
    if tools.settings.stationary or not test.favours_levels_apart():
        return None
    if mixture := test.with_the_levels_symbols():
        return Gaussian.of(tools, episodes, stored, (mixture,))
    return PerLevel.afresh(tools, episodes, stored, test.absolute)


_RIVALS: dict[type[Learned], tuple[Callable[[Comparison], Perception | None], ...]] = {
    Gaussian: (
        _exact_again,
        _with_finer_pooling,
        _with_outliers_imputed,
        _labelled_by_actions,
        _clustered,
        _with_absolute_values,
        _for_each_level,
    ),
    PerLevel: (_exact_again, _with_finer_pooling, _with_absolute_values),
    ActionLabelled: (_with_finer_pooling, _with_outliers_imputed, _labelled_by_observations),
}
"""For each kind, what is tried in turn. The first rival that passes its test takes over."""
