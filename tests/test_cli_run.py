import json

import pytest


def test_the_headline_command_shows_progress_and_a_report(python):
    result = python("-m", "pcid_fast.run", "--horizon", 100)
    assert result.returncode == 0
    assert "Level 100 of 100" in result.stderr
    assert "then 3 at each level" in result.stdout
    assert "The cover is good" in result.stdout


def test_json_is_one_object_with_the_settings_and_the_figures(cli):
    status, out, _ = cli("run", "--env", "lock-gaussian", "--horizon", 4, "--seed", 2, "--json")
    record = json.loads(out)
    assert status == 0
    assert (
        record.items()
        >= {
            "algorithm": "pcid",
            "env": "lock-gaussian",
            "horizon": 4,
            "seed": 2,
            "backend": "native",
            "episodes": 4 * 1500,
            "steps": (1 + 2 + 3 + 4) * 1500,
            "n_states": [1, 3, 3, 3, 3],
            "optimal_value": 0.5,
            "decoding_accuracy": 1,
        }.items()
    )
    assert record["value"] > 0.49
    assert record["cover_epsilon"] < 0.01
    assert record["episodes"] < record["time_to_solve"] <= 2 * record["episodes"]
    assert record["seconds"] > 0


def test_a_poor_cover_names_the_first_level_that_went_wrong(cli):
    status, out, _ = cli("run", "--horizon", 4, "--threshold", 100)
    assert status == 0
    assert "The cover is poor. It first goes wrong at level 1" in out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--horizon 0", "--horizon must be from 1"),
        ("--horizon 99999999999", "--horizon must be from 1 to 10,000"),
        ("--horizon ten", "--horizon"),
        ("--switch-prob 1.5", "--switch-prob"),
        ("--noise nan", "--noise"),
        ("--seed -1", "--seed"),
        ("--env lock-gausian", "Did you mean 'lock-gaussian'"),
        ("--algorithm pcdi", "Did you mean 'pcid'"),
        ("--backend cuda", "--backend"),
        ("--epsilon 0.2", "--epsilon is a setting of adaptive, not of pcid"),
        ("--env gym:Nothing-v0 --horizon 3", "Gymnasium cannot make 'Nothing-v0'"),
        ("--env absent:make", "no module 'absent'"),
        ("--env json:absent", "no function or class 'absent'"),
        ("--env json:JSONDecoder", "is not a BatchEnv"),
        ("--horizn 5", "Did you mean '--horizon'"),
    ],
)
def test_a_wrong_call_exits_2_with_one_message(cli, arguments, message):
    status, out, err = cli("run", *arguments.split())
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message in err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [("--threshold 0.001", "more than max_states=32"), ("--max-episodes 10", "max_episodes=10")],
)
def test_a_failed_run_exits_1_with_the_cause(cli, arguments, message):
    status, out, err = cli("run", "--env", "lock-gaussian", *arguments.split())
    assert (status, out) == (1, "")
    assert message in err


def test_importing_the_package_loads_no_heavy_library(python):
    result = python("-c", "import sys, pcid_fast._cli.main; print(*sys.modules)")
    loaded = set(result.stdout.split())
    assert "pcid_fast" in loaded
    assert not loaded & {"sklearn", "scipy", "matplotlib", "dask", "pandas", "loky"}


def test_a_missing_native_backend_is_an_error_and_not_a_fallback(python):
    script = """
import sys, pcid_fast as pf
sys.modules["pcid_fast._kernels._baseline"] = None
print(pf.PCID(backend="numpy").fit(pf.envs.combination_lock(2)).n_states)
pf.PCID().fit(pf.envs.combination_lock(2))
"""
    result = python("-c", script)
    assert result.stdout == "[1, 3, 3]\n"
    assert "The native backend cannot be loaded" in result.stderr


FACTORIES = """
import pcid_fast as pf

def make(horizon=2):
    print("chatter")
    return pf.envs.combination_lock(horizon, "gaussian")

def broken():
    env = make()
    env.step = lambda actions: int("the user's own fault")
    return env
"""


def test_a_factory_gets_the_horizon_and_cannot_spoil_the_json(python, tmp_path):
    (tmp_path / "mine.py").write_text(FACTORIES)
    result = python("-P", "-m", "pcid_fast.run", "--env", "mine:make", "--horizon", 3, "--json")
    assert json.loads(result.stdout)["n_states"] == [1, 3, 3, 3]


def test_an_error_in_the_users_environment_keeps_its_traceback(python, tmp_path):
    (tmp_path / "mine.py").write_text(FACTORIES)
    result = python("-m", "pcid_fast.run", "--env", "mine:broken")
    assert result.returncode == 1
    assert 'mine.py", line 10' in result.stderr


def test_a_missing_package_gets_the_remedy(python):
    script = """
import sys
sys.modules["gymnasium"] = None
from pcid_fast._cli.main import main
sys.exit(main(["run", "--env", "gym:FrozenLake-v1", "--horizon", "3"]))
"""
    result = python("-c", script)
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert "pip install gymnasium" in result.stderr
