"""Now and then, proposes another way of reading the observations, and puts it to the judge.

The ways are a state for each distinct observation, one codebook for all levels, and a codebook for
each level. Codebooks read the features as they are, or with folds added. One codebook for all levels
may also be traced, as `tracing` describes.
"""

import math
from dataclasses import replace

import numpy as np

from pcid_fast._adaptive import search, tracing
from pcid_fast._adaptive.draft import Draft, Scope
from pcid_fast._adaptive.emissions.exact import agreement, looks_recur
from pcid_fast._adaptive.emissions.learned import Codebook
from pcid_fast._adaptive.episodes import KEPT_BYTES
from pcid_fast._adaptive.knowledge import Knowledge
from pcid_fast._adaptive.proposers.clusters import clusters
from pcid_fast._adaptive.proposers.lenses import finer_lens, first_lens
from pcid_fast._adaptive.proposers.taming import taming
from pcid_fast._adaptive.review import PASSES, Reviewer
from pcid_fast._adaptive.settling import try_states
from pcid_fast._checks import logger
from pcid_fast._model.embeddings import Coarse, Tamed
from pcid_fast._statistics import judge
from pcid_fast._statistics.visits import Visits, packed
from pcid_fast._types import Array
from pcid_fast._verdict.memory import what_the_past_predicts

_FIRST_EPISODES = 150
"""Before this, every way finds too little for a comparison."""
_FIRST_UNTYING = 600
"""Before this, one codebook may only lag behind. Waiting costs far less than untying wrongly."""
_LAGGING_STATES = 24
"""A codebook with more is not lagging, which it does for want of known pasts."""
_GROWTH = 2.0, 1.3
"""Of the episodes between comparisons, so that all cost twice the last; and before stopping."""
_MARGIN = 1.2
"""The factor by which a rival must say more, since changing loses what has been learned."""
_LEVELS = 4
"""That rivals are compared on: the first ones, which have the best known pasts."""
_RETEST_GROWTH = 1.1
"""Within one comparison, only a state that has lost visits to a cut is cut again."""
_AMPLE = 0.3
"""Nats a visit. If the past and the future say this much of the states, no rival is tried."""

_MOST_LOOKS = 100_000
"""Distinct observations. Beyond this, a state for each cannot be explored anyway."""
_NOISE_AGREEMENT = 0.15, 0.05
"""The chance of one outcome twice below which they differ mostly by noise, over all levels and at
any one. Three equal outcomes, as on ice, give 0.33."""
_CERTAIN_AGREEMENT = 0.9
"""Above this, the world is nearly deterministic, so it shows no moving distractor."""
_HIDDEN_ENTROPY = 0.5, 1.5
"""Nats that learned states must leave out to be worth their risk, where a coin has 0.69; and from
which they may still lack a few states, which more episodes will find."""
MISSING_STATES = 0.01
"""Nats a step that those missing states may account for."""

_CONFINED = 0.6
"""If this share of the states belong to one level each, so do their looks."""
_CONFINING_LEVELS = 3, 5
"""That must have such states: in the shortest fits, and otherwise. Beside a clock, states seem
confined to the first few levels until exploring has got further."""
_ROWS_PER_CLUSTER = 16
"""Enough for a mean. Far too many clusters do no harm, since those that touch are joined."""
_CLUSTERING_WORK = 5e9
"""Multiplications in one step of k-means, which is under a second."""
_FIXED_COST = 100
"""In features: what ranking and joining the clusters costs, however narrow the observations are."""
_LOUD = 10.0
"""Times the usual variance of the noise, along one axis."""
_CONTROL = 0.1
"""Nats a step that the action must say of the next cluster. A distractor scores 0."""

_TAMING_VALUES = 1 << 19
"""Of the latest observations, among which wild values are sought."""

_MANY_SLICES = 10, 64
"""So many touching states mean a continuum. Folds bend one, so with them any more than 64 do."""
_TOO_MANY_TO_UNTIE = 30
"""Slices that recur, even with folds. Each level would only slice the same continuum again."""
_TOUCHING = 4.0
"""A separation. Equal slices of a uniform line are √12, or 3.46, apart."""


def reconsidered(reviewer: Reviewer, known: Knowledge, audit: bool) -> Knowledge:
    """With the first rival that the judge accepts, if a comparison is due."""
    known = _noting_touch(known)
    stuck = known.crowded_level(reviewer.settings.most_states) is not None or is_sliced(known)
    if not known.noisy and not _looks_repeat(known, stuck):
        logger.debug("Observations do not repeat, so states are learned")
        # A log cannot be asked for its pictures again.
        lens = first_lens(known.featurizer.shape) if known.featurizer and not known.logged else None
        return _through(reviewer, known, lens)
    schedule = known.schedule
    growth = _GROWTH[audit and schedule.settled_at > 0]
    bred = known.noisy and max(known.n_states) > 2 * max(_LAGGING_STATES, schedule.reading_states)
    due = bred or len(known.episodes) >= growth * schedule.reading_checked_at
    if not (stuck or (due and len(known.episodes) >= _FIRST_EPISODES)):
        return known
    # When each level has its own looks, one codebook's states touch too. They are no
    # continuum while each could have a direction to itself.
    spacious = stuck and known.n_states[0] <= known.episodes.table.shape[1]
    both = (untied, with_folds) if spacious else (with_folds, untied)
    proposers = (clustered, *both, tied) if known.noisy else (without_distractors,)
    stalled = stuck or max(known.n_states) <= _MARGIN * max(schedule.reading_states, 1)
    if stalled and (lens := finer_lens(reviewer.context.kernels, known)):
        finer = _through(reviewer, known, lens)
        return finer.scheduling(reading_checked_at=len(known.episodes), reading_states=0)
    rival = tamed(reviewer, known)
    rival = rival or (tracing.unless_refuted if known.traced else tracing.traced)(reviewer, known)
    if not rival:
        trial = _Trial(reviewer, known)
        rival = next(filter(None, (propose(trial) for propose in proposers)), known)
    return _noting_touch(tracing.with_bounded_say(reviewer, rival)).scheduling(
        reading_checked_at=len(known.episodes), reading_states=max(rival.n_states)
    )


def _through(reviewer: Reviewer, known: Knowledge, lens: Coarse | None) -> Knowledge:
    if lens:
        logger.debug("Pictures are read in squares of %d pixels a side", lens.side)
        known = replace(known, episodes=known.episodes.through(reviewer.context.kernels, lens))
    return reviewer.afresh(known, pooled=True, folded=False)


def tamed(reviewer: Reviewer, known: Knowledge) -> Knowledge | None:
    """With wild values ignored, or heeded again, if their limits have changed by much."""
    if len(known.emissions.books) != 1 or reviewer.regressor != "linear":
        return None
    book, scope = (
        known.emissions.books[0],
        Scope(reviewer.context, known.episodes, known.labels, None),
    )
    draft, old = Draft(scope, book), book.gaussians.body
    if not (old is None or isinstance(old, Tamed)):
        return None
    own = draft.recorded[-_TAMING_VALUES // known.episodes.table.shape[1] :]
    new = taming(draft.kernels, known.episodes.table[draft.rows(own)], draft.visits(own))
    if old is new or (old and new and np.median(new.limits / old.limits) < _MARGIN):
        return None
    draft.read_through(new)
    draft.fit_noise()
    draft.note(searched=0, cut_at=0 * draft.notes.cut_at)
    rival = reviewer.adopting(known, (draft.book,))
    if old:
        return rival
    gain, present = (_Trial(reviewer, each).present for each in (rival, known))
    return rival if judge.accepts("ignore wild values", gain, to_beat=present) else None


def is_sliced(known: Knowledge) -> bool:
    """Whether many states have gone on touching, as slices of a continuous state do.

    States that are still being told apart touch too, but not while the episodes double.
    """
    since = known.schedule.touching_at
    lasting = since > 0 and len(known.episodes) >= 2 * max(since, _FIRST_EPISODES)
    return lasting and _many_touch(known)


def _noting_touch(known: Knowledge) -> Knowledge:
    if _many_touch(known):
        return known.scheduling(touching_at=known.schedule.touching_at or len(known.episodes))
    # Folds are tried because states touch, and take a while to show that they still do.
    folded = any(book.folded for book in known.emissions.books)
    return known if folded else known.scheduling(touching_at=0)


def _many_touch(known: Knowledge) -> bool:
    for book in sorted(known.emissions.books, key=len)[-_LEVELS:] if not known.traced else ():
        if book.folded and len(book) > _MANY_SLICES[1]:
            return True
        if len(book) >= _MANY_SLICES[0]:
            some = np.arange(0, len(book), len(book) // _MANY_SLICES[0])
            # With several for each feature, they lie side by side in more than one direction.
            least = _TOUCHING + (len(book) > 4 * known.episodes.table.shape[1])
            if np.median(book.gaussians.squared_separations(some).min(axis=1)) < least**2:
                return True
    return False


class _Trial:
    """The present reading, and what the past and the future say of labels at the first levels."""

    def __init__(self, reviewer: Reviewer, known: Knowledge) -> None:
        self.reviewer, self.context, self.known = reviewer, reviewer.context, known
        self.pooled, self.levels = (
            known.emissions.same_numbers,
            range(min(known.horizon + 1, _LEVELS)),
        )
        self.folded = any(book.folded for book in known.emissions.books)
        self.kept = known.labels[known.episodes.first_kept :]
        self.present = sum(self.gain(h, self.kept[:, h]) for h in self.levels) if known.noisy else 0
        self.poor = is_sliced(known) or self.present < _AMPLE * len(self.kept) * len(self.levels)
        self._apart: dict[bool, list[Array]] = {}

    def gain(self, level: int, states: Array) -> float:
        places = np.arange(len(states)) * (self.known.horizon + 1) + level
        visits = self.known.episodes.kept_visits(self.known.labels, places)
        return judge.from_neighbours(self.context.kernels, states.ravel(), visits, True)

    def learned_apart(self, folded: bool) -> list[Array]:
        """The states of each of the first levels, from a codebook of its own."""
        if folded not in self._apart:
            self._apart[folded] = [self._learn(level, folded) for level in self.levels]
        return self._apart[folded]

    def gain_apart(self, folded: bool) -> float:
        return sum(map(self.gain, self.levels, self.learned_apart(folded)))

    def afresh(self, level: int | None, folded: bool, states: Array | None = None) -> Draft:
        known = self.known
        return search.afresh(
            Scope(self.context, known.episodes, known.labels, level), folded, states
        )

    def _learn(self, level: int, folded: bool) -> Array:
        self.reviewer.tick()
        draft = self.afresh(level, folded)
        for _ in range(PASSES):
            count = len(draft)
            search.thoroughly(draft, "linear", _RETEST_GROWTH)
            if len(draft) == count:
                break
        return draft.book.states[..., 0]


def without_distractors(trial: _Trial) -> Knowledge | None:
    """Learned states in place of exact ones, if they are far fewer and lose nothing of use."""
    known, looks = trial.known, trial.known.episodes.looks
    certain = agreement(known.tally)[0] >= _CERTAIN_AGREEMENT
    plain = certain and np.ptp(looks[:, 0]) == 0 and _states_recur(known)
    # Each try is a whole search, so it is repeated only while new observations keep turning up.
    earlier = looks[: known.schedule.reading_checked_at].max(initial=0)
    fresh = len(known.episodes.table) > _MARGIN * earlier or not certain
    if plain or not fresh:
        return None
    rival = trial.reviewer.afresh(known, pooled=True, folded=False)
    hidden = _entropy(looks) - _entropy(rival.labels)
    if hidden < _HIDDEN_ENTROPY[0]:
        return None
    steps = rival.steps()
    now, then = (looks[steps.episodes, steps.levels + ahead].astype(np.int64) for ahead in (0, 1))
    slack = MISSING_STATES * (hidden > _HIDDEN_ENTROPY[1])
    gain = judge.of_detail(trial.context.kernels, steps, now, then, slack)
    if judge.accepts("keep exact observations", gain):
        return None
    # A cue matters only later.
    return None if what_the_past_predicts(trial.context.kernels, steps, looks) else rival


def clustered(trial: _Trial) -> Knowledge | None:
    """Clusters of observations as states, if the actions move them and the present ones lack them."""
    context, known, episodes = trial.context, trial.known, trial.known.episodes
    if not trial.pooled or known.eras.any():
        return None
    most = int(
        math.sqrt(_CLUSTERING_WORK * _ROWS_PER_CLUSTER / (episodes.table.shape[1] + _FIXED_COST))
    )
    # Once several such samples have shown no clusters, more will not.
    if known.schedule.reading_checked_at * (known.horizon + 1) > 4 * most:
        return None
    # States that the actions move may still lack something, which is then loud in their noise.
    moved, noise = (
        _control(trial, trial.kept) > _CONTROL / 2,
        known.emissions.books[0].gaussians.noise,
    )
    loud = noise.variances.max(initial=0) > _LOUD * (noise.rest or np.median(noise.variances))
    if moved and not (loud and _seems_random(known)):
        return None
    # The states' means come from other episodes than the clusters, or noise would pass for a gap.
    even, odd = (episodes.looks[first::2] for first in (0, 1))
    rows = np.sort(context.rng.permutation(even[even >= 0])[:most]).astype(np.int64)
    if (count := len(rows) // _ROWS_PER_CLUSTER) < 2:
        return None
    trial.reviewer.tick()
    states = np.full(episodes.looks.shape, -1)
    held = (odd >= 0) & (np.arange(odd.size).reshape(odd.shape) < 2 * most)
    states[1::2][held] = clusters(context, episodes.table, rows, count, odd[held].astype(np.int64))
    if _control(trial, states) < _CONTROL:
        return None
    book = trial.afresh(None, False, states).book
    if moved:
        return _if_detail_matters(trial, book)
    size = trial.kept[:, 1:].size
    gain = _control(trial, book.states[..., 0]) * size
    accepted = judge.accepts(f"read {len(book)} clusters as states", gain, to_beat=_CONTROL * size)
    return trial.reviewer.adopting(known, (book,)) if accepted else None


def _seems_random(known: Knowledge) -> bool:
    tally = known.tally
    unexplained = (tally.reward_squares - tally.reward_sums**2 / tally.counts).sum()
    return bool(
        unexplained > 1e-9 * tally.reward_squares.sum() or agreement(tally)[0] < _CERTAIN_AGREEMENT
    )


def _if_detail_matters(trial: _Trial, book: Codebook) -> Knowledge | None:
    """With finer states, if they tell more of what follows and show no distractor that moves."""
    known, kernels, steps = trial.known, trial.context.kernels, trial.known.steps()
    finer = np.full(known.labels.shape, -1, np.int16)
    finer[known.episodes.first_kept :] = book.states[..., 0]
    tally = replace(known, labels=finer).counted(kernels, 0, range(known.horizon))
    if agreement(tally)[0] < _CERTAIN_AGREEMENT:
        return None
    now, pairs = finer[steps.episodes, steps.levels], packed(steps.states, steps.actions)
    gain = judge.dependence(kernels, packed(steps.next_states, steps.rewards), now, pairs)
    accepted = judge.accepts(f"read {len(book)} clusters as states", gain)
    return trial.reviewer.adopting(known, (book,)) if accepted else None


def with_folds(trial: _Trial) -> Knowledge | None:
    if trial.folded or not trial.poor or trial.reviewer.regressor != "linear":
        return None
    if not is_sliced(trial.known):
        gain, best = trial.gain_apart(True), max(trial.present, trial.gain_apart(False))
        if gain > _MARGIN * best:
            # A search with folds is also a second try, and may find by luck what needs none.
            straight = (
                trial.afresh(level, False, states).book.states[..., 0]
                for level, states in enumerate(trial.learned_apart(True))
            )
            best = max(best, sum(map(trial.gain, trial.levels, straight)))
        if not judge.accepts("add folds", gain, to_beat=_MARGIN * best):
            return None
    return trial.reviewer.afresh(trial.known, pooled=True, folded=True)


def untied(trial: _Trial) -> Knowledge | None:
    """A codebook for each level, unless those prove to be alike."""
    known, reviewer = trial.known, trial.reviewer
    if not trial.pooled or reviewer.settings.stationary:
        return None
    recur, sliced = _states_recur(known), is_sliced(known)
    if recur and sliced and trial.folded and known.n_states[0] > _TOO_MANY_TO_UNTIE:
        return None
    recur &= not sliced
    # With new looks at each level, one codebook keeps on finding states.
    many = known.n_states[0] > max(_LAGGING_STATES, known.schedule.reading_states * _MARGIN)
    if recur and not trial.poor and not (many and known.eras.any()):
        return None
    # Looks that do not recur gain nothing from one codebook, so it is enough to do about as well.
    bar = trial.present * (_MARGIN if recur else 1 / _MARGIN**2)
    if not judge.accepts("give each level a codebook", trial.gain_apart(trial.folded), to_beat=bar):
        return None
    if recur and not many and (book := _with_their_states(trial)):
        return reviewer.adopting(known, (book,))
    apart = reviewer.afresh(known, pooled=False, folded=trial.folded)
    return tied(_Trial(reviewer, apart)) or apart


def _with_their_states(trial: _Trial) -> Codebook | None:
    """The one codebook with what the first levels found apart, if they mostly found the same."""
    known, groups = trial.known, []
    for level, states in enumerate(trial.learned_apart(trial.folded)):
        smaller = np.argsort(np.bincount(states[states >= 0]), kind="stable")[:-1]
        groups += [np.flatnonzero(states == each) * (known.horizon + 1) + level for each in smaller]
    book = known.emissions.books[0]
    draft = Draft(
        Scope(trial.context, known.episodes, known.labels, None, known.levels_differ), book
    )
    try_states(draft, groups, thorough=True)
    states, added = draft.book.states[..., 0], len(draft) - len(book)
    together = sum(trial.gain(level, states[:, level]) for level in trial.levels)
    apart = trial.gain_apart(trial.folded)
    mostly_new = _MARGIN * added >= max(len(groups), _LEVELS - 1)
    late = len(known.episodes) >= _FIRST_UNTYING
    if mostly_new or (late and judge.accepts("still untie", apart, to_beat=_MARGIN * together)):
        return None
    return draft.book


def tied(trial: _Trial) -> Knowledge | None:
    """One codebook for all, if the states that the first levels found apart look the same."""
    known, counts = trial.known, np.array(trial.known.n_states)
    levels = np.flatnonzero(counts > 1)[: _LEVELS + 2]
    if trial.pooled or len(levels) < 2:
        return None
    states, own, counts = np.full(trial.kept.shape, -1), trial.kept[:, levels], counts[levels]
    states[:, levels] = np.where(own < 0, -1, own + counts.cumsum() - counts)
    book = trial.afresh(None, trial.folded, states).book
    if len(book) > counts.sum() / _MARGIN**2:
        return None
    apart, together = (
        sum(trial.gain(level, each[:, level]) for level in levels.tolist())
        for each in (trial.kept, book.states[..., 0])
    )
    if judge.accepts("keep a codebook for each level", apart, to_beat=_MARGIN * together):
        return None
    # A faint decoder errs at all the later levels, and its errors may blur the states into one.
    rival = trial.reviewer.adopting(known, (book,))
    labels = rival.labels[known.episodes.first_kept :]
    together = sum(trial.gain(level, labels[:, level]) for level in levels.tolist())
    if judge.accepts("go back to a codebook for each level", apart, to_beat=_MARGIN * together):
        return None
    return rival if _states_recur(rival) else None


def _looks_repeat(known: Knowledge, stuck: bool) -> bool:
    table = known.episodes.table
    if table.nbytes > KEPT_BYTES or len(table) > _MOST_LOOKS:
        return False
    mean, least = agreement(known.tally)
    if mean < (_CERTAIN_AGREEMENT if stuck else _NOISE_AGREEMENT[0]) or least < _NOISE_AGREEMENT[1]:
        return False
    return looks_recur(known.episodes.looks)


def _states_recur(known: Knowledge) -> bool:
    """False if most states belong to one level, as when each level has its own looks."""
    table = known.state_counts
    shares = table / table.sum(axis=0).clip(1)
    # Without shared transitions, sharing looks between two or three levels gains little.
    homes = np.clip(len(table) / 3, 1.5, 3) if known.eras.any() else 1.5
    confined = np.square(shares).sum(axis=0) * homes > 1
    needed = np.clip(known.horizon, *_CONFINING_LEVELS)
    return len(np.unique(table.argmax(axis=0)[confined])) < needed or confined.mean() < _CONFINED


def _control(trial: _Trial, states: Array) -> float:
    """What the action says of the next state, in nats a step."""
    episodes, first = trial.known.episodes, trial.known.episodes.first_kept
    steps: Visits = replace(
        episodes, actions=episodes.actions[first:], rewards=episodes.rewards[first:]
    ).steps(states)
    gain = judge.dependence(trial.context.kernels, steps.next_states, steps.actions, steps.states)
    return gain / max(len(steps), 1)


def _entropy(labels: Array) -> float:
    shares = np.bincount(labels.ravel() + 1) / labels.size
    return float(-shares @ np.log(np.where(shares > 0, shares, 1)))
