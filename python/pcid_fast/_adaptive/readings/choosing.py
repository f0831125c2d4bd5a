"""Now and then, proposes another way of reading the observations, and puts it to the judge."""

from pcid_fast._adaptive.knowledge import Knowledge
from pcid_fast._adaptive.proposers.lenses import finer_lens, first_lens
from pcid_fast._adaptive.readings import clustering, exactness, features, levels, tracing
from pcid_fast._adaptive.readings.slices import FIRST_EPISODES, is_sliced, noting_touch
from pcid_fast._adaptive.readings.trial import MARGIN, Trial
from pcid_fast._adaptive.review import Reviewer
from pcid_fast._checks import logger

_GROWTH = 2.0, 1.3
"""Of the episodes between comparisons, so that all cost twice the last; and before stopping."""


def reconsidered(reviewer: Reviewer, known: Knowledge, audit: bool) -> Knowledge:
    """With the first rival that the judge accepts, if a comparison is due."""
    known = noting_touch(known)
    stuck = known.crowded_level(reviewer.settings.most_states) is not None or is_sliced(known)
    if not known.noisy and not exactness.looks_repeat(known, stuck):
        logger.debug("Observations do not repeat, so states are learned")
        # A log cannot be asked for its pictures again.
        lens = first_lens(known.featurizer.shape) if known.featurizer and not known.logged else None
        return features.through(reviewer, known, lens)
    schedule, most = known.schedule, max(known.n_states)
    bred = known.noisy and most > 2 * max(levels.LAGGING_STATES, schedule.reading_states)
    growth = _GROWTH[audit and schedule.settled_at > 0]
    due = bred or len(known.episodes) >= growth * schedule.reading_checked_at
    if not (stuck or (due and len(known.episodes) >= FIRST_EPISODES)):
        return known
    rival = tracing.with_bounded_say(reviewer, _rival(reviewer, known, stuck) or known)
    return noting_touch(rival).scheduling(
        reading_checked_at=len(known.episodes), reading_states=max(rival.n_states)
    )


def _rival(reviewer: Reviewer, known: Knowledge, stuck: bool) -> Knowledge | None:
    if not known.noisy:
        return exactness.without_distractors(Trial(reviewer, known))
    stalled = stuck or max(known.n_states) <= MARGIN * max(known.schedule.reading_states, 1)
    if stalled and (lens := finer_lens(reviewer.context.kernels, known)):
        return features.through(reviewer, known, lens)
    if known.traced:
        return features.tamed(reviewer, known) or tracing.refuted(reviewer, known)
    if rival := tracing.traced(reviewer, known) or features.tamed(reviewer, known):
        return rival
    both = [features.with_folds, levels.untied]
    # When each level has its own looks, one codebook's states touch too. They are no
    # continuum while each could have a direction to itself.
    if stuck and known.n_states[0] <= known.episodes.table.shape[1]:
        both.reverse()
    trial, proposers = Trial(reviewer, known), (clustering.clustered, *both, levels.tied)
    return next(filter(None, (propose(trial) for propose in proposers)), None)
