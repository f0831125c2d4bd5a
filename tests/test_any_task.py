"""Other people's tasks and learners, from the command and in a sweep."""

import json

import gymnasium
import numpy as np
import pytest

import pcid_fast as pf
from support import needs

LEARNER = """
import numpy as np

class Right:
    def __init__(self, seed):
        self.episodes = 10 + seed
    def fit(self, env):
        return self
    def plan(self):
        return self
    def act(self, level, observations):
        return np.full(len(observations), ACTION)

ACTION = 2
"""
GRID = """
env = "FrozenLake-v1"
env_option = {desc = ["SFFG"], is_slippery = false}
horizon = 3
algorithm = ["mine:Right", "adaptive", "mine:Broken"]
"""
BROKEN = "class Broken:\n    def fit(self, env):\n        return None\n"


def test_a_sweep_compares_ones_own_learner_on_a_task_with_no_known_optimum(python, tmp_path):
    (tmp_path / "mine.py").write_text(LEARNER + BROKEN)
    (tmp_path / "g.toml").write_text(GRID)
    sweep = "-m", "pcid_fast", "sweep", "g.toml", "--out", "o", "--jobs", 1
    python(*sweep)
    records = {each["algorithm"]: each for each in pf.sweeps.read_results(tmp_path / "o")}
    assert [records[name]["value"] for name in ("mine:Right", "adaptive")] == [1, 1]
    assert "plan() and episodes" in records["mine:Broken"]["error"]
    assert "1 failed run" in python("-m", "pcid_fast", "plot", "o").stderr
    (axes,) = pf.plotting.plot_time_to_solve(records.values()).axes
    stars = [tuple(line.get_xydata()[0]) for line in axes.lines if line.get_marker() == "*"]
    assert stars == [(records["adaptive"]["episodes"], 1), (10, 1)] and len(axes.lines) == 3
    (tmp_path / "mine.py").write_text(LEARNER + BROKEN + "ACTION = 0\n")
    python(*sweep)
    values = {each["algorithm"]: each["value"] for each in pf.sweeps.read_results(tmp_path / "o")}
    assert values["mine:Right"] == 0


@pytest.mark.parametrize("learner", [pf.baselines.OracleQ, pf.baselines.QLearning])
def test_the_q_learners_run_on_discrete_observations_and_refuse_others(learner):
    env = pf.envs.from_gymnasium(
        "FrozenLake-v1", 5, options={"desc": ["SF", "FG"], "is_slippery": False}
    )
    result = learner(max_episodes=1000).fit(env)
    assert (result.value, result.episodes, result.q_values[0].shape[1]) == (1, 1000, 4)
    assert result.steps < 5000 and np.mean(result.returns[-100:]) > 0.9
    with pytest.raises(ValueError, match="discrete observations"):
        learner().fit(pf.envs.from_gymnasium("CartPole-v1", 5))


def test_an_id_needs_no_prefix_horizon_or_algorithm(cli):
    status, out, _ = cli("run", "--env", "FrozenLake-v1", "--max-episodes", 100, "--json")
    record, limit = json.loads(out), gymnasium.spec("FrozenLake-v1").max_episode_steps
    assert (status, record["horizon"], record["algorithm"]) == (0, limit, "adaptive")
    assert "no time limit" in cli("run", "--env", "Blackjack-v1")[2]
    assert "such as catch/0" in cli("run", "--env", "bsuite/catch-v0")[2]


@pytest.mark.parametrize(("name", "horizon", "value"), [("catch/0", 9, 1), ("memory_len/1", 3, 1)])
def test_bsuites_ids_work_as_they_are(name, horizon, value):
    needs("bsuite")
    verdict = pf.AdaptivePCID().fit(pf.envs.from_gymnasium(name, horizon)).verdict
    assert (verdict.ok, verdict.value) == (True, value)


def test_popgyms_ids_work_as_they_are():
    needs("popgym")
    assert pf.envs.from_gymnasium("popgym-RepeatPreviousEasy-v0").horizon in (51, 52)


def test_the_help_begins_with_the_usual_flags(cli):
    text = cli("run", "--help")[1]
    assert text.index("--max-seconds") < text.index("--plot PATH ") < text.index("--threads")
