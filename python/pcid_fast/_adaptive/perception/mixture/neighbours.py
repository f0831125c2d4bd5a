"""Labels a visit in doubt as the others that share its past and its future.

By their observations alone, new states would drift toward the loudest clusters, whatever those
predict.
"""

import numpy as np

from pcid_fast._kernels import Kernels
from pcid_fast._model.filtering import Candidates
from pcid_fast._statistics.visits import Visits
from pcid_fast._types import Array, Doubles, Indices

_DECISIVE_LEAD = 12.0
"""In log likelihood. No past or future in a sample could outweigh more."""


def likeliest(kernels: Kernels, seen: Candidates, visits: Visits, by_level: bool) -> Array:
    """Of each visit's first two candidates, the likelier given its neighbours too."""
    (first, second), leads = seen.states[:, :2].T, seen.scores[:, 0] - seen.scores[:, 1]
    doubtful = np.flatnonzero(leads < _DECISIVE_LEAD)
    past, future = visits.past(kernels, by_level), visits.future(kernels, by_level)
    actions = np.append(future.groups, -1)[future.of_row]
    for cells, sign in ((past.of_row, 1), (future.of_row, 1), (actions, -1)):
        leads[doubtful] += sign * _log_odds(kernels, cells, first, doubtful, second[doubtful])
    return np.where(leads < 0, second, first)


def _log_odds(
    kernels: Kernels, cells: Indices, states: Array, rows: Indices, rivals: Array
) -> Doubles:
    """Of some rows' own states against their rivals, by the other rows in the same cell."""
    count, n = int(max(states.max(), rivals.max(initial=0))) + 1, len(states)
    keys, asked = (cells + 1) * count, np.stack([states[rows], rivals])
    distinct, places = kernels.number_distinct(np.append(keys + states, keys[rows] + asked))
    peers = np.bincount(places[:n], minlength=len(distinct))[places[n:]].reshape(asked.shape)
    shares = (np.bincount(states, minlength=count) + 1) / n
    weights = peers - (asked == states[rows]) + shares[asked]
    return np.log(weights[0] / weights[1])
