"""Other features for a codebook to read: coarse or fine, tamed, or folded."""

from dataclasses import replace

import numpy as np

from pcid_fast._adaptive.draft import Draft, Scope
from pcid_fast._adaptive.knowledge import Knowledge
from pcid_fast._adaptive.proposers.taming import taming
from pcid_fast._adaptive.readings.slices import is_sliced
from pcid_fast._adaptive.readings.trial import MARGIN, Trial
from pcid_fast._adaptive.review import Reviewer
from pcid_fast._checks import logger
from pcid_fast._model.embeddings import Coarse, Tamed
from pcid_fast._statistics import judge

_TAMING_VALUES = 1 << 19
"""Of the latest observations, among which wild values are sought."""


def through(reviewer: Reviewer, known: Knowledge, lens: Coarse | None) -> Knowledge:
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
    if old is new or (old and new and np.median(new.limits / old.limits) < MARGIN):
        return None
    draft.read_through(new)
    draft.fit_noise()
    draft.note(searched=0, cut_at=0 * draft.notes.cut_at)
    rival = reviewer.adopting(known, (draft.book,))
    if old:
        return rival
    gain, present = (Trial(reviewer, each).present for each in (rival, known))
    return rival if judge.accepts("ignore wild values", gain, to_beat=present) else None


def with_folds(trial: Trial) -> Knowledge | None:
    if trial.folded or not trial.poor or trial.reviewer.regressor != "linear":
        return None
    if not is_sliced(trial.known):
        gain, best = trial.gain_apart(True), max(trial.present, trial.gain_apart(False))
        if gain > MARGIN * best:
            # A search with folds is also a second try, and may find by luck what needs none.
            straight = (
                trial.afresh(level, False, states).book.states[..., 0]
                for level, states in enumerate(trial.learned_apart(True))
            )
            best = max(best, sum(map(trial.gain, trial.levels, straight)))
        if not judge.accepts("add folds", gain, to_beat=MARGIN * best):
            return None
    return trial.reviewer.afresh(trial.known, pooled=True, folded=True)
