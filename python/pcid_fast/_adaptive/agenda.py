"""What to collect next, and when there is nothing left to collect."""

import bisect
import functools
from dataclasses import dataclass, replace

import numpy as np

from pcid_fast._adaptive import needs, steering
from pcid_fast._adaptive.knowledge import Knowledge
from pcid_fast._adaptive.latent import LatentMDP
from pcid_fast._adaptive.memory.atlas import Atlas
from pcid_fast._adaptive.memory.expeditions import Expeditions
from pcid_fast._adaptive.needs import STAGES
from pcid_fast._adaptive.settings import Settings
from pcid_fast._adaptive.steering import SMALLEST_BATCH, Request
from pcid_fast._statistics.context import Context

DOUBT, PATIENCE = len(STAGES), len(STAGES) + 1
"""The stages that follow those of the need."""
LARGEST_BATCH = 512
"""Also the most copies of a Gymnasium environment that are made."""
_BATCH_SHARE = 0.1
"""Of the episodes so far, so rounds grow as their logarithm and little is overspent."""
_BATCH_BYTES = 64 << 20
"""A batch's observations are all held until it is stored."""
_STEP_VALUES = 1 << 23
"""Of large pictures at one step. An environment holds several copies while it draws them."""
_DOUBT = 0.25
"""Times ε: the share of the value that chance in the counts may still cost."""
_DOUBT_EPISODES = 100.0, 10.0
"""Over ε²: the most for that, since noisy rewards of equal mean never settle; and where nothing but
noise shows, so that the doubt is more likely about a state that cannot be seen."""
_LEAST_EPISODES = 20.0, 1.5
"""Over ε, for each sighting that a state takes: in all, and for each pair if levels differ."""
_QUIET_GROWTH = 1.3
"""Of the episodes since the last discovery, before stopping."""
_EMPTY_HANDED = 3
"""With no reward or only one state, it runs this many times longer and seeks rarer states."""
_VISITS_STEP = 1.5
"""Between the counts that spare episodes fill up to. Smaller is more even, and slower."""
_ROUNDING = 1e-4
"""Of the returns' range. A plan that promises less above the best episodes is no better."""
_ROUTE_GROWTH = 3
"""Of the episodes since the machine last changed, after which routes are not getting through."""
_ALLOWANCE = 45.0, 2.0
"""What a random machine may take: episodes over ε², and their growth since the looks' last news."""
_STRAYING = 0.002
"""The chance that a step goes another way than before, up to which fixed routes mostly arrive."""


@dataclass(frozen=True)
class Agenda:
    context: Context
    settings: Settings
    known: Knowledge

    def __post_init__(self) -> None:
        object.__setattr__(self, "known", self.known.remembered)

    @functools.cached_property
    def mdp(self) -> LatentMDP:
        known, same = self.known, self.known.emissions.same_numbers
        shares_rewards = same and self.settings.stationary is not False
        traits = same, shares_rewards, known.noisy, bool(known.memory and known.memory.certain)
        return LatentMDP(self.context.kernels, known.dynamics, known.eras, *traits)

    def to_find_states(self) -> tuple[int, Request] | None:
        """The first stage that has something within reach, and a request for it."""
        known = self.known
        quiet = len(known.episodes) > _ROUTE_GROWTH * known.schedule.discovered_at
        # A false merge looks as certain as a true one, until a plan that relies on it is run.
        if self.plan_has_failed:
            rivals = steering.doubt(self.context, self.mdp)[1]
            return DOUBT, Request(self.batch_size, rivals, self.mdp.shared)
        if self._expeditions and not quiet and self._expeditions.due:
            return 0, self._by_routes(self._expeditions)
        return self._first_worthwhile(refining=False)

    def to_refine(self) -> tuple[int, Request] | None:
        """Checks that sharing hides nothing and buys accuracy, and last settles the best plan."""
        return self._first_worthwhile(refining=True) or self.to_settle_doubt()

    def to_settle_doubt(self) -> tuple[int, Request] | None:
        if DOUBT in self.known.schedule.abandoned:
            return None
        doubt, rivals = steering.doubt(self.context, self.mdp)
        settled = doubt <= _DOUBT * self.settings.epsilon
        if self._has_unproven_plan:
            return DOUBT, Request(SMALLEST_BATCH, rivals, self.mdp.shared)
        return None if settled else (DOUBT, Request(self.batch_size, rivals, self.mdp.shared))

    def to_make_sure(self) -> tuple[int, Request] | None:
        """Until there are enough episodes, spreads them over the pairs with the fewest visits."""
        mdp, visits = self.mdp, 1.0
        if len(self.known.episodes) >= self.enough_episodes:
            return None
        if self._expeditions:
            return PATIENCE, self._by_routes(self._expeditions)
        easy = STAGES[0].least_chance / 10
        while visits <= mdp.own.visits.max():
            if steering.chance_of_use(mdp, needs.short_of(mdp, 0, visits)) >= easy:
                break
            visits *= _VISITS_STEP
        need = needs.short_of(mdp, 0, visits * _VISITS_STEP)
        request = steering.toward(self.context, mdp, need, self.batch_size)
        return PATIENCE, replace(request, episodes=self.batch_size)

    @property
    def predicted_value(self) -> float:
        return self.mdp.value + self.known.episodes.reward_origin * self.known.horizon

    @property
    def plan_has_failed(self) -> bool:
        known = self.known
        return bool(known.memory) and known.schedule.plan_failed_at == len(known.episodes)

    @property
    def allowance_used(self) -> float:
        """Where history only hints at the state, more episodes go on showing more states."""
        known, schedule = self.known, self.known.schedule
        if not known.memory or known.memory.certain:
            return 0
        least, growth = _ALLOWANCE[0] / self.settings.epsilon**2, _ALLOWANCE[1]
        return len(known.episodes) / max(
            least, growth * schedule.discovered_at, schedule.work_until
        )

    @property
    def enough_episodes(self) -> float:
        """Before which a fit does not end, however little it seems to need."""
        mdp, schedule = self.mdp, self.known.schedule
        least = self.episodes_to_believe_nothing
        if not mdp.saw_reward:
            least = max(least, _EMPTY_HANDED * schedule.settled_at)
        elif mdp.own.width > 1 or not mdp.noisy:
            least /= _EMPTY_HANDED
        if (memory := self.known.memory) and memory.has_stakes and memory.randomness > _STRAYING:
            # What seems random may follow from a cue that has not yet been seen often enough.
            least = max(least, _ALLOWANCE[0] / self.settings.epsilon**2)
        return max(least, schedule.work_until, _QUIET_GROWTH * schedule.discovered_at)

    @property
    def episodes_to_believe_nothing(self) -> float:
        """That there is no reward, or only one state. A faint or a rare one looks the same."""
        pairs = self.mdp.own.width * self.mdp.own.n_actions * self.known.levels_differ
        least = max(_LEAST_EPISODES[0], _LEAST_EPISODES[1] * pairs) * self.mdp.sightings
        return _EMPTY_HANDED * least / self.settings.epsilon

    def least_chance(self, stage: int = -1) -> float:
        """A state that is harder to reach than this is neglected."""
        patient = self.known.schedule.settled_at and not self.mdp.saw_reward
        chance = STAGES[stage].least_chance * self.settings.epsilon
        return (
            STAGES[0].least_chance / 10
            if stage == 0
            else chance / (_EMPTY_HANDED if patient else 1)
        )

    def has_let_down(self, stage: int, episodes: int, visits: float) -> bool | None:
        """Whether a stage's episodes have been of no use, or None while it is too soon to say."""
        if stage == DOUBT:
            blind = self.mdp.noisy and self.mdp.own.width == 1
            return episodes >= _DOUBT_EPISODES[blind] / self.settings.epsilon**2 or None
        promised = episodes * self.least_chance()
        # Of eight promised visits, chance gives under half one time in twenty.
        return None if promised < 8 else visits < promised / 2

    def fewest_visits(self, least_chance: float) -> int:
        """Of the pairs that an episode gets to with this chance. Levels pool only in one era."""
        mdp, pooled = self.mdp, self.mdp.n_eras == 1 and self.mdp.same_numbers
        counts = np.unique(mdp.pooled_visits if pooled else mdp.own.visits)

        def within_reach(count: float) -> bool:
            need = needs.short_of(mdp, (count + 1) * pooled, (count + 1) * (not pooled))
            return steering.chance_of_use(mdp, need) >= least_chance

        return int(counts[bisect.bisect_left(counts[:-1], True, key=within_reach)])

    @property
    def batch_size(self) -> int:
        episodes = self.known.episodes
        size = int(np.clip(len(episodes) * _BATCH_SHARE, SMALLEST_BATCH, LARGEST_BATCH))
        if self.known.noisy:
            room = _BATCH_BYTES // (episodes.table[0].nbytes * (episodes.horizon + 1))
            if episodes.lens:
                room = min(room, _STEP_VALUES // episodes.originals.shape[2])
            size = min(size, max(room, SMALLEST_BATCH // 4))
        return size

    @property
    def _has_unproven_plan(self) -> bool:
        """A deterministic machine's plan counts only once an episode has earned as much."""
        known = self.known
        if not (known.memory and known.memory.certain):
            return False
        unproven = self.predicted_value - known.proven_value
        return bool(unproven > _ROUNDING * np.ptp(known.episodes.returns))

    @functools.cached_property
    def _expeditions(self) -> Expeditions | None:
        known, memory = self.known, self.known.memory
        if memory is None or memory.randomness > _STRAYING:
            return None
        memory = memory.without_slips()
        atlas = Atlas(memory.machine, known.horizon, known.n_actions)
        table = None if known.noisy else known.episodes.table
        return Expeditions(self.context.kernels, memory, atlas, table, known.episodes.actions)

    def _by_routes(self, expeditions: Expeditions) -> Request:
        guide = expeditions.guide(self.context.rng)
        # Each new look opens the way to the next, so routes gain more from being planned often.
        size = min(self.batch_size, max(SMALLEST_BATCH, self.batch_size // 2))
        return Request.guided(size, self.known.horizon, self.known.n_actions, guide)

    def _first_worthwhile(self, refining: bool) -> tuple[int, Request] | None:
        for number, stage in enumerate(STAGES):
            if stage.refines == refining and number not in self.known.schedule.abandoned:
                need = needs.need_at(stage, self.mdp, self.settings, not self.known.memory)
                if steering.chance_of_use(self.mdp, need) >= self.least_chance(number):
                    request = steering.toward(self.context, self.mdp, need, self.batch_size)
                    # Each round folds all the histories again, so few and large ones are best.
                    size = self.batch_size if self.known.memory else request.episodes
                    return number, replace(request, episodes=size)
        return None
