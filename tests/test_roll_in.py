"""The fused roll-in, against stepping the same episodes."""

import numpy as np
import pytest

import pcid_fast as pf
from pcid_fast.envs import BernoulliEmission, BlockMDP, GaussianEmission
from support import Altered, assert_same_model, lock, with_emission


def biased_coins(horizon, chance=0.49):
    chances = np.c_[np.eye(3), np.full((3, 70), chance)]
    return with_emission(lock(horizon), BernoulliEmission(chances))


def costs_and_changing_looks(horizon):
    rng, plain = np.random.default_rng(0), lock(horizon)
    means = [np.linalg.qr(rng.normal(size=(9, 3)))[0].T for _ in range(horizon + 1)]
    costs = rng.normal(size=(horizon, 3, 4))
    emission = GaussianEmission(means, 0.1)
    return BlockMDP(plain.transitions, costs, plain.start, emission, reward_probability=0.7)


WORLDS = {
    "coins": lambda: lock(12, "bernoulli"),
    "biased coins": lambda: biased_coins(5),
    "overlapping": lambda: lock(6, noise=0.2),
    "costs": lambda: costs_and_changing_looks(5),
}


@pytest.fixture
def fused_steps(monkeypatch):
    """The number of steps in each roll-in that a simulator has made by itself."""
    counts, original = [], BlockMDP._roll_in

    def counting(self, seed, route):
        result = original(self, seed, route)
        counts.append(len(route.actions) * len(route.policies) * (result is not None))
        return result

    monkeypatch.setattr(BlockMDP, "_roll_in", counting)
    return counts


@pytest.mark.filterwarnings("ignore::pcid_fast.PCIDWarning")
@pytest.mark.parametrize("world", WORLDS)
@pytest.mark.parametrize("learner", [pf.PCID, pf.baselines.KMeansPCID])
@pytest.mark.parametrize(("backend", "threads"), [("native", 1), ("native", 3), ("numpy", 1)])
def test_a_fused_fit_equals_a_stepped_one(world, learner, backend, threads, fused_steps):
    wrapped = Altered(WORLDS[world]())
    stepped = learner(backend=backend, threads=1).fit(wrapped)
    assert not fused_steps
    fused = learner(backend=backend, threads=threads).fit(WORLDS[world]())
    assert sum(fused_steps) > fused.steps / 2
    assert (fused.episodes, fused.steps) == (wrapped.started, wrapped.stepped)
    assert_same_model(fused, stepped)


def test_a_simulator_whose_steps_were_changed_is_stepped(monkeypatch):
    steps, plain, original = [], lock(), BlockMDP.step

    def counting(self, actions):
        steps.append(len(actions))
        return original(self, actions)

    def all_are_seen(env):
        steps.clear()
        return pf.PCID().fit(env).steps == sum(steps)

    subclass = type("Counting", (BlockMDP,), {"step": counting})
    emission = GaussianEmission(np.eye(3), 0.1)
    assert all_are_seen(subclass(plain.transitions, plain.mean_rewards, plain.start, emission))
    plain.step = lambda actions: counting(plain, actions)
    assert all_are_seen(plain)
    monkeypatch.setattr(BlockMDP, "step", counting)
    assert all_are_seen(lock())


def test_observations_far_from_zero_and_other_regressors_are_stepped(fused_steps):
    far = with_emission(lock(), GaussianEmission(np.eye(3) + 1000, 0.1))
    assert pf.PCID().fit(far).n_states == [1, 3, 3, 3, 3]
    assert pf.PCID(regressor="mlp").fit(lock(3)).n_states == [1, 3, 3, 3]
    assert sum(fused_steps) == 0


@pytest.mark.parametrize(
    ("make", "value"),
    [(lambda: lock(12, noise=0.2), 0.651185), (lambda: lock(12, "bernoulli"), 0.605631)],
)
def test_pcid_draws_the_episodes_that_it_always_has(make, value):
    assert pf.PCID().fit(make()).plan().predicted_value == pytest.approx(value, abs=1e-6)
