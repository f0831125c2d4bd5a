"""The filter, against a sum over every path."""

import itertools

import numpy as np
import pytest

from pcid_fast._model.dynamics import Dynamics, TransitionCounts
from pcid_fast._model.filtering import Candidates, Classifier, Filter, labels_of

STATES, ACTIONS, HORIZON = 3, 2, 3


def dynamics_of(counts):
    fields = np.nonzero(counts)
    tally = TransitionCounts.of(fields, counts[fields], 0.0 * counts[fields], 0.0 * counts[fields])
    return Dynamics(tally, np.ones(STATES) / STATES, [STATES] * (HORIZON + 1), ACTIONS)


def candidates_of(log_likelihoods):
    states = np.argsort(-log_likelihoods, axis=-1)
    scores = np.take_along_axis(log_likelihoods, states, -1)
    return Candidates(states.astype(np.int32), scores.astype(np.float32))


def posterior(counts, log_likelihoods, actions):
    """(levels, states), given as many observations as there are."""
    steps = (counts + 0.5) / (counts.sum(axis=-1, keepdims=True) + 1)
    levels, totals = np.arange(len(log_likelihoods)), np.zeros(log_likelihoods.shape)
    for path in itertools.product(range(STATES), repeat=len(levels)):
        moves = steps[levels[:-1], list(path[:-1]), actions[: len(levels) - 1], list(path[1:])]
        totals[levels, path] += np.exp(log_likelihoods[levels, path].sum()) * moves.prod()
    return totals / totals.sum(axis=1, keepdims=True)


@pytest.fixture
def world():
    rng = np.random.default_rng(0)
    shape = HORIZON, STATES, ACTIONS, STATES
    return rng.integers(60, size=shape) * (rng.random(shape) < 0.5), rng


def test_labels_are_the_states_that_are_nearly_certain_in_hindsight(kernels, world):
    counts, rng = world
    looks = 8 * rng.random((150, HORIZON + 1, STATES))
    actions = rng.integers(ACTIONS, size=(150, HORIZON)).astype(np.int16)
    chances = np.array([posterior(counts, *each) for each in zip(looks, actions, strict=True)])
    expected = np.where(chances.max(axis=2) >= 0.98, chances.argmax(axis=2), -1)
    labels = labels_of(kernels, dynamics_of(counts), candidates_of(looks), actions)
    np.testing.assert_array_equal(labels, expected)
    assert ((labels >= 0) & (labels != looks.argmax(axis=2))).any() and (labels < 0).any()


def test_an_action_has_the_best_expected_advantage_given_the_episode_so_far(kernels, world):
    counts, rng = world
    looks = 3 * rng.random((60, HORIZON, STATES))
    advantages = -rng.random((2, STATES, ACTIONS), np.float32)
    tasks, played = np.arange(60) % 2, np.zeros((60, HORIZON), int)
    tracker = Filter(kernels, dynamics_of(counts), tasks)
    for level in range(HORIZON):
        states, played[:, level] = tracker.step(candidates_of(looks[:, level]), advantages)
        so_far = zip(looks[:, : level + 1], played, strict=True)
        beliefs = np.array([posterior(counts, *each)[-1] for each in so_far])
        np.testing.assert_array_equal(states, beliefs.argmax(axis=1))
        expected = np.einsum("ns,nsa->na", beliefs, advantages[tasks]).argmax(axis=1)
        np.testing.assert_array_equal(played[:, level], expected)


def test_exact_observations_overrule_any_counts(kernels, world):
    counts, rng = world
    states = rng.integers(-1, STATES, size=(50, HORIZON + 1))
    actions = np.zeros((50, HORIZON), np.int16)
    labels = labels_of(kernels, dynamics_of(counts), Candidates.certain(states), actions)
    np.testing.assert_array_equal(labels, states)


def test_an_observation_that_fits_no_state_has_no_label(kernels):
    looks = np.array([[[50, 0, 0], [-1, -90, -90], [0, 50, 0]]])
    labels = labels_of(kernels, None, candidates_of(looks), np.zeros((1, 2), np.int16))
    assert labels.tolist() == [[0, -1, 1]]


@pytest.mark.parametrize("dtype", [np.float32, np.uint8])
@pytest.mark.parametrize("classes", [3, 7, 300])
def test_the_likeliest_classes_are_those_of_a_full_sort(kernels, dtype, classes):
    rng = np.random.default_rng(classes)
    table, rows = rng.integers(9, size=(40, 21)).astype(dtype), rng.integers(40, size=333)
    weights = rng.standard_normal((classes, 21), np.float32)
    bias, priors, floors = rng.standard_normal((3, classes), np.float32)
    values = table[rows] @ weights.T.astype(float) + bias
    expected = np.argsort(-values - priors, axis=1)[:, :3]
    best, scores = Classifier.of(weights, bias, priors, floors).best(kernels, table, rows, 3)
    np.testing.assert_array_equal(best, expected)
    np.testing.assert_allclose(
        scores + floors[best[:, :1]], np.take_along_axis(values, expected, 1), atol=1e-3
    )
    bias[1] = np.nan
    with pytest.raises(FloatingPointError):
        Classifier.of(weights, bias).best(kernels, table, rows, 3)


def test_only_a_guess_that_is_proved_spares_the_other_classes(kernels):
    classifier = Classifier.of(np.eye(3), np.zeros(3), floors=1, proofs=np.array([5, 5, 50]))
    table = np.array([[6, 9, 7]], np.float32)
    best, scores = classifier.best(
        kernels, table, np.zeros(4, np.int64), 2, np.array([0, 2, -1, 3])
    )
    assert best.tolist() == [[0, 0], [1, 2], [1, 2], [1, 2]]
    assert scores.tolist() == [[5, -np.inf], [8, 6], [8, 6], [8, 6]]


@pytest.mark.parametrize("dtype", ["u1", "i8", "f4", "f8"])
def test_equal_rows_keep_their_number_from_call_to_call(kernels, dtype):
    numbers, running = kernels.row_numbers(), np.zeros(3, bool)
    first = numbers.add(np.array([[1, 0], [0, 1], [1, -0.0]]).astype(dtype), running, False)
    second = numbers.add(np.array([[2, 0, 1], [2, 1, 0]], dtype).T, running, False)
    assert [(list(rows), new) for rows, new in (first, second)] == [
        ([0, 1, 0], [0, 1]),
        ([2, 1, 0], [0]),
    ]
    assert len(numbers) == 3


def test_an_end_makes_another_row_except_at_the_horizon(kernels):
    numbers, rows, ended = kernels.row_numbers(), np.arange(3.0)[:, None], np.ones(3, bool)
    assert list(numbers.add(rows[[0, 1, 1]], np.array([False, False, True]), False)[0]) == [0, 1, 2]
    assert list(numbers.add(rows, ended, True)[0]) == [0, 2, 3]
    assert list(numbers.add(rows, ended, False)[0]) == [4, 2, 3]
