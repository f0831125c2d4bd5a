"""Frames in which clutter hides the state. The episode goes on as if they had not been."""

import numpy as np

from pcid_fast._adaptive.mdp import CountedMDP
from pcid_fast._adaptive.perception.mixture.editor import Dataset
from pcid_fast._adaptive.perception.mixture.noise import STRONG, Noise
from pcid_fast._model.filtering import Candidates
from pcid_fast._statistics import bayes
from pcid_fast._statistics.visits import Visits, packed
from pcid_fast._types import Array, Indices

_MAX_OCCLUDED = 0.4
"""Of a pair's visits. Clutter that hides a state more often cannot be told from a state."""
_MIN_GAIN = 0.0005
"""Nats a step. Among distractors, each frame that is misread may breed a false state."""
_MIN_GAIN_IF_PLAIN = 0.002
"""The same in plain noise. Missing states give up to 0.0013, and tempering would hide them."""
_TESTS = 50
"""About how often a long fit asks. Each time pays for that."""


def is_common(data: Dataset, mdp: CountedMDP, seen: Candidates, noise: Noise) -> bool:
    """Whether, after an unexpected observation, episodes often go on as expected."""
    usual = mdp.pooled.usual_successors

    def expected_path(visits: Visits) -> tuple[Indices, Indices]:
        """The state that was expected, and where the action leads from there, or −1."""
        expected = usual[visits.levels - 1, visits.previous_states, visits.previous_actions]
        known = (visits.previous_states >= 0) & (expected >= 0) & (visits.next_states >= 0)
        return expected, np.where(known, usual[visits.levels * known, expected, visits.actions], -1)

    steps = data.episodes.steps(mdp.labels)
    expected, after = expected_path(steps)
    if np.count_nonzero(expected == steps.states) < (1 - _MAX_OCCLUDED) * np.count_nonzero(
        steps.levels
    ):
        return False
    causes = np.where(after < 0, -1, np.where(expected == steps.states, 0, after + 1))
    given = packed(mdp.ties[steps.levels], steps.states, steps.actions)
    gain = bayes.dependence(data.context.kernels, steps.next_states, causes, given)
    # A frame that fits no symbol, or one that has no usual outcome, is a bit for or against.
    misfits = data.visits(np.flatnonzero(seen.scores[..., 0] < 0))
    vague = (expected != steps.states) & (usual[steps.levels, steps.states, steps.actions] < 0)
    frames = Visits.joined(misfits, steps[np.flatnonzero(vague)])
    after = expected_path(frames)[1]
    votes = np.where(after == frames.next_states, 1, -1)[after >= 0]
    gain = max(gain, votes.sum() * np.log(2))
    if noise.loudness < STRONG and gain < _MIN_GAIN_IF_PLAIN * len(steps):
        return False
    return bayes.accepts("temper each observation", gain, _TESTS, _MIN_GAIN * len(steps))


def occluded_mask(data: Dataset, seen: Candidates) -> Array:
    """Marks the frames whose smoothed symbol differs from the decoder's.

    Where that is the rule after some state and action, they show a state that is not yet known.
    """
    first = data.observations.first
    labels, actions = data.labels[first:], data.episodes.actions[first:]
    overruled = (labels >= 0) & ((labels != seen.states[..., 0]) | (seen.scores[..., 0] < 0))
    pasts = np.insert(packed(labels[:, :-1], actions), 0, 0, axis=1).ravel()
    shares = np.bincount(pasts, overruled.ravel()) / np.bincount(pasts).clip(1)
    return overruled.ravel() & (shares[pasts] < _MAX_OCCLUDED)
