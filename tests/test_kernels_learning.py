import numpy as np
import pytest

from pcid_fast import _kernels


def floats(values):
    return np.array(values, np.float32)


@pytest.mark.parametrize(
    ("features", "targets", "intercept", "weights", "bias"),
    [
        ([[1, 1], [1, 1], [2, 2]], [[1], [1], [2]], False, [[0.5], [0.5]], [0]),
        ([[0], [1], [2]], [[1, 0], [3, 0], [5, 3]], True, [[2, 1.5]], [1, -0.5]),
        ([[1, 0], [0, 1], [1, 0], [0, 1]], [[1], [3], [1], [3]], True, [[-1], [1]], [2]),
        ([[7, 1], [7, 2], [7, 3]], [[2], [4], [6]], True, [[0], [2]], [0]),
        ([[1, 2, 2]], [[9]], False, [[1], [2], [2]], [0]),
        ([[0, 0], [0, 0]], [[1], [2]], True, [[0], [0]], [1.5]),
    ],
    ids=["collinear", "two lines", "one-hot", "constant column", "wide", "all zero"],
)
def test_least_squares_gives_the_minimum_norm_solution(
    kernels, features, targets, intercept, weights, bias
):
    found = kernels.least_squares(floats(features), floats(targets), intercept)
    np.testing.assert_allclose(found[0], weights, atol=1e-9)
    np.testing.assert_allclose(found[1], bias, atol=1e-9)


@pytest.mark.parametrize(("rows", "width", "rank"), [(600, 20, 20), (600, 30, 9), (12, 300, 7)])
@pytest.mark.parametrize("dtype", [np.float32, np.uint8])
def test_least_squares_matches_the_pseudo_inverse(kernels, rows, width, rank, dtype):
    rng = np.random.default_rng(rank)
    features = rng.integers(0, 4, (rows, rank)) @ rng.integers(0, 4, (rank, width))
    targets = floats(rng.normal(size=(rows, 3)))
    weights, _ = kernels.least_squares(features.astype(dtype), targets, False)
    np.testing.assert_allclose(weights, np.linalg.pinv(features, 1e-9) @ targets, atol=1e-7)


@pytest.mark.parametrize("rows", [70, 256, 1301])
def test_least_squares_on_bits_matches_numpy(kernels, rows):
    rng = np.random.default_rng(rows)
    bits = rng.integers(2, size=(rows, 37), dtype=np.uint8)
    targets = floats(np.eye(4)[rng.integers(4, size=rows)])
    expected = np.linalg.lstsq(np.c_[bits, np.ones(rows)], targets, rcond=None)[0]
    np.testing.assert_allclose(
        np.vstack(kernels.least_squares(bits, targets, True)), expected, atol=1e-9
    )


@pytest.mark.parametrize("dtype", [np.float32, np.uint8])
def test_threads_do_not_change_least_squares(dtype):
    rng = np.random.default_rng(0)
    features, targets = (2 * rng.random((1500, 60))).astype(dtype), floats(rng.random((1500, 3)))
    alone, shared = (_kernels.select("native", threads) for threads in (1, 3))
    np.testing.assert_equal(
        *(each.least_squares(features, targets, True) for each in (alone, shared))
    )


def test_least_squares_does_not_depend_on_units(kernels):
    rng = np.random.default_rng(0)
    plain = rng.normal(size=(200, 3))
    scales = np.array([1e-8, 1, 1e8])
    weights, _ = kernels.least_squares(
        floats(plain * scales), floats(plain @ [[1], [2], [3]]), True
    )
    assert weights[:, 0] * scales == pytest.approx([1, 2, 3], rel=1e-5)


def test_clustering_starts_from_the_point_with_the_most_neighbours(kernels):
    points = floats([[0, 0], [0.5, 0.5], [1, 1], [5, 5], [9, 0], [9, 1]])
    assert list(kernels.threshold_clusters(points, 1.0, 10)) == [1, 4, 3]
    assert list(kernels.threshold_clusters(points, 1.0, 2)) == [1, 4]


def test_clustering_ends_on_points_that_are_not_numbers(kernels):
    assert len(kernels.threshold_clusters(floats([[np.nan], [np.nan], [0]]), 1.0, 10)) == 3


@pytest.mark.parametrize("seed", range(20))
def test_every_point_is_within_the_threshold_of_a_centre_and_no_centre_is(kernels, seed):
    rng = np.random.default_rng(seed)
    points = floats(rng.random((rng.integers(1, 120), rng.integers(1, 9))))
    threshold = rng.uniform(0.05, 2)
    centres = kernels.threshold_clusters(points, threshold, len(points))
    near = np.abs(points[:, None].astype(float) - points[centres]).sum(axis=2) <= threshold
    assert near.any(axis=1).all()
    np.testing.assert_array_equal(near[centres], np.eye(len(centres)))


def test_the_nearest_centre_is_by_l1_distance_with_ties_to_the_lowest(kernels):
    # From the origin, the first centre is nearer in L2 and the second is nearer in L1.
    centres = floats([[2, 2], [3, 0], [3, 0]])
    assert list(kernels.nearest_centre(floats([[0, 0], [2, 3], [4, 0]]), centres)) == [1, 0, 1]


@pytest.mark.parametrize("width", [1, 2, 15, 16, 32, 35, 103])
@pytest.mark.parametrize("outputs", [1, 5, 12, 19])
@pytest.mark.parametrize("values", ["floats", "bits", "bytes"])
def test_decoding_matches_the_definition(kernels, width, outputs, values):
    rng = np.random.default_rng([width, outputs])
    features = rng.integers(2 if values == "bits" else 256, size=(71, width), dtype=np.uint8)
    features = floats(features / 8) if values == "floats" else features
    # Small whole numbers make every sum exact, in any order.
    weights, bias = (floats(rng.integers(-3, 4, size)) for size in ((width, outputs), outputs))
    points = features.astype(float) @ weights + bias
    centres = floats(points[:5])
    nearest = np.abs(points[:, None] - centres).sum(axis=2).argmin(axis=1)
    np.testing.assert_array_equal(kernels.embed(features, weights, bias), points)
    np.testing.assert_array_equal(kernels.decode_linear(features, weights, bias, centres), nearest)


@pytest.mark.parametrize("width", [32, 33, 60, 61, 103, 700])
@pytest.mark.parametrize("outputs", [1, 12, 16, 37])
@pytest.mark.parametrize("scale", [1e-30, 1e-3, 1e3])
def test_bits_decode_as_floats_do_even_near_a_tie(kernels, width, outputs, scale):
    rng = np.random.default_rng([width, outputs])
    bits = rng.integers(2, size=(2005, width), dtype=np.uint8)
    bits[rng.integers(1, len(bits), 5), rng.integers(width, size=5)] = [2, 3, 16, 128, 255]
    weights = floats(scale * rng.normal(size=(width, outputs)) * rng.exponential(size=(width, 1)))
    bias = floats(scale * rng.normal(size=outputs))
    centres = floats(bits[:4] @ weights + bias)
    np.testing.assert_array_equal(
        kernels.decode_linear(bits, weights, bias, centres),
        kernels.decode_linear(floats(bits), weights, bias, centres),
    )


def test_rounding_errors_that_add_up_do_not_change_the_state(kernels):
    # Beside one large weight, each of the others is too small to show in sixteen bits.
    weights = floats([[1000]] + [[0.01]] * 1500)
    bits = np.zeros((300, 1501), np.uint8)
    bits[::2, 1:] = 1
    states = kernels.decode_linear(bits, weights, floats([0]), floats([[0], [15]]))
    np.testing.assert_array_equal(states, [1, 0] * 150)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("part", range(2))
def test_decoding_bits_notices_a_bad_weight_or_bias(kernels, bad, part):
    affine = [np.ones((40, 2), np.float32), np.ones(2, np.float32)]
    affine[part].flat[1] = bad
    with pytest.raises(FloatingPointError):
        kernels.decode_linear(np.ones((300, 40), np.uint8), *affine, floats([[0, 0], [1, 1]]))


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("column", [0, 4])
def test_decoding_notices_a_bad_value_even_in_a_feature_with_no_weight(kernels, bad, column):
    features = np.ones((40, 5), np.float32)
    features[37, column] = bad
    with pytest.raises(FloatingPointError):
        kernels.decode_linear(features, floats([[0]] * 5), floats([0]), floats([[0]]))


def test_each_episode_looks_up_its_own_policy(kernels):
    table = np.array([[0, 1, 2], [3, 4, 5]], np.int16)
    assert list(kernels.look_up_actions(table, np.array([1, 0, 1]), np.array([0, 2, 2]))) == [
        3,
        2,
        5,
    ]
