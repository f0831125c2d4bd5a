"""What holds for every learner, including the faults that it must not have."""

import copy
import pickle
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import pcid_fast as pf
from support import Altered, assert_same_model, assert_solves, lock


@pytest.fixture(params=["PCID", "AdaptivePCID"])
def learner(request):
    return getattr(pf, request.param)


def read_only(array):
    array.flags.writeable = False
    return array


def spoil(at_level, value):
    def change(array, level):
        array = array.astype(float)
        array[-1] = value if level == at_level else array[-1]
        return array

    return change


def test_the_same_seed_gives_the_same_model_and_another_does_not(learner, backend):
    reused = learner(seed=3, backend=backend)
    first = reused.fit(lock())
    assert_same_model(first, reused.fit(lock()))
    with pytest.raises(AssertionError):
        assert_same_model(first, learner(seed=4, backend=backend).fit(lock()))


def test_threads_do_not_change_the_model(learner):
    env = lock(60)
    assert_same_model(learner(threads=1).fit(env), learner(threads=3).fit(env))


def test_fits_in_several_threads_match_a_serial_fit(learner):
    with ThreadPoolExecutor(3) as pool:
        models = list(pool.map(lambda _: learner(threads=2).fit(lock(25)), range(3)))
    for model in models:
        assert_same_model(model, learner().fit(lock(25)))


def test_a_learner_needs_only_the_protocol_counts_every_episode_and_prints_nothing(learner, capfd):
    env, levels = Altered(lock()), []
    model = learner().fit(env, progress=lambda level, episodes: levels.append(level))
    assert (model.episodes, model.steps) == (env.started, env.stepped)
    assert sum(level.episodes for level in model.diagnostics) == env.started
    assert levels[-1] == 4
    assert_same_model(model, learner().fit(lock()))
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    "change",
    [
        lambda x: np.repeat(x, 2, axis=0)[::2],
        lambda x: x[::-1].copy()[::-1],
        np.asfortranarray,
        lambda x: x.astype(np.float64),
        lambda x: x.astype(">f4"),
        lambda x: x.astype(np.int32),
        lambda x: x.astype(bool),
        lambda x: x.reshape(len(x), 2, 1, 8),
        lambda x: x.tolist(),
        read_only,
    ],
)
def test_strides_dtypes_and_shapes_do_not_matter(learner, change):
    env = lock(13, "bernoulli")
    changed = learner().fit(Altered(env, lambda x, level: change(x)))
    assert_same_model(changed, learner().fit(env))


def test_an_environment_may_reuse_its_buffers_and_overwrite_the_actions(learner):
    class Thrifty(Altered):
        def step(self, actions):
            outcome = super().step(actions)
            actions[:] = 0
            return outcome

    def reuse(buffer):
        def write(array, level):
            buffer[: len(array)] = array
            return buffer[: len(array)]

        return write

    env = Thrifty(lock(), reuse(np.empty((9999, 7), np.float32)), reuse(np.empty(9999)))
    assert_same_model(learner().fit(env), learner().fit(lock()))


@pytest.mark.parametrize(("scale", "shift"), [(1e6, 0), (1e-6, 0), (1, 1e3), (1, 1e10)])
def test_units_do_not_matter(learner, backend, scale, shift):
    env = lock()
    model = learner(backend=backend).fit(Altered(env, lambda x, _: x.astype(float) * scale + shift))
    assert model.n_states == [1, 3, 3, 3, 3]
    states = np.arange(300) % 3
    decoded = model.decode(4, env.observe(4, states, seed=0).astype(float) * scale + shift)
    assert len(set(zip(states, decoded, strict=True))) == len(set(decoded)) == 3


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e300])
@pytest.mark.parametrize("level", [0, 2, 4])
def test_a_bad_observation_names_its_level(learner, backend, value, level):
    with pytest.raises(ValueError, match=f"observation at level {level} is NaN, infinite"):
        learner(backend=backend).fit(Altered(lock(), spoil(level, value)))


@pytest.mark.parametrize("value", [np.nan, -np.inf])
def test_a_bad_reward_names_its_level(learner, value):
    with pytest.raises(ValueError, match="reward at level 2 is NaN"):
        learner().fit(Altered(lock(), rewards=spoil(2, value)))


@pytest.mark.parametrize(
    ("predict", "message"),
    [
        (lambda n, k: np.full((n, k), np.nan), "regressor's output( at level 1)? is NaN"),
        (lambda n, k: np.zeros((n, k + 1)), "regressor's output must have shape"),
    ],
)
def test_a_broken_regressor_is_named(learner, predict, message):
    class Broken:
        def fit(self, features, targets):
            self.outputs = targets.shape[1]

        def predict(self, features):
            return predict(len(features), self.outputs)

    with pytest.raises(ValueError, match=message):
        learner(regressor=Broken()).fit(lock())


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (
            {"observations": lambda x, h: x[: -1 if h else None]},
            r"level 1 must have shape \(\d+, 7\)",
        ),
        ({"observations": lambda x, h: x[:, h // 2 :]}, r"shape \(\d+, 7\), not \(\d+, 6\)"),
        ({"observations": lambda x, h: x.astype(complex)}, "real numbers"),
        ({"observations": lambda x, h: np.zeros((len(x), 10**6), bool)}, "width must be from 1"),
        ({"rewards": lambda r, h: r[:, None]}, r"rewards at level 0 must have shape \(\d+,\)"),
        ({"rewards": lambda r, h: 0.0}, r"rewards at level 0 must have shape"),
    ],
)
def test_wrong_shapes_give_the_expected_and_the_actual(learner, changes, message):
    with pytest.raises((ValueError, TypeError), match=message):
        learner().fit(Altered(lock(), **changes))


@pytest.mark.parametrize("name", ["horizon", "n_actions"])
@pytest.mark.parametrize("value", [0, 10**9, 2.0])
def test_absurd_sizes_are_refused_before_any_episode(learner, name, value):
    env = Altered(lock())
    setattr(env, name, value)
    with pytest.raises((ValueError, TypeError), match=name):
        learner().fit(env)
    assert env.started == 0


@pytest.mark.parametrize(
    "settings",
    [{"seed": -1}, {"backend": "gpu"}, {"threads": 0}, {"max_states": 10**6}, {"regressor": 3}],
)
def test_wrong_settings_are_named(learner, settings):
    with pytest.raises((ValueError, TypeError), match=next(iter(settings))):
        learner(**settings)


def test_a_scikit_learn_regressor_works_and_is_seeded(learner):
    from sklearn.ensemble import ExtraTreesRegressor

    env, trees = lock(3), ExtraTreesRegressor(8, min_samples_leaf=15)
    model = learner(regressor=trees).fit(env)
    assert_solves(model, env)
    assert_same_model(model, learner(regressor=trees).fit(env))


def test_the_network_regressor_works(learner):
    env = lock(3)
    assert_solves(learner(regressor="mlp").fit(env), env)


def test_models_and_policies_pickle_and_copy(learner):
    env = lock()
    model, observations = learner().fit(env), env.observe(2, np.arange(60) % 3, seed=0)
    assert_same_model(copy.deepcopy(model), model)
    policy = pickle.loads(pickle.dumps(model.plan()))
    np.testing.assert_array_equal(policy.act(2, observations), model.plan().act(2, observations))


def test_a_fit_after_a_fork_gives_the_serial_result(learner, python):
    script = f"""
import os, numpy as np, pcid_fast as pf
fit = lambda: pf.{learner.__name__}(threads=2).fit(pf.envs.combination_lock(50, "gaussian"))
first = fit()
if os.fork() == 0:
    os._exit(0 if np.array_equal(fit().transitions[-1], first.transitions[-1]) else 3)
print(os.waitstatus_to_exitcode(os.wait()[1]))
"""
    assert python("-c", script).stdout == "0\n"


def test_ctrl_c_interrupts_a_fit(learner):
    script = f"""
import signal, pcid_fast as pf
signal.signal(signal.SIGINT, signal.default_int_handler)
env = pf.envs.combination_lock(3000)
print(flush=True)
pf.{learner.__name__}().fit(env)
"""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as process:
        try:
            process.stdout.readline()
            time.sleep(0.7)
            process.send_signal(signal.SIGINT)
            assert "KeyboardInterrupt" in process.communicate(timeout=20)[1]
        finally:
            process.kill()
