import shutil
from pathlib import Path

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.image import imread

import pcid_fast as pf
from pcid_fast.plotting._images import channels_last, place
from support import lock

SAMPLES = Path(__file__).parent / "samples"


@pytest.fixture(scope="module")
def digits():
    return pf.AdaptivePCID().fit(lock(4, "digits"))


def test_the_graph_has_a_node_for_each_state_and_an_edge_for_each_transition():
    model = pf.PCID().fit(lock(3, "bernoulli"))
    edges, planned, nodes, rewards = pf.plotting.plot_graph(model).axes[0].collections
    assert np.bincount(nodes.get_offsets()[:, 0].astype(int)).tolist() == [1, 3, 3, 3]
    assert len(edges.get_segments()) == 3 + 7 + 7
    assert len(planned.get_segments()) == 2 + 4 + 4
    assert rewards.get_offsets()[:, 0].tolist() == [2, 2]


def test_embeddings_examples_and_levels_show_the_models_own_data(digits):
    assert len(pf.plotting.plot_embeddings(digits, 2).axes[0].collections) == 3
    images = pf.plotting.plot_examples(digits, 2).axes[0].images
    np.testing.assert_allclose(images[0].get_array() * 16, digits.examples(2, 0)[0])
    line = pf.plotting.plot_levels(digits).axes[0].lines[0]
    assert list(line.get_ydata()) == [level.reach for level in digits.diagnostics]


def test_the_page_has_examples_only_for_images(digits):
    vectors = pf.load(SAMPLES / "v1-lookup.npz")
    assert [len(pf.plotting.plot_model(model).axes) for model in (vectors, digits)] == [5, 7]
    with pytest.raises(ValueError, match="not images"):
        pf.plotting.plot_examples(vectors)


@pytest.mark.parametrize("level", [0, 12])
def test_a_model_that_knows_almost_nothing_can_be_drawn(level, tmp_path):
    with pytest.warns(pf.PCIDWarning):
        model = pf.AdaptivePCID(max_episodes=1).fit(lock(12, "digits"))
    pf.plotting.plot_model(model, level).savefig(tmp_path / "model.png")
    assert imread(tmp_path / "model.png").std() > 0


def test_run_saves_and_draws(cli, tmp_path):
    status, _, _ = cli(
        "run", "--horizon", 3, "--save", tmp_path / "m", "--plot", tmp_path / "m.PDF"
    )
    assert status == 0
    assert pf.load(tmp_path / "m").n_states == [1, 3, 3, 3]
    assert (tmp_path / "m.PDF").read_bytes().startswith(b"%PDF")


def test_show_prints_the_diagnostics_and_draws_beside_the_model(cli, tmp_path):
    path = shutil.copy(SAMPLES / "v1-adaptive.npz", tmp_path / "$a_{b$ c.npz")
    status, out, _ = cli("show", path)
    assert status == 0
    assert out.splitlines()[-1] == "Verdict: no problem found."
    assert [line.split()[:2] for line in out.splitlines()[2:-1]] == [
        ["0", "1"],
        ["1", "3"],
        ["2", "3"],
    ]
    assert imread(f"{path}.png").std() > 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run --save missing/m.npz", "Cannot write 'missing/m.npz'"),
        ("run --save .", "not a regular file"),
        ("run --plot missing/m.png", "Cannot write"),
        ("run --plot m.doc", "must be one of .png"),
        ("run --plot m.png --save m.png", "different files"),
        ("run --algorithm oracle-q --save m.npz", "learns no model"),
        ("show missing.npz", "Cannot read 'missing.npz'"),
        ("show other.txt", "is not a pcid_fast model"),
        ("plot .", "Cannot read"),
    ],
)
def test_a_wrong_path_is_refused_before_any_work(cli, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    Path("other.txt").write_text("text")
    status, out, err = cli(*arguments.split())
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message in err


@pytest.fixture(scope="module")
def maze():
    return pf.AdaptivePCID().fit(pf.envs.visual_maze(12, size=5, noise=0.05))


def test_a_stationary_model_is_one_graph_whose_neighbours_lie_close(maze):
    axes = pf.plotting.plot_graph(maze).axes[0]
    edges, nodes, _, rewards = axes.collections
    # Four rooms of 2 × 2 have four edges each, and four doors have two.
    assert (len(nodes.get_offsets()), len(edges.get_segments()), len(rewards.get_offsets())) == (
        20,
        24,
        1,
    )
    assert np.linalg.norm(np.diff(edges.get_segments(), axis=1), axis=2).max() < 1.6
    assert len(axes.images) > 3


def test_the_path_shows_the_agent_one_step_further_in_each_frame(maze):
    frames = [image.get_array()[..., 0] for image in pf.plotting.plot_path(maze).axes[0].images]
    places = np.array([np.unravel_index(frame.argmax(), frame.shape) for frame in frames])
    assert (len(places), places[0].tolist()) == (9, [0, 0])
    assert set(np.abs(np.diff(places, axis=0)).sum(axis=1)) == {1}


def test_returns_end_at_the_measured_value(maze):
    explored, measured = pf.plotting.plot_returns(maze).axes[0].lines
    assert explored.get_xydata()[-1].tolist() == [maze.episodes, 4]
    assert measured.get_ydata()[0] == maze.verdict.value == 4


@pytest.mark.parametrize(
    ("shape", "newest"),
    [
        ((4, 8, 8), np.s_[:, -1, :, :, None]),
        ((2, 8, 8), np.s_[:, -1, :, :, None]),
        ((8, 8, 4), np.s_[..., -1:]),
        ((4, 8, 8, 3), np.s_[:, -1]),
    ],
)
def test_of_a_stack_of_frames_the_newest_is_drawn(shape, newest):
    stacks = np.random.default_rng(0).random((2, *shape))
    np.testing.assert_array_equal(channels_last(stacks), stacks[newest])


def test_an_opaque_picture_keeps_its_colours():
    pictures = np.random.default_rng(0).random((2, 8, 8, 4))
    pictures[..., 3] = 1
    np.testing.assert_array_equal(channels_last(pictures), pictures[..., :3])


def test_a_white_picture_shows_on_the_page():
    figure = Figure()
    (axes := figure.add_subplot()).set_axis_off()
    place(axes, np.ones((8, 8, 3)), 0, 0)
    axes.set(xlim=(-1, 1), ylim=(1, -1))
    (canvas := FigureCanvasAgg(figure)).draw()
    assert np.asarray(canvas.buffer_rgba()).min() < 200
