"""Workers, vectors, and the habits of real Gymnasium environments."""

import copy
import itertools
import json
import os
import pickle
from functools import partial
from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.envs.toy_text.frozen_lake import FrozenLakeEnv, generate_random_map

import pcid_fast as pf
from pcid_fast.envs import from_gymnasium
from support import assert_same_model, kinds
from test_gymnasium_in import Scripted, first_observation


@pytest.fixture(scope="module")
def lake():
    return pf.AdaptivePCID().fit(from_gymnasium("FrozenLake-v1", 12))


def test_workers_change_nothing_even_for_an_id_that_only_this_process_knows(lake):
    gymnasium.register("OnlyHere-v0", lambda: FrozenLakeEnv())
    with from_gymnasium("OnlyHere-v0", 12, workers=3) as env:
        assert_same_model(pf.AdaptivePCID().fit(env), lake)


@pytest.mark.parametrize(
    ("fault", "message"),
    [(lambda: os._exit(7), "worker died with exit code 7"), (lambda: 1 / 0, "raised ZeroDivision")],
)
def test_a_failing_worker_is_named_and_the_checkpoint_survives(lake, tmp_path, fault, message):
    class Fragile(FrozenLakeEnv):
        def step(self, action):
            if (tmp_path / "break").exists():
                fault()
            return super().step(action)

    with from_gymnasium(Fragile, 12, workers=2) as env:
        exploration = pf.AdaptivePCID().start(env)
        exploration.run(300, checkpoint=tmp_path / "c")
        (tmp_path / "break").touch()
        with pytest.raises(ValueError, match=message):
            exploration.run(checkpoint=tmp_path / "c")
        (tmp_path / "break").unlink()
        assert_same_model(pf.resume(tmp_path / "c", env).run(), lake)


def lakes(mode):
    return gymnasium.vector.SyncVectorEnv([FrozenLakeEnv] * 5, autoreset_mode=mode)


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_a_vector_gives_the_model_of_single_copies(lake, mode):
    assert_same_model(pf.AdaptivePCID().fit(from_gymnasium(partial(lakes, mode), 12)), lake)


@pytest.mark.parametrize(
    ("mode", "keywords", "message"),
    [
        ("Disabled", {}, "cannot go on once a copy has ended"),
        ("NextStep", {"layout_seed": 0}, "would share their noise"),
        ("NextStep", {"workers": 2}, "steps its own copies"),
    ],
)
def test_a_vector_that_cannot_be_exact_is_refused(mode, keywords, message):
    with pytest.raises(ValueError, match=message):
        from_gymnasium(partial(lakes, mode), 5, **keywords)


class OwnNoise(Scripted):
    def reset(self, *, seed=None, options=None):
        self.noise = np.random.RandomState(seed)
        self._show = lambda *_: self.noise.rand(1)
        return super().reset(seed=seed)


@pytest.mark.parametrize("source", ["pcid_fast:LockGaussian-v0", OwnNoise])
def test_one_layout_does_not_freeze_the_noise(source):
    env = from_gymnasium(source, 2, layout_seed=0)
    env.reset(20, 0)
    assert len(np.unique(env.step(np.zeros(20, int))[0], axis=0)) == 20


def test_copies_that_are_not_alike_are_noticed():
    seeds = itertools.count()
    for make in (
        lambda: FrozenLakeEnv(desc=generate_random_map(3, 0.7, next(seeds)), is_slippery=False),
        lambda: gymnasium.wrappers.NormalizeObservation(Scripted()),
    ):
        model = pf.AdaptivePCID().start(from_gymnasium(make, 5, layout_seed=0)).run(100)
        assert kinds(model)[0] == "broken_contract"


@pytest.mark.parametrize("bound", [5, 1e8, np.finfo(np.float32).max])
def test_a_loose_bound_does_not_drown_the_signal(bound):
    def show(steps, action, rng):
        return np.eye(9)[action].reshape(3, 3) + rng.normal(0, 0.1, (3, 3))

    env = from_gymnasium(partial(Scripted, spaces.Box(-bound, bound, (3, 3)), show), 5)
    assert pf.AdaptivePCID().fit(env).n_states[1:3] == [2, 2]


@pytest.mark.parametrize("value", [-1, 256, 0.5, np.nan])
def test_a_value_that_the_space_cannot_hold_is_refused(value):
    for space in (spaces.Box(0, 255, (1,), np.uint8), spaces.Discrete(3)):
        with pytest.raises(ValueError, match="does not fit the observation space"):
            first_observation(space, [value])


def test_tuples_and_dicts_of_actions_are_numbered():
    parts = spaces.Tuple([spaces.Discrete(2), spaces.Dict(a=spaces.Discrete(3, start=1))])

    def show(steps, action, rng):
        return [action[0], action[1]["a"]] if steps else [0, 0]

    env = from_gymnasium(partial(Scripted, spaces.Box(0, 9, (2,)), show, parts), 1)
    env.reset(6, 0)
    assert env.step(np.arange(6))[0][:, :2].tolist() == [[a, b] for a in (0, 1) for b in (1, 2, 3)]


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_copy_made_mid_episode_goes_on_identically(duplicate):
    env = gymnasium.make("pcid_fast:VisualMaze-v0", distractors=2, slip=0.5)
    env.reset(seed=0)
    env.step(1)
    np.testing.assert_array_equal(duplicate(env).step(2)[0], env.step(2)[0])


def test_a_vector_of_ours_takes_a_time_limit():
    vector = gymnasium.make_vec("pcid_fast:LockGaussian-v0", 2, max_episode_steps=2)
    vector.reset(seed=0)
    assert [vector.step(np.zeros(2, int))[3][0] for _ in range(5)] == [0, 1, 0, 0, 1]


COUNTED = """
import atexit, sys
from gymnasium.envs.toy_text import FrozenLakeEnv

made, closed = [], []
atexit.register(lambda: print("open:", len(made) - len(closed), "of", len(made), file=sys.stderr))

class Lake(FrozenLakeEnv):
    def __init__(self, desc, slippery=True, breaks=False):
        super().__init__(desc=desc, is_slippery=slippery)
        made.append(self)
        self.breaks = breaks
    def step(self, action):
        assert not self.breaks
        return super().step(action)
    def close(self):
        closed.append(self)
"""


@pytest.mark.parametrize("breaks", [False, True])
def test_the_command_takes_a_plain_environment_with_options_and_closes_it(python, tmp_path, breaks):
    (tmp_path / "mine.py").write_text(COUNTED)
    flags = "-m pcid_fast.run --env mine:Lake --horizon 3 --algorithm adaptive --json"
    options = "desc=['SFFG']", "slippery=false", f"breaks = {breaks}"
    result = python(*flags.split(), *(f"--env-option={each}" for each in options))
    assert "open: 0 of" in result.stderr and "of 0" not in result.stderr
    assert result.returncode == breaks
    assert breaks or json.loads(result.stdout)["value"] == 1


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--env-option slip", "must be KEY=VALUE"),
        ("--env-option a=1 --env-option a=2", "given twice"),
        ("--env visual-maze --env-option walkers=2", "It has size, slip, distractors, tile"),
        ("--env visual-maze --env-option noise=2", "Use --noise"),
        ("--env visual-maze --env-option size=big", "size must be an integer"),
        ("--env gym:FrozenLake-v1 --horizon 3 --env-option slipery=false", "slipery"),
        ("--workers 2", "workers is for Gymnasium environments"),
    ],
)
def test_a_wrong_option_is_refused(cli, flags, message):
    status, _, err = cli("run", *flags.split())
    assert (status, err.count("\n")) == (2, 1)
    assert message in err


def test_options_are_a_table_or_an_axis_in_a_grid(tmp_path):
    (tmp_path / "grid.toml").write_text(
        'env = "visual-maze"\nhorizon = 3\nalgorithm = "oracle-q"\nmax_episodes = 500\n'
        "env_option = [{size = 3}, {size = 5, slip = 0.1}]"
    )
    records = pf.sweeps.run_sweep(tmp_path / "grid.toml", tmp_path, jobs=1)
    assert [record["n_states"][0] for record in records] == [8, 20]
    assert len(pf.plotting.plot_time_to_solve(records).axes) == 2


def test_a_sweep_refuses_at_once_an_id_that_its_workers_lack(tmp_path):
    gymnasium.register("OnlyInThisScript-v0", FrozenLakeEnv)
    with pytest.raises(ValueError, match="not in the sweep's workers"):
        pf.sweeps.run_sweep(
            {"env": "gym:OnlyInThisScript-v0", "horizon": 2}, tmp_path / "out", jobs=1
        )
    assert not (tmp_path / "out").exists()


def test_importing_the_package_adds_no_import_hook(python):
    script = "import sys, pcid_fast; print('pcid_fast._gym' in repr(sys.meta_path))"
    assert python("-c", script).stdout == "False\n"


def test_a_generator_deep_in_a_simulator_gets_its_own_seed():
    class Nested(Scripted):
        def reset(self, *, seed=None, options=None):
            self.simulator = SimpleNamespace(game=SimpleNamespace(rng=np.random.default_rng(seed)))
            self._show = lambda *_: self.simulator.game.rng.random(1)
            return super().reset(seed=seed)

    env = from_gymnasium(Nested, 2, layout_seed=0)
    assert len(np.unique(env.reset(20, 0), axis=0)) == 1
    assert len(np.unique(env.step(np.zeros(20, int))[0], axis=0)) == 20


@pytest.mark.filterwarnings("ignore::pcid_fast.PCIDWarning")
def test_running_statistics_of_a_sparse_reward_are_noticed():
    def make():
        return gymnasium.wrappers.NormalizeReward(FrozenLakeEnv(map_name="4x4", is_slippery=False))

    model = pf.AdaptivePCID(max_episodes=4000).fit(from_gymnasium(make, 6))
    assert not model.returns[:48].any()
    assert kinds(model)[0] == "broken_contract"


@pytest.mark.parametrize("learner", [pf.PCID, pf.AdaptivePCID])
@pytest.mark.filterwarnings("ignore::pcid_fast.PCIDWarning")
def test_steps_are_those_that_were_taken(learner):
    taken = []

    class Counted(Scripted):
        def step(self, action):
            taken.append(action)
            return super().step(action)

    assert learner().fit(from_gymnasium(Counted, 6)).steps == len(taken)


def test_a_vector_may_list_its_infos(lake):
    def make():
        return gymnasium.wrappers.vector.DictInfoToList(lakes("SameStep"))

    assert_same_model(pf.AdaptivePCID().fit(from_gymnasium(make, 12)), lake)


def test_a_vector_that_hides_its_last_observations_is_refused():
    class Silent(gymnasium.vector.VectorWrapper):
        def step(self, actions):
            return *super().step(actions)[:4], {}

    with pytest.raises(ValueError, match="no final_obs"):
        pf.AdaptivePCID().fit(from_gymnasium(lambda: Silent(lakes("SameStep")), 12))


def test_a_vector_of_rewards_is_named():
    def make():
        return gymnasium.wrappers.TransformReward(Scripted(), lambda paid: np.array([paid, -1]))

    with pytest.raises(ValueError, match=r"reward must be one number.*\(2,\)"):
        pf.AdaptivePCID().fit(from_gymnasium(make, 2))


def test_an_id_from_a_plug_in_is_found(python, tmp_path):
    (tmp_path / "ponds-1.dist-info").mkdir()
    (tmp_path / "ponds-1.dist-info" / "METADATA").write_text("Name: ponds\nVersion: 1\n")
    (tmp_path / "ponds-1.dist-info" / "entry_points.txt").write_text(
        "[gymnasium.envs]\nPonds = ponds:register\n"
    )
    (tmp_path / "ponds.py").write_text(
        "import gymnasium\ndef register():\n"
        "    gymnasium.register('Small-v0', 'gymnasium.envs.toy_text:FrozenLakeEnv')\n"
    )
    script = (
        "import pcid_fast as pf; print(pf.envs.from_gymnasium('ponds:Ponds/Small-v0', 2).horizon)"
    )
    assert python("-c", script).stdout == "2\n"
