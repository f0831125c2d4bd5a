import shutil
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.image import imread
from PIL import Image, ImageSequence

import pcid_fast as pf
from pcid_fast.plotting._images import channels_last, place
from support import corridor, lock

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
    assert rewards.get_offsets()[:, 0].tolist() == [3, 3]


def test_embeddings_examples_and_levels_show_the_models_own_data(digits):
    assert len(pf.plotting.plot_embeddings(digits, 2).axes[0].collections) == 3
    images = pf.plotting.plot_examples(digits, 2).axes[0].images
    np.testing.assert_allclose(images[0].get_array() * 16, digits.examples(2, 0)[0])
    line = pf.plotting.plot_levels(digits).axes[0].lines[0]
    assert list(line.get_ydata()) == [level.reach for level in digits.diagnostics]


def test_the_page_has_examples_only_for_images(digits):
    vectors = pf.load(SAMPLES / "v1-lookup.npz")
    assert [len(pf.plotting.plot_model(model).axes) for model in (vectors, digits)] == [4, 7]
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
        ("show m.npz --plot m.gif", "needs the environment"),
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
    edges, nodes, _, _, rewards = axes.collections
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


@pytest.fixture(scope="module")
def lake():
    with pf.envs.from_gymnasium("FrozenLake-v1", 8, options={"is_slippery": False}) as env:
        yield pf.AdaptivePCID().fit(env), env


def frame_of(cell):
    env = gymnasium.make("FrozenLake-v1", render_mode="rgb_array").unwrapped
    env.reset()
    env.s = cell
    return env.render()


def cell_in(frame):
    """Where the frame differs most from that of the start, apart from the start itself."""
    changes = np.abs(np.asarray(frame, float) - frame_of(0)).reshape(4, 64, 4, 64, 3).sum((1, 3, 4))
    return int(np.append(1, changes.ravel()[1:]).argmax())


def test_a_task_that_renders_is_drawn_with_its_own_frames_and_its_star_on_the_goal(lake):
    model, env = lake
    axes = pf.plotting.plot_graph(model, env=env).axes[0]
    places = {cell_in(each.get_array()): each.get_extent() for each in axes.images}
    # In a hole there is nobody to be seen.
    assert len(axes.images) == 16
    assert set(places) >= set(range(16)) - {5, 7, 11, 12}
    left, _, _, top = places[15]
    np.testing.assert_allclose(axes.collections[-1].get_offsets(), [[left, top]])


def test_a_small_graph_is_labelled_with_its_actions(lake):
    model, env = lake
    for axes, key in ((pf.plotting.plot_graph(model, env=e).axes[0], e) for e in (env, None)):
        # Eleven cells of ice have 34 ways out between them, and the plan takes six.
        planned = [each.get_text() for each in axes.texts if each.get_weight() == "bold"]
        assert (len(axes.texts), sorted(planned)) == (34, list("111222"))
        assert ("1 move down" in axes.get_xlabel()) == (key is not None)


def test_the_path_is_an_episode_that_was_played(lake):
    axes = pf.plotting.plot_path(lake[0], env=lake[1]).axes[0]
    cells = [cell_in(each.get_array()) for each in axes.images]
    names = [each.get_text().split("\n")[1] for each in axes.get_xticklabels()]
    assert (cells[0], cells[-1], len(cells), names[-1]) == (0, 15, 7, "the end")
    assert names[:-1] == [{1: "move right", 4: "move down"}[step] for step in np.diff(cells)]


def test_panels_that_would_say_nothing_are_left_out(lake, maze):
    titles = [
        {each.get_title("left") or each.get_title() for each in pf.plotting.plot_model(model).axes}
        for model in (lake[0], maze)
    ]
    assert titles[0] == {"", "Return while exploring", "States that occur"}
    assert titles[1] - titles[0] == {
        "Observations at level 7",
        "Observations along the planned path",
    }


def test_of_a_tangle_only_the_plan_and_its_neighbours_are_drawn():
    env = pf.envs.from_gymnasium("MiniGrid-DoorKey-6x6-v0", 24, layout_seed=0)
    with pytest.warns(pf.PCIDWarning):
        model = pf.AdaptivePCID(max_episodes=500).fit(env)
    axes = pf.plotting.plot_graph(model, env=env).axes[0]
    assert len(axes.collections[1].get_offsets()) <= 70 < 200 < max(model.n_states)
    assert "nearest to the plan" in axes.get_xlabel()
    assert axes.images[0].get_array().shape == (192, 192, 3)


def test_short_episodes_fill_the_row():
    env = pf.envs.from_gymnasium("Blackjack-v1", 3)
    with pytest.warns(pf.PCIDWarning):
        model = pf.AdaptivePCID(max_episodes=300).fit(env)
    labels = pf.plotting.plot_path(model, env=env).axes[0].get_xticklabels()
    assert sum(each.get_text().startswith("0\n") for each in labels) >= 3


@pytest.mark.parametrize(
    ("flags", "frames"),
    [
        ("--env gym:FrozenLake-v1 --env-option is_slippery=false --algorithm adaptive", 7),
        ("--env lock-gaussian", 9),
    ],
)
def test_a_gif_has_a_frame_for_each_state_of_one_episode(cli, tmp_path, flags, frames):
    assert cli("run", "--horizon", 8, *flags.split(), "--plot", tmp_path / "a.GIF")[0] == 0
    with Image.open(tmp_path / "a.GIF") as film:
        pictures = [np.array(each.convert("RGB"), int) for each in ImageSequence.Iterator(film)]
    rings = [np.argwhere(np.abs(each - [0, 166, 81]).max(axis=2) < 12) for each in pictures]
    assert len({tuple(each.mean(axis=0).round(-1)) for each in rings}) == len(pictures) == frames


def test_a_task_that_cannot_draw_itself_still_gets_its_picture(lake, monkeypatch, caplog):
    def render(self):
        raise gymnasium.error.DependencyNotInstalled("pygame is not installed")

    monkeypatch.setattr("gymnasium.envs.toy_text.FrozenLakeEnv.render", render)
    assert not any(each.images for each in pf.plotting.plot_model(lake[0], env=lake[1]).axes)
    assert caplog.messages == ["The picture lacks the task's own frames: pygame is not installed"]


def test_the_names_of_actions_stay_text(lake, monkeypatch, tmp_path):
    names = ["$a_{b$", "$$", "c", "d"]
    lake_class = "gymnasium.envs.toy_text.FrozenLakeEnv"
    monkeypatch.setattr(f"{lake_class}.get_action_meanings", lambda _: names, raising=False)
    figure = pf.plotting.plot_model(lake[0], env=lake[1])
    figure.savefig(tmp_path / "a.png")
    assert "0 $a_{b$, 1 $$" in figure.axes[0].get_xlabel()


def test_another_environment_than_the_models_is_refused(lake, maze):
    with pytest.raises(ValueError, match=r"for horizon 12 and 4 actions, but .* horizon 8"):
        pf.plotting.plot_model(maze, env=lake[1])


def test_where_nearly_every_state_pays_none_gets_a_star():
    paid = corridor(8)
    rewards = [1 - each for each in paid.mean_rewards]
    emission = pf.envs.GaussianEmission(np.eye(5), 0)
    model = pf.AdaptivePCID().fit(pf.envs.BlockMDP(paid.transitions, rewards, paid.start, emission))
    assert len(pf.plotting.plot_graph(model).axes[0].collections[-1].get_offsets()) == 0
