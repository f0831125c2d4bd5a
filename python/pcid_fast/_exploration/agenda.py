"""What to collect next: thin first, so that a small budget reaches the horizon, and then deep."""

import bisect
import functools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from pcid_fast._dynamics import needs, steering
from pcid_fast._dynamics.latent import LatentMDP
from pcid_fast._dynamics.needs import Need
from pcid_fast._dynamics.steering import Request
from pcid_fast._exploration.knowledge import Knowledge
from pcid_fast._exploration.look_table import LookTable
from pcid_fast._exploration.settings import Settings
from pcid_fast._tuning import Context
from pcid_fast._verdict.measurement import visits_to_show

FINDING = ("anywhere", "thin", "rewards", "states", "untried")
"""The reasons for which episodes are run until the states are known."""


def latent_mdp(context: Context, settings: Settings, known: Knowledge) -> LatentMDP:
    same = known.states.same_numbers
    shares_rewards = same and settings.stationary is not False
    return LatentMDP(context.tuning, known.dynamics, known.eras, same, shares_rewards)


@dataclass(frozen=True)
class Agenda:
    """Each `to_` method gives a reason and a request, or None if it has nothing to ask for."""

    context: Context
    settings: Settings
    known: Knowledge

    @functools.cached_property
    def mdp(self) -> LatentMDP:
        return latent_mdp(self.context, self.settings, self.known)

    def to_find_states(self) -> tuple[str, Request] | None:
        return self._first_worthwhile(self._needs_of_states())

    def to_refine(self) -> tuple[str, Request] | None:
        """Checks that sharing hides nothing, then buys accuracy, and last settles the best plan."""
        context, mdp, epsilon = self.context, self.mdp, self.settings.epsilon
        if mdp.n_eras < len(mdp.eras):
            found = self._first_worthwhile(
                [("sharing", needs.to_check_sharing(mdp), self.least_chance)]
            )
            if found:
                return found
        value, doubt, rivals = steering.value_and_doubt(context, mdp, self._beliefs)
        found = self._first_worthwhile(
            [("accuracy", needs.for_accuracy(mdp, epsilon, value), self.least_chance)]
        )
        tuning, spent = context.tuning, self.known.schedule.doubt_episodes
        cheap = spent < tuning.cheap_doubt_share * self.known.episodes
        tolerated = (tuning.cheap_doubt if cheap else tuning.doubt) * epsilon
        if found or doubt <= tolerated or spent >= tuning.doubt_episodes / epsilon**2:
            return found
        return "doubt", Request(self.batch_size, rivals, None, len(mdp.eras))

    def to_look_further(self) -> tuple[str, Request] | None:
        """Few episodes say little, and least if they have shown only one state."""
        tuning, mdp = self.context.tuning, self.mdp
        enough = tuning.least_episodes
        if self._beliefs:
            enough = tuning.least_with_one_state if mdp.own.width == 1 else enough
        return self._evenly_until(enough / self.settings.epsilon)

    def to_make_sure(self) -> tuple[str, Request] | None:
        """While states were found only lately, or nothing has paid, more may be hiding."""
        tuning, schedule, mdp = self.context.tuning, self.known.schedule, self.mdp
        epsilon, confidence = self.settings.epsilon, self.settings.confidence
        if confidence is not None:
            visits = visits_to_show(epsilon, self.sightings, confidence)
            pooled = mdp.n_eras == 1 and (mdp.saw_reward or self.settings.stationary)
            need = needs.in_each_era(mdp, visits) if pooled else needs.at_each_level(mdp, visits)
            if found := self._first_worthwhile([("confidence", need, self.least_chance)]):
                return found
        floors = [schedule.work_until, tuning.quiet_growth * schedule.changed_at]
        if self._beliefs:
            floors.append(tuning.least_learned_episodes / epsilon)
        if mdp.mostly_apart:
            each = tuning.episodes_per_learned_pair if self._beliefs else tuning.episodes_per_pair
            floors.append(each * mdp.own.width * mdp.own.n_actions / epsilon)
        if not mdp.saw_reward:
            floors.append(tuning.least_without_reward / epsilon)
            floors.append(tuning.patience_without_reward * schedule.settled_at)
        return self._evenly_until(max(floors))

    @property
    def sightings(self) -> int:
        """How often a new state must turn up to be noticed."""
        return self.context.tuning.sightings_to_split if self._beliefs else 1

    def fewest_visits(self, least_chance: float) -> int:
        """Of the pairs that an episode gets to with this chance. Levels pool only in one era."""
        mdp = self.mdp
        pooled = mdp.n_eras == 1
        counts = np.unique((mdp.shared if pooled else mdp.own).visits)

        def within_reach(count: float) -> bool:
            need = (needs.in_each_era if pooled else needs.at_each_level)(mdp, count + 1)
            return steering.chance_of_use(self.context, mdp, need) >= least_chance

        return int(counts[bisect.bisect_left(counts[:-1], True, key=within_reach)])

    def _evenly_until(self, episodes: float) -> tuple[str, Request] | None:
        """Spreads episodes over the pairs that have had fewest visits at their own level."""
        context, mdp, visits = self.context, self.mdp, 1.0
        if self.known.store.episodes >= episodes:
            return None
        while visits <= mdp.own.visits.max():
            need = needs.at_each_level(mdp, visits)
            if steering.chance_of_use(context, mdp, need) >= context.tuning.easy_chance:
                break
            visits *= context.tuning.visits_step
        need = needs.at_each_level(mdp, visits * context.tuning.visits_step)
        request = steering.toward(context, mdp, need, self.batch_size, self._beliefs)
        return "patience", replace(request, episodes=self.batch_size)

    def _needs_of_states(self) -> Iterator[tuple[str, Need, float]]:
        """Each with its reason, and the chance of use below which it is not worth an episode."""
        mdp, tuning, epsilon = self.mdp, self.context.tuning, self.settings.epsilon
        easy, worthwhile = tuning.easy_chance, self.least_chance
        if self._beliefs:
            enough = needs.to_tell_states_apart(mdp, epsilon)
            if mdp.same_numbers:
                yield "anywhere", needs.at_any_level(mdp, tuning.pooled_visits / epsilon), easy
        else:
            # Where there are few pairs, a second and third try cost little.
            pairs = mdp.own.width * mdp.own.n_actions
            enough = float(
                np.clip(
                    tuning.cheap_visits / epsilon / pairs, 1, tuning.most_cheap_visits / epsilon
                )
            )
        if mdp.same_numbers or not self._beliefs:
            yield "thin", needs.in_each_era(mdp, 1), easy
        extra = needs.against_surprise(mdp, epsilon)
        # In noise the same visits partly serve both ends, so less than their sum will do.
        visits = np.round((enough**2 + extra**2) ** 0.5 if self._beliefs else enough + extra)
        if mdp.same_numbers and mdp.n_eras == len(mdp.eras):
            # Each level needs visits of its own, so a small budget must not all go to the first.
            yield "thin", needs.in_each_era(mdp, 1), worthwhile
            yield "rewards", needs.in_each_era(mdp, visits * mdp.best_paid_level), worthwhile
            yield "states", needs.in_each_era(mdp, np.minimum(visits, 2)), worthwhile
        yield "states", needs.in_each_era(mdp, visits), worthwhile
        if mdp.same_numbers:
            # Among hundreds of starts each is rare, but a plan that is stuck in a few loses much.
            yield "untried", needs.at_any_level(mdp, 1), worthwhile * tuning.untried_share

    def _first_worthwhile(
        self, options: Iterable[tuple[str, Need, float]]
    ) -> tuple[str, Request] | None:
        context, schedule = self.context, self.known.schedule
        for reason, need, bar in options:
            if (
                reason not in schedule.abandoned
                and steering.chance_of_use(context, self.mdp, need) >= bar
            ):
                return reason, steering.toward(
                    context, self.mdp, need, self.batch_size, self._beliefs
                )
        return None

    @property
    def least_chance(self) -> float:
        """A state that is harder to reach than this is neglected."""
        patient = self.known.schedule.settled_at and not self.mdp.saw_reward
        return (
            self.settings.epsilon
            / 2
            / (self.context.tuning.patience_without_reward if patient else 1)
        )

    @property
    def _beliefs(self) -> bool:
        return not isinstance(self.known.states, LookTable)

    @property
    def batch_size(self) -> int:
        tuning, store = self.context.tuning, self.known.store
        if not store.episodes:
            return tuning.smallest_batch
        size = np.clip(
            store.episodes * tuning.batch_share, tuning.smallest_batch, tuning.largest_batch
        )
        if self._beliefs:
            room = tuning.batch_bytes // (store.table[0].nbytes * (store.horizon + 1))
            size = min(size, max(room, tuning.smallest_batch // 4))
        return int(size)
