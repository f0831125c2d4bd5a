"""The boosted trees, against known functions and against scikit-learn's."""

import numpy as np
import pytest
from sklearn.ensemble import HistGradientBoostingRegressor


def test_each_tree_takes_three_tenths_of_what_is_left(kernels):
    bins = np.repeat([[3], [9]], 30, axis=0).astype(np.uint8)
    found = kernels.boosted_trees(bins, np.repeat([4.0, 6.0], 30), np.uint8([[0], [3], [9], [31]]))
    assert found == pytest.approx(5 + (1 - 0.7**15) * np.array([-1, -1, 1, 1]))


def test_no_leaf_has_fewer_than_twenty_rows(kernels):
    bins = (np.arange(60) < 19).astype(np.uint8)[:, None]
    assert kernels.boosted_trees(bins, bins[:, 0] * 60.0, bins) == pytest.approx(19)


@pytest.mark.parametrize("width", [3, 70])
def test_they_predict_as_those_of_scikit_learn_do(kernels, width):
    rng = np.random.default_rng(0)
    bins = rng.integers(32, size=(4000, width), dtype=np.uint8)
    truth = (bins[:, 0] > 10) * (bins[:, -1] < 20) + bins[:, 1] / 32
    targets, (training, testing) = truth[:3000] + rng.normal(0, 0.3, 3000), np.split(bins, [3000])
    peer = HistGradientBoostingRegressor(learning_rate=0.3, max_iter=15, max_depth=4)
    found = kernels.boosted_trees(training, targets, testing)
    assert np.corrcoef(found, peer.fit(training, targets).predict(testing))[0, 1] > 0.995
    assert np.mean((found - truth[3000:]) ** 2) < 0.05 * truth.var()
