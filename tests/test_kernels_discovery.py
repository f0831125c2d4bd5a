import math

import numpy as np
import pytest

from pcid_fast import _kernels

NO_CELLS = np.zeros(0, np.int64)


def floats(values):
    return np.array(values, np.float32)


def test_in_doubt_the_action_is_the_one_that_is_safe_in_both_states(kernels):
    advantages = floats([[[0, -1, -0.1], [-1, 0, -0.1]], [[0, 0, 0], [-1, -1, 0]]])
    scores = floats([[20, 0], [0, 20], [1, 0], [3, 0], [5, 0], [20, 0]])
    tasks = np.array([0, 0, 0, 0, 1, 1])
    arguments = np.eye(2, dtype=np.float32), floats([0, 0]), floats([2, 2]), advantages, tasks
    states, actions = kernels.act_on_beliefs(scores, *arguments)
    assert list(states) == [0, 1, -1, 0, 0, 0]
    assert list(actions) == [0, 1, 2, 0, 2, 0]
    scores[3, 1] = np.nan
    with pytest.raises(FloatingPointError):
        kernels.act_on_beliefs(scores, *arguments)


@pytest.mark.parametrize("dtype", [np.float32, np.uint8])
def test_standardising_leaves_a_constant_at_zero(kernels, dtype):
    scaled, means, scales = kernels.standardise(np.array([[1, 7, 0], [5, 7, 1]], dtype))
    assert (scaled.tolist(), list(means), list(scales)) == (
        [[-1, 0, -1], [1, 0, 1]],
        [3, 7, 0.5],
        [0.5, 0, 2],
    )


@pytest.mark.parametrize(("rows", "width"), [(300, 20), (301, 77)])
def test_principal_scores_match_the_singular_value_decomposition(kernels, rows, width):
    rng = np.random.default_rng(0)
    data = (
        rng.normal(size=(rows, width))
        * np.r_[30, 10, np.ones(width - 2)]
        @ np.linalg.qr(rng.normal(size=(width, width)))[0]
    )
    data -= data.mean(axis=0)
    left, values, _ = np.linalg.svd(data, full_matrices=False)
    scores = kernels.principal_scores(floats(data), floats(rng.normal(size=(width, 4))))
    np.testing.assert_allclose(np.abs(scores[:, :2]), np.abs(left * values)[:, :2], atol=0.01)


def test_principal_scores_of_nothing_are_zero(kernels):
    assert not kernels.principal_scores(np.zeros((5, 3), np.float32), floats(np.eye(3))).any()


@pytest.mark.parametrize(("rows", "width"), [(30, 4), (8, 20)])
def test_held_out_predictions_match_refitting_without_each_row(kernels, rows, width):
    rng = np.random.default_rng(rows)
    features, targets = (rng.normal(size=(rows, columns)) for columns in (width, 2))

    def ridge(x, y, penalty):
        x, y = x - x.mean(axis=0), y - y.mean(axis=0)
        return np.linalg.solve(x.T @ x + penalty * np.eye(width), x.T @ y)

    centred = (floats(each - each.mean(axis=0)) for each in (features, targets))
    weights, held_out = kernels.ridge_path(*centred, np.array([0.1, 30]))
    for index, penalty in enumerate([0.1, 30]):
        np.testing.assert_allclose(weights[index], ridge(features, targets, penalty), atol=1e-4)
        for row in range(rows):
            x, y = (np.delete(each, row, axis=0) for each in (features, targets))
            expected = (features[row] - x.mean(axis=0)) @ ridge(x, y, penalty)
            np.testing.assert_allclose(held_out[index, row], expected, atol=1e-3)


def test_cross_fitting_matches_least_squares_on_the_other_folds(kernels):
    rng = np.random.default_rng(2)
    features, targets = floats(rng.normal(size=(70, 9))), floats(3 + rng.normal(size=(70, 5)))
    features[:, 1], features[:, 2] = features[:, 0], 0
    folds = rng.integers(3, size=70)
    predictions = kernels.cross_fit(features, targets, folds, 1e-8)
    inputs = np.c_[features, np.ones(70)]
    for held in folds == np.arange(3)[:, None]:
        weights = np.linalg.lstsq(inputs[~held], targets[~held], rcond=None)[0]
        np.testing.assert_allclose(predictions[held], inputs[held] @ weights, atol=1e-4)


def test_a_cut_that_the_past_predicts_has_the_bayes_factor_of_the_formula(kernels):
    past = np.repeat([0, 1, -1], [10, 10, 4])
    probes = floats(np.c_[8 * (past == 1), np.arange(24) % 2, np.ones(24)])
    thresholds, evidence = kernels.score_cuts(probes, past, np.full(24, -1), NO_CELLS)
    all_alike = math.gamma(10.5) / math.gamma(0.5) / math.factorial(10)
    assert list(thresholds[:2]) == [4, 0.5]
    assert evidence == pytest.approx([2 * math.log(0.5 + 0.5 * all_alike / 0.5**10), 0, 0])


def test_the_future_counts_only_given_the_action(kernels):
    cells, no_past = np.repeat([0, 1], 10), np.full(20, -1)
    probes = floats(cells[:, None])
    assert kernels.score_cuts(probes, no_past, cells, np.array([0, 0]))[1][0] > 8
    assert kernels.score_cuts(probes, no_past, cells, np.array([0, 1]))[1][0] == 0


@pytest.mark.parametrize("cells", [9, 80])
def test_the_backends_agree_on_random_cuts(kernels, cells):
    rng = np.random.default_rng(1)
    past, future = rng.integers(-1, cells, (2, 45 * cells))
    noise = rng.normal(size=(len(past), 30))
    probes = floats(noise + np.outer(past % 9 + future % 2, rng.random(30)))
    arguments = probes, past, future, np.arange(cells) // 3
    expected = _kernels.select("numpy").score_cuts(*arguments)
    np.testing.assert_allclose(kernels.score_cuts(*arguments), expected, atol=1e-4)


@pytest.mark.parametrize("cells", ["past", "future"])
def test_a_unanimous_cell_overrules_looks_only_as_far_as_they_are_distrusted(kernels, cells):
    distances = np.repeat([[0.0, 99], [99, 0], [1, 0], [99, 0]], [200, 200, 1, 1], axis=0)
    own, none = np.repeat([0, 1, 0], [200, 200, 2]), np.full(402, -1)
    contexts = (own, none) if cells == "past" else (none, own)
    for trust, last in ((np.inf, 1), (3, 0)):
        labels = kernels.informed_labels(distances, *contexts, np.array([0, 0]), trust)
        assert list(labels) == [0] * 200 + [1] * 200 + [0, last]


def test_squared_distances_follow_the_definition(kernels):
    points, centres = (np.random.default_rng(n).normal(size=(n, 5)) for n in (37, 3))
    expected = np.square(points[:, None] - centres).sum(axis=2)
    np.testing.assert_allclose(kernels.squared_distances(points, centres), expected)
