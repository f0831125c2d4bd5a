"""Cassandra's format in, and models out to the tools that read them."""

import json
import os
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest

import pcid_fast as pf
from support import corridor, lock, needs

pytestmark = pytest.mark.filterwarnings("ignore::pcid_fast.PCIDWarning")

DOORS = """# Two doors.
discount: 0.95
values: cost
states: left right
actions: wait open-left open-right
observations: 2
start include: left
T: wait identity
T: open-left uniform
T: 2 : * reset
O: * uniform
O: wait
  0.8 .2
  2e-1 +0.8
R: * : * : * : * 1
R: open-left : left : * : * 50  # The wrong one.
R: open-right : right : left 3 4
"""


@pytest.fixture
def read(tmp_path):
    def from_text(text, horizon=3):
        (tmp_path / "m.pomdp").write_bytes(text.encode())
        return pf.envs.from_pomdp(tmp_path / "m.pomdp", horizon)

    return from_text


@pytest.mark.parametrize(
    "text", [DOORS, "\ufeff" + DOORS.replace("\n", "\r\n"), DOORS.replace(" : ", ":")], ids=range(3)
)
def test_a_file_gives_its_tables(read, text):
    env = read(text)
    assert env.start.tolist() == [1, 0]
    assert env.transitions.tolist() == [np.eye(2).tolist(), [[0.5] * 2] * 2, [[1, 0]] * 2]
    assert env.emissions[:2].tolist() == [[[0.8, 0.2], [0.2, 0.8]], [[0.5] * 2] * 2]
    assert (env.rewards[1, 0] == -50).all() and (env.rewards[0] == -1).all()
    assert env.rewards[2, 1].tolist() == [[-3, -4], [-1, -1]]


@pytest.mark.parametrize(
    ("line", "start"),
    [
        ("", [0.5, 0.5]),
        ("start: uniform", [0.5, 0.5]),
        ("start: right", [0, 1]),
        ("start: 1", [0, 1]),
        ("start:\n0.25 0.75", [0.25, 0.75]),
        ("start exclude: 0", [0, 1]),
    ],
)
def test_each_form_of_the_start(read, line, start):
    assert read(DOORS.replace("start include: left", line)).start.tolist() == start


def test_a_file_without_observations_shows_its_states(read):
    env = read("states: 2 actions: 1 start: 0 T: 0 0 1 1 0 R: 0 : 0 : 1 5 R: 0 : 1 6 7")
    env.reset(1, 0)
    steps = [env.step(np.zeros(1, int)) for _ in range(2)]
    assert [(seen.argmax(), paid[0]) for seen, paid in steps] == [(1, 5), (0, 6)]


@pytest.mark.parametrize("seed", range(12))
def test_random_tables_come_back_from_any_mix_of_entries_rows_and_matrices(read, seed):
    rng = np.random.default_rng(seed)
    actions, states, symbols = rng.integers(1, 5, 3)
    tables = {
        "T": rng.dirichlet(np.ones(states), (actions, states)),
        "O": rng.dirichlet(np.ones(symbols), (actions, states)),
        "R": rng.normal(size=(actions, states, states, symbols)),
    }
    lines = [f"states: {states}", f"actions: {actions}", f"observations: {symbols}"]
    for name, table in tables.items():
        for place in np.ndindex(table.shape[: table.ndim - rng.integers(3)]):
            values = " ".join(map(repr, np.ravel(table[place]).tolist()))
            lines.append(f"{name}: {' : '.join(map(str, place))}\n{values}")
    env = read("\n".join(lines))
    np.testing.assert_equal([env.transitions, env.emissions, env.rewards], [*tables.values()])


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("T: wait", "T: rest", "line 8: 'rest' is not one of the 3 actions"),
        ("0.8 .2", "0.8 .3", "line 12: the chances of O for action wait and state left sum to 1.1"),
        ("0.8 .2", "0,8 .2", "line 13: expected a number"),
        ("2e-1 +0.8", "2e-1", "line 14: expected 4 numbers, and found 3"),
        ("0.8 .2", "1.2 -.2", "from 0 to 1"),
        ("T: open-left uniform\n", "", "action open-left and state left sum to 0"),
        ("left right\n", "left left\n", "line 4: each of the states needs a name of its own"),
        ("states: left right", "states: 99999999999", "line 4: there must be from 1 to 4,096"),
        ("states: left right\n", "", "the states must be declared"),
        ("values: cost", "value: cost", "line 3: expected one of"),
        (" 3 4\n", " 3", "the file ends too soon"),
        (DOORS, "states: 4000 actions: 1000 T: * identity", "the limit is 33,554,432"),
    ],
    ids=range(12),
)
def test_a_fault_is_named_with_its_line(read, old, new, words):
    with pytest.raises(ValueError, match=words):
        read(DOORS.replace(old, new))


def test_a_damaged_file_is_read_or_refused(read):
    rng, words, refused = np.random.default_rng(0), DOORS.split(" "), 0
    strays = [
        *words,
        *[
            "*",
            ":",
            "1e999",
            "-1",
            "nan",
            "٣",
            "99",
            "reset",
            "identity",
            "exclude",
            "T:",
            "R:",
            "start:",
            "\x00",
        ],
        "",
    ]
    for _ in range(1500):
        damaged = list(words)
        for at in rng.integers(len(words), size=rng.integers(1, 4)):
            damaged[at] = strays[rng.integers(len(strays))]
        try:
            env = read(" ".join(damaged))
        except ValueError as error:
            refused += 1
            assert ", line " in str(error)
        else:
            env.reset(5, 0)
            assert np.isfinite(env.step(np.zeros(5, int))[1]).all()
    assert 500 < refused < 1500


def test_the_command_runs_a_file(cli, tmp_path):
    (tmp_path / "doors.pomdp").write_text(DOORS)
    status, out, _ = cli("run", "--env", tmp_path / "doors.pomdp", "--horizon", 2, "--json")
    assert (status, json.loads(out)["value"]) == (0, -2)


NAMES = ['say "hi"\\', "a\nb -> c; // d # e", "&amp; <b>\\N $x$ 北"]


def named_log():
    rng = np.random.default_rng(0)
    places, actions = rng.integers(3, size=(2, 900))
    columns = {"episode": np.arange(900) // 3, "step": np.arange(900) % 3}
    columns |= {"observation": np.take(NAMES, places), "action": np.take(NAMES, actions)}
    return pf.Trajectories.from_table(pd.DataFrame(columns | {"reward": (places == actions) - 0.5}))


MODELS = {
    "one start": lambda: pf.AdaptivePCID().fit(pf.envs.from_gymnasium("FrozenLake-v1", 20)),
    "by level": lambda: pf.PCID().fit(lock(4)),
    "paid last": lambda: pf.AdaptivePCID(max_episodes=400).fit(corridor(6, 0, paid_levels=[5])),
    "memory": lambda: pf.AdaptivePCID().fit(pf.envs.t_maze(5, 3)),
    "names": lambda: pf.AdaptivePCID().fit_trajectories(named_log()),
    "hidden": lambda: pf.AdaptivePCID(max_episodes=1500).fit(pf.envs.tiger(4)),
}


@pytest.fixture(scope="module", params=MODELS)
def model(request):
    return MODELS[request.param]()


def test_storm_finds_the_plans_value(model, tmp_path):
    storm = needs("stormpy")
    model.export(tmp_path / "m.prism")
    program = storm.parse_prism_program(str(tmp_path / "m.prism"))
    (query,) = storm.parse_properties('Rmax=? [ F "end" ]', program)
    wanted = model.plan().predicted_value
    if model.emissions is None:
        built = storm.build_model(program, [query])
        assert storm.model_checking(built, query)[built.initial_states[0]] == pytest.approx(wanted)
    else:
        options = storm.BuilderOptions([query.get_raw_formula()])
        options.set_build_choice_labels()
        built = storm.build_model(program, options=options)
        result = needs("stormpy.pomdp").verify_with_belief_unfolding(built, query)
        assert result.value == pytest.approx(wanted, abs=0.02)


def test_the_pomdp_file_has_the_models_own_tables(model, tmp_path):
    model.export(tmp_path / "m.pomdp")
    env = pf.envs.from_pomdp(tmp_path / "m.pomdp", model.horizon)
    values, own = np.zeros(len(env.start)), np.zeros(model.n_states[-1])
    for level in reversed(range(model.horizon)):
        values = (env.rewards[:, :, 0, 0] + env.transitions @ values).max(axis=0)
        own = (model.rewards[level] + model.transitions[level] @ own).max(axis=1)
    assert env.start @ values == pytest.approx(model.start @ own, rel=1e-6)
    if model.emissions is not None:
        assert env.emissions[0, :-1, :-1].sum(axis=0).max() == model.emissions.sum(axis=0).max()


def test_graphviz_draws_every_state_with_its_name_as_text(model, tmp_path):
    if not (shutil.which("dot") or os.environ.get("CI")):
        pytest.skip("Graphviz is not installed")
    model.export(tmp_path / "m.dot")
    drawn = json.loads(subprocess.check_output(["dot", "-Tjson", tmp_path / "m.dot"]))["objects"]
    texts = [
        "\n".join(step["text"] for step in each["_ldraw_"] if "text" in step) for each in drawn
    ]
    wanted = map(str, model.table().observation)
    assert sorted(text.partition("\n")[2] for text in texts) == sorted(wanted)


def test_an_export_replaces_only_an_export(tmp_path):
    model, path = pf.PCID().fit(lock(2)), tmp_path / "m.pomdp"
    path.write_text(DOORS)
    for each in (model, pf.PCID().fit(lock(3))):
        each.export(path)
    assert sorted(each.name for each in tmp_path.iterdir()) == ["m.kept.pomdp", "m.pomdp"]
    assert (tmp_path / "m.kept.pomdp").read_text() == DOORS
    with pytest.raises(ValueError, match=r"must end in one of \.pomdp"):
        model.export(tmp_path / "m.txt")
