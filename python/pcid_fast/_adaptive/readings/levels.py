"""One codebook for all levels, or one for each."""

import numpy as np

from pcid_fast._adaptive.draft import Draft, Scope
from pcid_fast._adaptive.emissions.learned import Codebook
from pcid_fast._adaptive.knowledge import Knowledge
from pcid_fast._adaptive.readings.slices import LEVELS, is_sliced
from pcid_fast._adaptive.readings.trial import MARGIN, Trial, states_recur
from pcid_fast._adaptive.settling import try_states
from pcid_fast._statistics import judge

LAGGING_STATES = 24
"""A codebook with more is not lagging, which it does for want of known pasts."""
_FIRST_UNTYING = 600
"""Before this, one codebook may only lag behind. Waiting costs far less than untying wrongly."""
_TOO_MANY_TO_UNTIE = 30
"""Slices that recur, even with folds. Each level would only slice the same continuum again."""


def untied(trial: Trial) -> Knowledge | None:
    """A codebook for each level, unless those prove to be alike."""
    known, reviewer = trial.known, trial.reviewer
    if not trial.pooled or reviewer.settings.stationary:
        return None
    recur, sliced = states_recur(known), is_sliced(known)
    if recur and sliced and trial.folded and known.n_states[0] > _TOO_MANY_TO_UNTIE:
        return None
    recur &= not sliced
    # With new looks at each level, one codebook keeps on finding states.
    many = known.n_states[0] > max(LAGGING_STATES, known.schedule.reading_states * MARGIN)
    if recur and not trial.poor and not (many and known.eras.any()):
        return None
    # Looks that do not recur gain nothing from one codebook, so it is enough to do about as well.
    bar = trial.present * (MARGIN if recur else 1 / MARGIN**2)
    if not judge.accepts("give each level a codebook", trial.gain_apart(trial.folded), to_beat=bar):
        return None
    if recur and not many and (book := _with_their_states(trial)):
        return reviewer.adopting(known, (book,))
    apart = reviewer.afresh(known, pooled=False, folded=trial.folded)
    return tied(Trial(reviewer, apart)) or apart


def _with_their_states(trial: Trial) -> Codebook | None:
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
    mostly_new = MARGIN * added >= max(len(groups), LEVELS - 1)
    late = len(known.episodes) >= _FIRST_UNTYING
    if mostly_new or (late and judge.accepts("still untie", apart, to_beat=MARGIN * together)):
        return None
    return draft.book


def tied(trial: Trial) -> Knowledge | None:
    """One codebook for all, if the states that the first levels found apart look the same."""
    known, counts = trial.known, np.array(trial.known.n_states)
    levels = np.flatnonzero(counts > 1)[: LEVELS + 2]
    if trial.pooled or len(levels) < 2:
        return None
    states, own, counts = np.full(trial.kept.shape, -1), trial.kept[:, levels], counts[levels]
    states[:, levels] = np.where(own < 0, -1, own + counts.cumsum() - counts)
    book = trial.afresh(None, trial.folded, states).book
    if len(book) > counts.sum() / MARGIN**2:
        return None
    apart, together = (
        sum(trial.gain(level, each[:, level]) for level in levels.tolist())
        for each in (trial.kept, book.states[..., 0])
    )
    if judge.accepts("keep a codebook for each level", apart, to_beat=MARGIN * together):
        return None
    # A faint decoder errs at all the later levels, and its errors may blur the states into one.
    rival = trial.reviewer.adopting(known, (book,))
    labels = rival.labels[known.episodes.first_kept :]
    together = sum(trial.gain(level, labels[:, level]) for level in levels.tolist())
    if judge.accepts("go back to a codebook for each level", apart, to_beat=MARGIN * together):
        return None
    return rival if states_recur(rival) else None
