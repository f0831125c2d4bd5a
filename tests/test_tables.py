"""Logs as tables, the value of their plans, and a model as a table."""

import io

import numpy as np
import pandas as pd
import pytest

import log_coverage
import pcid_fast as pf
from support import assert_same_model, corridor, random_log

pytestmark = pytest.mark.filterwarnings("ignore::pcid_fast.PCIDWarning")

PLACES = np.array(["door", "hall", "NA", "vault"])


def walks(n=300):
    """A corridor whose last place pays 1 and ends the episode. Moves slip one time in five."""
    rng, rows = np.random.default_rng(0), []
    for episode in range(n):
        place = 0
        for step in range(8):
            forward = bool(rng.integers(2))
            after = max(place + (1 if forward != (rng.random() < 0.2) else -1), 0)
            action = "on" if forward else "back"
            rows.append((episode, step, PLACES[place], action, float(after == 3), after == 3))
            if (place := after) == 3:
                break
    return pd.DataFrame(
        rows, columns=["episode", "step", "observation", "action", "reward", "terminated"]
    )


def fit(table, **columns):
    return pf.AdaptivePCID().fit_trajectories(pf.Trajectories.from_table(table, **columns))


@pytest.fixture(scope="module")
def model():
    return fit(walks())


def test_a_table_gives_the_plan_in_its_own_words_and_its_value(model):
    table = model.table().set_index("observation")
    assert table.action.to_dict() == {"door": "on", "hall": "on", "NA": "on", "(ended)": None}
    assert table.visits["hall"] == pytest.approx((walks().observation == "hall").sum(), abs=2)
    values = np.zeros(4)
    for _ in range(8):
        values[:3] = 0.8 * (values[1:] + np.array([0, 0, 1])) + 0.2 * values[[0, 0, 1]]
    low, high = model.verdict.value_interval
    assert low < values[0] < high < low + 0.2
    assert table.value["door"] == pytest.approx(model.plan().predicted_value)


def as_typed(table, rng):
    names = {each: f"visit {rng.integers(10**9):x}" for each in table.episode.unique()}
    table = table.assign(episode=table.episode.map(names), step=table.step + 1, note="x")
    table = table.assign(terminated=table.terminated.map({True: "YES", False: " no"}))
    return table.sample(frac=1, random_state=0).rename(columns=lambda name: f" {name.title()}")


@pytest.mark.parametrize("separator", [",", ";", "\t", "|"])
def test_a_file_as_people_save_it_gives_the_same_model(model, separator, tmp_path):
    text = as_typed(walks(), np.random.default_rng(0)).to_csv(sep=separator, index=False)
    (tmp_path / "log.csv").write_text(text + "\n\n", "utf-8-sig", newline="\r\n")
    assert_same_model(fit(tmp_path / "log.csv"), model)


def test_parquet_an_index_and_other_names_give_the_same_model(model, tmp_path):
    walks().to_parquet(tmp_path / "log.parquet")
    assert_same_model(fit(tmp_path / "log.parquet"), model)
    renamed = walks().rename(columns={"reward": "pay"}).set_index(["episode", "step"])
    assert_same_model(fit(renamed, reward="pay"), model)


def test_without_flags_the_shorter_episodes_have_ended_and_the_last_step_pays():
    observations, actions, rewards = random_log(corridor(6, 0, paid_levels=[5]), 600)
    episode, step = np.indices(actions.shape)
    cells = observations[:, :-1].argmax(axis=2) + 2**40
    columns = {"episode": episode, "step": step, "observation": cells, "action": actions}
    model = fit(pd.DataFrame({k: v.ravel() for k, v in (columns | {"reward": rewards}).items()}))
    assert model.stationary and model.plan().predicted_value == pytest.approx(1)
    assert model.plan().act(1, [[2**40]]) == 1
    log = pf.Trajectories.from_table(walks().drop(columns="terminated"))
    assert np.array_equal(~log.truncated, log.lengths < 8)


def test_an_episode_that_was_cut_loses_only_its_last_step_and_a_horizon_cuts_too():
    text = "episode,step,a,b,action,reward,terminated\n" + "\n".join(
        ["7,0,1.5,x,1,3,0", "7,1,2.5,y,2,4,0", "10,0,0,y,2,5,0", "10,1,1,x,1,6,0", "10,2,2,x,1,7,1"]
    )
    table = pd.read_csv(io.StringIO(text))
    log = pf.Trajectories.from_table(table, observation=["a", "b"])
    assert (log.lengths.tolist(), log.terminated.tolist()) == ([1, 3], [False, True])
    assert log.observations[0, :2].tolist() == [[1.5, 0], [2.5, 1]]
    assert (log.actions[1].tolist(), log.rewards[1].tolist()) == ([1, 0, 0], [5, 6, 7])
    short = pf.Trajectories.from_table(table, 1, observation="a")
    assert (short.observations[:, 1, 0].tolist(), short.terminated.any()) == ([2.5, 1], False)


HEADER = "episode,step,observation,action,reward,terminated\n"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (HEADER + "a,0,x,go,1,0\n\na,1,x,go,lots,0", "line 4, reward is 'lots'"),
        (HEADER + "a,0,x,go,inf,0", "line 2, reward is 'inf'"),
        (HEADER + "a,0,x,go,1,0\na,1,,go,1,0", "line 3, observation is missing"),
        (HEADER + "a,0,x,go,1,0\na,0,x,go,1,0", "line 3, step is '0', which its episode already"),
        (HEADER + "a,0,x,go,1,0\na,2,x,go,1,0", "line 3, step is '2', but its episode lacks"),
        (HEADER + "a,0,x,go,1,1\na,1,x,go,1,0", "line 2, the episode ends, but has later"),
        (HEADER + "a,0,x,go,1,maybe", "neither true nor false"),
        (HEADER + "a,0,x,go,1,0\na,1,x,go,1,0\na,2,x,Go,1,0", "line 4, action is 'Go'"),
        (HEADER + "a,0,x,go,1,0\na,1,x,go,1,0,9", "line 3"),
        (HEADER + "a,0,x,go,1,0,9", "line 2 has more values"),
        (HEADER.replace(",", ";") + "a;0;x;go;0,5;0", "decimal point"),
        (HEADER.replace("reward", "pay") + "a,0,x,go,1,0", "no column named 'reward'"),
        (HEADER.replace("terminated", "reward") + "a,0,x,go,1,0", "several columns"),
        (HEADER, "no rows"),
        ("", "not a table"),
        (HEADER + "a,0,é,go,1,0", "not UTF-8"),
    ],
)
def test_a_fault_is_named_with_its_line(text, words, tmp_path):
    (tmp_path / "log.csv").write_text(text, "latin-1")
    with pytest.raises(ValueError, match=words):
        pf.Trajectories.from_table(tmp_path / "log.csv")


@pytest.mark.parametrize("log", log_coverage.LOGS)
def test_the_interval_of_a_log_holds_the_plans_true_value(log):
    held, widths = np.transpose([log_coverage.outcome(log, seed) for seed in range(10)])
    assert held.mean() >= 0.9
    assert np.median(widths) < (0.2 if log == "2,000 random episodes" else 1.5)


def test_the_value_of_a_log_with_hidden_states_is_that_of_its_plan_over_beliefs():
    env = pf.envs.tiger(6)
    model = pf.AdaptivePCID().fit_trajectories(pf.Trajectories(*random_log(env, 6000), 3))
    low, high = model.verdict.value_interval
    true = pf.evaluation.policy_value(model.plan(), env, episodes=20_000)
    # Acting on the last sound alone earns −6 at best, and seeing the tiger 60.
    assert low < true < high < low + 20
    assert model.verdict.value == pytest.approx(true, abs=3)


def test_blackjack_is_a_strategy_card():
    model = pf.AdaptivePCID(max_episodes=4000).fit(pf.envs.from_gymnasium("Blackjack-v1", 6))
    card = model.table().dropna().set_index("observation").action.to_dict()
    assert [card[20, 10, 0], card[19, 10, 0], card[10, 10, 0], card[11, 10, 0]] == [0, 0, 1, 1]


def test_states_that_look_alike_have_the_history_that_marks_them():
    table = pf.AdaptivePCID().fit(pf.envs.t_maze(4, 2)).table()
    junctions = table[table.observation == 3].set_index("history")
    assert set(junctions.index) == {"0 [0] 2 [0] 3", "1 [0] 2 [0] 3"}
    assert (set(junctions.action), set(junctions.value)) == ({2, 3}, {1})


def test_the_commands_go_from_a_file_to_a_table(cli, tmp_path):
    walks().rename(columns={"observation": "place"}).to_csv(log := tmp_path / "l.csv", index=False)
    assert "no column named 'observation'" in cli("fit", log)[2]
    status, out, _ = cli("fit", log, "--observation", "place", "--save", tmp_path / "m")
    assert status == 0 and "On held-out episodes the plan earned" in out
    status, out, _ = cli("show", tmp_path / "m", "--states", "--export", tmp_path / "m.dot")
    rows = [line.split()[1:3] for line in out.splitlines()]
    assert rows == [["observation", "action"], ["NA", "on"], ["door", "on"], ["hall", "on"]]
    assert sorted(each.name for each in tmp_path.iterdir()) == ["l.csv", "m", "m.dot"]
    assert cli("fit", log, "--save", log)[0] == cli("fit", tmp_path / "none.csv")[0] == 2
