import math

import numpy as np
import pytest

from pcid_fast import _kernels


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
def test_group_sums_read_only_the_chosen_rows_and_skip_unknown_groups(kernels, dtype):
    table = np.array([[1, 200], [5, 200], [9, 9]], dtype)
    sums = kernels.group_sums(table, np.array([0, 1, 1, 2]), np.array([2, 2, 0, -1]), 3)
    assert sums.tolist() == [[5, 200], [0, 0], [6, 400]]


@pytest.mark.parametrize("dtype", [np.float32, np.uint8])
def test_residuals_have_unit_variance_less_the_floor_and_a_constant_has_none(kernels, dtype):
    table, means = np.array([[1, 7, 0], [5, 7, 6]], dtype), np.array([[9.0, 9, 9], [3, 7, 3]])
    rows, labels, floors = np.array([1, 0]), np.array([1, 1]), np.array([0, 0, 16.0])
    residuals, scales = kernels.scaled_residuals(table, rows, labels, means, floors)
    np.testing.assert_allclose(residuals, [[1, 0, 0.6], [-1, 0, -0.6]], atol=1e-6)
    np.testing.assert_allclose(scales, [0.5, 0, 0.2])


@pytest.mark.parametrize("dtype", [np.float32, np.uint8])
@pytest.mark.parametrize(("rows", "width"), [(9, 3), (3000, 200)])
def test_running_sums_equal_sums_from_scratch(kernels, dtype, rows, width):
    rng = np.random.default_rng(rows)
    table, chosen = rng.integers(200, size=(rows, width)).astype(dtype), rng.permutation(rows)
    before, after = rng.integers(-1, 5, size=(2, rows))
    old, new = (1.0 * (e == np.arange(5)[:, None]) @ table[chosen] for e in (before, after))
    given = old.copy()
    np.testing.assert_array_equal(kernels.move_sums(given, table, chosen, before, after), new)
    np.testing.assert_array_equal(given, old)


@pytest.mark.parametrize(("rows", "width"), [(300, 20), (301, 77)])
def test_principal_axes_match_the_singular_value_decomposition(kernels, rows, width):
    rng = np.random.default_rng(0)
    data = (
        rng.normal(size=(rows, width))
        * np.r_[30, 10, np.ones(width - 2)]
        @ np.linalg.qr(rng.normal(size=(width, width)))[0]
    )
    data -= data.mean(axis=0)
    left, values, _ = np.linalg.svd(data, full_matrices=False)
    scores = data @ kernels.principal_axes(floats(data), floats(rng.normal(size=(width, 4))))
    np.testing.assert_allclose(np.abs(scores[:, :2]), np.abs(left * values)[:, :2], atol=0.01)


def test_principal_axes_of_nothing_are_zero(kernels):
    assert not kernels.principal_axes(np.zeros((5, 3), np.float32), floats(np.eye(3))).any()


def test_a_cut_falls_midway_between_two_clusters(kernels):
    probes = floats(np.c_[8 * (np.arange(24) < 10), np.arange(24) % 2])
    assert kernels.cut_points(probes).tolist() == [[4, 0.5]] * 2


def test_the_second_cut_finds_a_small_cluster_that_the_first_passes_over(kernels):
    values = np.append(np.random.default_rng(0).normal(size=3000), [9, 9.5, 10] * 4)
    balanced, lopsided = kernels.cut_points(floats(values[:, None]))[:, 0]
    assert abs(balanced) < 1 and 3 < lopsided < 9


def evidence(kernels, outcomes, cells, groups, counts=(), parts=None, tolerance=0):
    parts = np.zeros(len(groups), int) if parts is None else np.array(parts)
    questions, counts = np.atleast_2d(outcomes).astype(np.int32), np.array(counts, int)
    return kernels.evidence(questions, np.array(cells), np.array(groups), counts, parts, tolerance)


def test_a_cut_that_the_past_predicts_has_the_bayes_factor_of_the_formula(kernels):
    past = np.repeat([0, 1, -1], [10, 10, 4])
    gains = evidence(kernels, [past == 1, np.arange(24) % 2, np.ones(24)], past, [0, 0])
    all_alike = math.gamma(10.5) / math.gamma(0.5) / math.factorial(10)
    assert gains[:, 0] == pytest.approx([2 * math.log(0.5 + 0.5 * all_alike / 0.5**10), 0, 0])


def test_the_future_counts_only_given_the_action(kernels):
    cells = np.repeat([0, 1], 10)
    assert evidence(kernels, cells, cells, [0, 0]) > 8
    assert evidence(kernels, cells, cells, [0, 1]) == 0


def test_a_count_stands_for_as_many_rows_and_each_part_has_its_own_gain(kernels):
    outcomes, cells, counts = [0, 1, 2, 0, 2], [0, 0, 1, 2, 2], [9, 2, 14, 5, 6]
    whole = evidence(kernels, np.repeat(outcomes, counts), np.repeat(cells, counts), [0, 0, 0])
    assert evidence(kernels, outcomes, cells, [0, 0, 0], counts) == pytest.approx(whole)
    first, second, mixed = evidence(kernels, outcomes, cells, [0, 0, 0], counts, [0, 1, 2])[0]
    assert min(first, second) > 3 > mixed
    assert evidence(kernels, outcomes, cells, [0, 0, 0], counts, tolerance=1) == 0


@pytest.mark.parametrize("count", [9, 80])
def test_the_backends_agree_on_random_cuts(kernels, count):
    rng, reference = np.random.default_rng(1), _kernels.select("numpy")
    cells = rng.integers(-1, count, 45 * count)
    probes = floats(rng.normal(size=(len(cells), 30)) + np.outer(cells % 9, rng.random(30)))
    thresholds = kernels.cut_points(probes)
    np.testing.assert_allclose(thresholds, reference.cut_points(probes), atol=1e-4)
    sides = np.vstack([(probes > thresholds[0]).T, probes.T.round().clip(-1)])
    arguments = sides, cells, np.arange(count) // 3
    expected = evidence(reference, *arguments)
    np.testing.assert_allclose(evidence(kernels, *arguments), expected, atol=1e-4)


def test_ranks_count_the_equal_keys_before(kernels):
    keys = np.array([7, 3, -1, 7, 2**50, 7, -5, 3, 2**50])
    assert kernels.ranks_within(keys).tolist() == [0, 0, 0, 1, 0, 2, 1, 1, 1]


def test_neighbours_are_the_nearest_of_their_own_group(kernels):
    points, groups = floats([0, 1, 2, 3, 7, 8, 9]), np.array([4, 4, 4, 0, 4, 0, 9])
    nearest = kernels.nearest_peers(np.outer(points, points), groups, 2)
    assert nearest.tolist() == [[1, 2], [0, 2], [1, 0], [5, -1], [2, 1], [3, -1], [-1, -1]]


def test_contrasts_compare_a_cell_with_its_own_group(kernels):
    # Group 0 has the mean 4. Cell 1 has too few rows, and cell 2 is alone in its group.
    values, cells = (
        floats([[1], [3], [10], [50], [60], [99], [2]]),
        np.array([0, 0, 1, 2, 2, -1, 0]),
    )
    groups = np.array([0, 0, 1])
    error = math.sqrt(1 / 3 - 1 / 4)
    np.testing.assert_allclose(
        kernels.cell_contrasts(values, cells, groups, 2), [[-2 / error]], 1e-6
    )
    assert kernels.cell_contrasts(values, cells, groups, 4).shape == (0, 1)
