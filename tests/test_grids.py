from pathlib import Path

import numpy as np
import pytest

from pcid_fast.sweeps import read_grid
from pcid_fast.sweeps._grid import expand

GRID = (Path(__file__).parent / "samples" / "grid.toml").read_text()


def runs_of(tmp_path, data):
    (tmp_path / "grid.toml").write_bytes(data)
    return expand(read_grid(tmp_path / "grid.toml"))


def test_a_list_is_an_axis_and_a_setting_multiplies_only_its_own_algorithm():
    runs = expand({"algorithm": ["adaptive", "oracle-q"], "bonus": [1, 2, 1.0], "seed": range(2)})
    assert [(run["algorithm"], run["bonus"], run["seed"]) for run in runs] == [
        ("adaptive", None, 0),
        ("adaptive", None, 1),
        *(("oracle-q", bonus, seed) for bonus in (1, 2) for seed in (0, 1)),
    ]


@pytest.mark.parametrize(
    "data",
    [
        GRID.replace("\n", "\r\n").encode("utf-8-sig"),
        GRID.encode("utf-16"),
        f"# caf\xe9\n{GRID}".encode("cp1252"),
        GRID.replace("switch_prob", "Switch-Prob").replace("seed", "SEED").encode(),
    ],
)
def test_a_grid_as_people_save_it_is_the_same_sweep(tmp_path, data):
    assert runs_of(tmp_path, data) == runs_of(tmp_path, GRID.encode())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("horizons = [5]", "Unknown key 'horizons'. Did you mean 'horizon'"),
        ("horizon = [5, 0]", "horizon must be from 1"),
        ('horizon = "5"', "horizon must be an integer"),
        ("horizon = [[5]]", "horizon must be an integer"),
        ("noise = nan", "noise must be a finite number"),
        ("seed = true", "seed must be an integer"),
        ("seed = []", "seed must have from 1"),
        ("seed = 1\nSeed = 2", "seed is given twice"),
        ("epsilon = 0.2", "epsilon is a setting of adaptive"),
        ('env = "absent:make"', "no module 'absent'"),
        ('env = "gym:Blackjack-v1"', "needs a horizon"),
        ('algorithm = "nowhere:Learner"', "no module 'nowhere'"),
        ('algorithm = "pcid-kmeans"\nmax_states = 2', "n_clusters must be from 1 to 2"),
        ("horizon = ", "not a valid TOML grid"),
        ("seed = " + "[" * 5000, "not a valid TOML grid"),
        ("", "empty"),
        (f"seed = {list(range(400))}\nhorizon = {list(range(1, 401))}", "the limit is 100,000"),
    ],
    ids=lambda text: text[:30],
)
def test_a_wrong_grid_is_refused_before_any_run(cli, tmp_path, text, message):
    (tmp_path / "grid.toml").write_text(text)
    status, _, err = cli("sweep", tmp_path / "grid.toml", "--out", tmp_path / "out")
    assert (status, err.count("\n")) == (2, 1)
    assert message in err
    assert not (tmp_path / "out").exists()


def test_a_damaged_grid_is_refused_or_is_a_grid(tmp_path):
    rng, refused = np.random.default_rng(0), 0
    for _ in range(400):
        data = bytearray(GRID.encode())
        start = rng.integers(len(data))
        data[start : start + rng.integers(3)] = rng.choice(list(b'[]{}"=.,-9e\n\0\xff'), 2).tolist()
        try:
            assert runs_of(tmp_path, data)
        except ValueError:
            refused += 1
    assert refused > 300
