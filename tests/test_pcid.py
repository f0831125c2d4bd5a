from typing import ClassVar

import numpy as np
import pytest

import pcid_fast as pf
from support import Altered, assert_solves, lock


class Spy:
    """Least squares that remembers every fit of every copy."""

    fits: ClassVar[list] = []

    def fit(self, features, targets):
        assert not hasattr(self, "weights"), "each level must get a fresh copy"
        self.shape = targets.shape
        self.weights = np.linalg.lstsq(np.c_[features, np.ones(len(features))], targets)[0]
        self.fits.append(self)

    def predict(self, features):
        return np.c_[features, np.ones(len(features))] @ self.weights


@pytest.mark.parametrize("observations", ["bernoulli", "gaussian"])
@pytest.mark.parametrize("switch_prob", [0, 0.1])
@pytest.mark.parametrize("horizon", [5, 20])
def test_the_defaults_solve_both_locks(backend, observations, switch_prob, horizon):
    env = lock(horizon, observations, switch_prob=switch_prob, seed=horizon)
    model = pf.PCID(backend=backend).fit(env)
    assert model.n_states == [1] + [3] * horizon
    assert_solves(model, env)


def test_the_regression_converges_to_the_backward_vectors(backend):
    """Theorem 3.1."""
    env = lock(2, "bernoulli")
    # Two policies reach the good states with chances 0.9 and 0.1, and one reaches the dead state.
    truth = pf.evaluation.backward_vectors(env, 2, np.full((3, 4), 1 / 12)).reshape(3, 3, 4)
    states = np.arange(300) % 3

    def error(n):
        model = pf.PCID(n_regression=n, backend=backend).fit(env)
        names = model.decode(1, env.observe(1, np.arange(3), seed=0))
        points = model._parts.decoders[2].embed(model._kernels(), env.observe(2, states, seed=1))
        return np.abs(points.reshape(-1, 3, 4)[:, names] - truth[states]).sum(axis=(1, 2)).mean()

    assert error(200_000) < min(0.02, error(2000) / 5)


def test_each_level_has_three_separate_samples_and_a_fresh_regressor():
    Spy.fits.clear()
    env, spy = Altered(lock(3)), Spy()
    model = pf.PCID(n_regression=700, n_clustering=90, n_transitions=300, regressor=spy).fit(env)
    assert [fit.shape for fit in Spy.fits] == [(700, 4), (700, 12), (700, 12)]
    assert model.episodes == 3 * (700 + 90 + 300)
    assert model._parts.dynamics.visits.sum(axis=(1, 2)).tolist() == [300] * 3
    assert not hasattr(spy, "weights")


def test_the_transitions_are_the_true_ones():
    env = lock(2, "bernoulli")
    model = pf.PCID(n_transitions=60_000).fit(env)
    before, after = (model.decode(level, env.observe(level, np.arange(3), 0)) for level in (1, 2))
    found = model.transitions[1][before][:, :, after]
    np.testing.assert_allclose(found, env.transitions[1], atol=0.02)


def test_too_many_clusters_name_the_level_and_the_remedy():
    with pytest.raises(ValueError, match=r"Level 1 has more than max_states=5 .*raise threshold"):
        pf.PCID(threshold=0.01, max_states=5).fit(lock())


def test_a_sample_too_large_for_memory_is_refused_at_once():
    env = Altered(lock(1000))
    with pytest.raises(ValueError, match="Lower the sample sizes"):
        pf.PCID(n_regression=10_000_000).fit(env)
    assert env.started < 1000


@pytest.mark.parametrize(
    "settings",
    [{"n_regression": 0}, {"n_clustering": 2.5}, {"threshold": 0}, {"threshold": np.nan}],
)
def test_wrong_settings_are_named(settings):
    with pytest.raises((ValueError, TypeError), match=next(iter(settings))):
        pf.PCID(**settings)


def test_theorem_settings_follow_the_papers_formulas():
    settings = pf.theorem_settings(
        horizon=10, n_states=2, n_actions=4, min_reach=0.5, margin=2, epsilon=0.25, log_class_size=3
    )
    assert settings == {
        "n_regression": 16 * 256 * 10 * 3 * 4 * 8 // 4,
        "n_clustering": 16,
        "n_transitions": 4 * 4 * 100 * 2 * 16,
        "threshold": 2 / 240,
    }
