"""Whether states are slices of a continuum, which has no end of them."""

import numpy as np

from pcid_fast._adaptive.knowledge import Knowledge

FIRST_EPISODES = 150
"""Before this, every way finds too little for a comparison."""
LEVELS = 4
"""That rivals are compared on: the first ones, which have the best known pasts."""
_MANY_SLICES = 10, 64
"""So many touching states mean a continuum. Folds bend one, so with them any more than 64 do."""
_TOUCHING = 4.0
"""A separation. Equal slices of a uniform line are √12, or 3.46, apart."""


def is_sliced(known: Knowledge) -> bool:
    """Whether many states have gone on touching, as slices of a continuous state do.

    States that are still being told apart touch too, but not while the episodes double.
    """
    since = known.schedule.touching_at
    lasting = since > 0 and len(known.episodes) >= 2 * max(since, FIRST_EPISODES)
    return lasting and _many_touch(known)


def noting_touch(known: Knowledge) -> Knowledge:
    if _many_touch(known):
        return known.scheduling(touching_at=known.schedule.touching_at or len(known.episodes))
    # Folds are tried because states touch, and take a while to show that they still do.
    folded = any(book.folded for book in known.emissions.books)
    return known if folded else known.scheduling(touching_at=0)


def _many_touch(known: Knowledge) -> bool:
    for book in sorted(known.emissions.books, key=len)[-LEVELS:] if not known.traced else ():
        if book.folded and len(book) > _MANY_SLICES[1]:
            return True
        if len(book) >= _MANY_SLICES[0]:
            some = np.arange(0, len(book), len(book) // _MANY_SLICES[0])
            # With several for each feature, they lie side by side in more than one direction.
            least = _TOUCHING + (len(book) > 4 * known.episodes.table.shape[1])
            if np.median(book.gaussians.squared_separations(some).min(axis=1)) < least**2:
                return True
    return False
