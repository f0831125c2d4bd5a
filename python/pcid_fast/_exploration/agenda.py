"""What to collect next: thin first, so that a small budget reaches the horizon, and then deep."""

from collections.abc import Iterator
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

FINDING = ("anywhere", "thin", "states")
"""The reasons for which episodes are run until the states are known."""


def latent_mdp(context: Context, settings: Settings, known: Knowledge) -> LatentMDP:
    same = known.states.same_numbers
    shares_rewards = same and settings.stationary is not False
    return LatentMDP(context.tuning, known.dynamics, known.eras, same, shares_rewards)


@dataclass(frozen=True)
class Agenda:
    context: Context
    settings: Settings
    known: Knowledge
    mdp: LatentMDP

    def to_find_states(self) -> tuple[str, Request] | None:
        return self._first_worthwhile(self._needs_of_states())

    def to_refine(self) -> tuple[str, Request] | None:
        """Checks that sharing hides nothing, then buys accuracy, and last settles the best plan."""
        context, mdp, epsilon = self.context, self.mdp, self.settings.epsilon
        if mdp.n_eras < len(mdp.eras):
            found = self._first_worthwhile(iter([("sharing", needs.to_check_sharing(mdp), False)]))
            if found:
                return found
        value, doubt, rivals = steering.value_and_doubt(context, mdp, self._beliefs)
        found = self._first_worthwhile(iter([("accuracy", needs.for_accuracy(mdp, epsilon, value), False)]))
        affordable = self.known.schedule.doubt_episodes < context.tuning.doubt_episodes / epsilon**2
        if found or doubt <= context.tuning.doubt * epsilon or not affordable:
            return found
        return "doubt", Request(self._batch_size, rivals, None, len(mdp.eras))

    def to_look_harder(self) -> tuple[str, Request] | None:
        """While states were found only lately, or nothing has paid, more may be hiding."""
        tuning, schedule, epsilon = self.context.tuning, self.known.schedule, self.settings.epsilon
        enough = tuning.least_episodes / epsilon
        if self._beliefs:
            enough = max(enough, tuning.quiet_growth * schedule.changed_at)
        if not self.mdp.saw_reward:
            longer = tuning.patience_without_reward * schedule.settled_at
            enough = max(enough, longer, tuning.least_without_reward / epsilon)
        if self.known.store.episodes >= enough:
            return None
        visits = 1.0
        while visits <= tuning.visits_step * self.mdp.shared.visits.max():
            need = needs.in_each_era(self.mdp, visits)
            if steering.chance_of_use(self.context, self.mdp, need) >= tuning.easy_chance:
                break
            visits *= tuning.visits_step
        need = needs.in_each_era(self.mdp, visits * tuning.visits_step)
        request = steering.toward(self.context, self.mdp, need, self._batch_size, self._beliefs)
        return "patience", replace(request, episodes=self._batch_size)

    def _needs_of_states(self) -> Iterator[tuple[str, Need, bool]]:
        """Each with its reason, and whether it can wait once it is not easy to meet."""
        mdp, tuning, epsilon = self.mdp, self.context.tuning, self.settings.epsilon
        if self._beliefs:
            enough = needs.to_tell_states_apart(mdp, epsilon)
            if mdp.same_numbers:
                yield "anywhere", needs.at_any_level(mdp, tuning.pooled_visits / epsilon), True
        else:
            # Where there are few pairs, a second and third try cost little.
            pairs = mdp.own.width * mdp.own.n_actions
            enough = float(np.clip(tuning.cheap_visits / epsilon / pairs, 1, tuning.most_cheap_visits / epsilon))
        if mdp.same_numbers or not self._beliefs:
            yield "thin", needs.in_each_era(mdp, 1), True
        visits = np.round(enough + needs.against_surprise(mdp, epsilon))
        yield "states", needs.in_each_era(mdp, visits), False

    def _first_worthwhile(self, options: Iterator[tuple[str, Need, bool]]) -> tuple[str, Request] | None:
        context, schedule = self.context, self.known.schedule
        for reason, need, can_wait in options:
            bar = context.tuning.easy_chance if can_wait else self.least_chance
            if reason not in schedule.abandoned and steering.chance_of_use(context, self.mdp, need) >= bar:
                return reason, steering.toward(context, self.mdp, need, self._batch_size, self._beliefs)
        return None

    @property
    def least_chance(self) -> float:
        """A state that is harder to reach than this is neglected."""
        patient = self.known.schedule.settled_at and not self.mdp.saw_reward
        return self.settings.epsilon / 2 / (self.context.tuning.patience_without_reward if patient else 1)

    @property
    def _beliefs(self) -> bool:
        return not isinstance(self.known.states, LookTable)

    @property
    def _batch_size(self) -> int:
        tuning, store = self.context.tuning, self.known.store
        if not store.episodes:
            return tuning.smallest_batch
        size = np.clip(store.episodes * tuning.batch_share, tuning.smallest_batch, tuning.largest_batch)
        if self._beliefs:
            room = tuning.batch_bytes // (store.table[0].nbytes * (store.horizon + 1))
            size = min(size, max(room, tuning.smallest_batch // 4))
        return int(size)
