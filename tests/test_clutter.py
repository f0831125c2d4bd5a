"""Things that cover the agent, moving backgrounds, outliers and large pictures."""

from unittest import mock

import numpy as np
import pytest
from PIL import Image

import pcid_fast as pf
import worlds
from pcid_fast._adaptive import observations as store
from pcid_fast._adaptive.perception.group_means import compared
from pcid_fast._adaptive.perception.mixture.gaussians import Gaussians
from pcid_fast._adaptive.perception.mixture.noise import Noise
from pcid_fast._adaptive.perception.pooling import first_pooling
from pcid_fast._cli.main import main
from pcid_fast._model.embeddings import AveragePooling, OutlierImputation
from pcid_fast.envs import visual_maze
from support import corridor, with_emission

PHOTO = np.random.default_rng(0).integers(256, size=(20, 30, 3), dtype=np.uint8)


def played(policy, env, n=200):
    """The actions, and the share of the optimum that they earn."""
    agent, observations, actions, total = policy.start(n), env.reset(n, 1), [], 0
    for _ in range(env.horizon):
        actions.append(agent.act(observations))
        observations, rewards = env.step(actions[-1])
        total += rewards.mean()
    return np.array(actions), total / pf.evaluation.optimal_value(env)


@pytest.mark.parametrize("covering", [False, True])
def test_a_covering_walker_hides_the_agent_when_they_share_a_cell(covering):
    pictures = visual_maze(3, 5, 0, distractors=3, covering=covering).reset(500, 0)
    agent, walkers = pictures[:, 0, 0, :2].T
    assert 20 < np.count_nonzero(walkers) < 200
    np.testing.assert_array_equal(agent, walkers == 0 if covering else 1)


def test_the_floor_shows_a_window_that_drifts_over_the_picture():
    rows, columns = np.indices((20, 30))
    env = visual_maze(
        3, 5, 0, background=np.stack([rows, columns, 0 * rows], axis=2).astype(np.uint8)
    )
    before, after = (255 * x for x in (env.reset(2000, 0), env.step(np.zeros(2000, int))[0]))
    np.testing.assert_array_equal(before[:, 0, 0], [[255, 0, 0]] * 2000)
    np.testing.assert_allclose(before[:, 4, 4] - before[:, 0, 1], [[4, 3, 0]] * 2000, atol=1e-3)
    assert len(np.unique(before[:, 4, 4].round(), axis=0)) > 0.95 * 16 * 26
    assert (after - before)[:, 4, 4, :2].std() == pytest.approx(1, abs=0.1)
    pf.envs.check_env(env)


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "L", "P", "I;16"])
def test_a_background_file_is_the_same_as_its_array(tmp_path, mode):
    grey = PHOTO[..., 0]
    image = (
        Image.fromarray(grey * np.uint16(257))
        if mode == "I;16"
        else Image.fromarray(grey).convert(mode)
    )
    image.save(path := tmp_path / "my photo.png")
    sources = path, str(path), [path], grey, grey / 255, grey[None, ..., None].repeat(3, axis=3)
    first, *others = (visual_maze(3, 5, background=each).reset(20, 0) for each in sources)
    for other in others:
        np.testing.assert_allclose(other, first, atol=1e-6)


@pytest.mark.parametrize(
    ("background", "message"),
    [
        (PHOTO[:4], "4 × 30 pixels, and the maze needs 5 × 5"),
        (PHOTO * 1.0, "bytes, or floats from 0 to 1"),
        (PHOTO[..., :2], "must have shape"),
        ([], "no picture"),
        ("nowhere.png", "Cannot read 'nowhere.png'"),
        (__file__, "cannot identify image"),
    ],
)
def test_a_bad_background_is_named(background, message):
    with pytest.raises(ValueError, match=message):
        visual_maze(3, 5, background=background)


@pytest.mark.parametrize(
    ("world", "states"), [("blots", 20), ("glitches", 20), ("one pixel", 4), ("covered", 20)]
)
def test_it_is_seen_through_and_the_file_acts_the_same(tmp_path, world, states):
    env = worlds.WORLDS[world](seed=0)
    model = pf.AdaptivePCID(max_episodes=8000).fit(env)
    model.save(tmp_path / "model.npz")
    loaded = pf.load(tmp_path / "model.npz")
    (actions, value), (again, _) = (played(each.plan(), env) for each in (model, loaded))
    assert model.stationary and states <= max(model.n_states) <= 1.5 * states
    assert value > 0.9
    np.testing.assert_array_equal(again, actions)
    assert loaded.needs_history == model.needs_history
    assert world == "glitches" or model.needs_history == (world != "one pixel")
    assert ("policy.start" in str(loaded.verdict)) == loaded.needs_history


def test_a_maze_is_found_on_a_moving_background():
    env = visual_maze(10, 5, tile=2, background=PHOTO)
    model = pf.AdaptivePCID().fit(env)
    assert model.stationary and 20 <= max(model.n_states) <= 21
    assert played(model.plan(), env)[1] > 0.97


def test_hidden_frames_in_a_random_world_are_not_taken_for_memory():
    env = pf.envs.visual_maze(18, 7, slip=0.1, distractors=4, covering=True, seed=100)
    model = pf.AdaptivePCID(seed=100, threads=1, max_episodes=6000).fit(env)
    assert max(model.n_states) <= 1.5 * len(env.start)


def test_labels_by_actions_go_on_when_most_observations_have_been_dropped():
    env = worlds.WORLDS["blots"](seed=0)
    with mock.patch.object(store, "MAX_BYTES", 6 << 20):
        exploration = pf.AdaptivePCID().start(env)
        model = exploration.run()
    assert len(exploration._state.perception.current.observations.table) < 0.5 * 11 * model.episodes
    assert max(model.n_states) == 20 and played(model.plan(), env)[1] > 0.97


def test_nothing_but_clutter_is_one_state_and_a_warning():
    blots = worlds.Blots()

    def emit(level, states, rng):
        return blots(level, rng.normal(0, 0.05, (len(states), 8, 8, 3)), rng)

    with pytest.warns(pf.PCIDWarning):
        model = pf.AdaptivePCID().fit(with_emission(corridor(6), emit))
    assert model.n_states == [1] * 7 and model.episodes < 25_000


def test_large_pictures_are_kept_as_coarse_bytes_and_handed_back_as_they_were():
    def emit(level, states, rng):
        pictures = rng.integers(50, 70, (len(states), 70, 100, 3), np.uint8)
        return (
            pictures + np.uint8(100) * (np.arange(100) // 20 == states[:, None])[:, None, :, None]
        )

    env = with_emission(corridor(6), emit)
    exploration = pf.AdaptivePCID().start(env)
    model, table = exploration.run(), exploration._state.perception.current.observations.table
    assert (max(model.n_states), table.dtype) == (5, np.uint8) and table.shape[1] <= 512
    latest = exploration.trajectories.observations
    assert latest.shape[1:] == (7, 70, 100, 3) and latest[:, 0, :, 30:].std() > 5
    leftmost = model.plan(reward=lambda level, x, actions: x[:, 35, 10, 0] > 110)
    assert leftmost.predicted_value == pytest.approx(6)


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_a_coarse_picture_has_the_mean_of_each_square(context, dtype):
    pictures = context.rng.integers(256, size=(4, 2, 7, 5, 3)).astype(dtype)
    pooling = AveragePooling((2, 7, 5, 3), 3)
    means = pooling(context.kernels, pictures.reshape(4, -1))
    squares = [
        pictures[:, :, r : r + 3, c : c + 3].mean(axis=(2, 3)) for r in (0, 3, 6) for c in (0, 3)
    ]
    assert means.dtype == dtype
    np.testing.assert_allclose(
        means, np.stack(squares, 2).reshape(4, -1), atol=0.501 if dtype == np.uint8 else 1e-3
    )
    np.testing.assert_allclose(pooling(context.kernels, pooling.enlarged(means)), means, rtol=1e-6)


@pytest.mark.parametrize(
    ("shape", "layout"),
    [
        ((84, 84, 3), (1, 84, 84, 3)),
        ((4, 84, 84), (4, 84, 84, 1)),
        ((2, 210, 160, 3), (2, 210, 160, 3)),
        ((32, 32, 3), None),
        ((20_000,), None),
        ((5000, 4), None),
    ],
)
def test_the_rows_and_columns_of_a_large_picture_are_found(shape, layout):
    assert getattr(first_pooling(shape), "layout", None) == layout


def test_an_outlier_becomes_its_centre(context):
    imputation = OutlierImputation(np.float32([1, 0]), np.float32([2, 5]))
    assert imputation(context.kernels, np.float32([[2, -9999], [4, -4]])).tolist() == [
        [2, 0],
        [1, -4],
    ]


def test_groups_are_compared_without_bias_and_within_their_errors(context):
    width, rng = 200, context.rng
    noise = Noise(np.ones(width), np.zeros((width, 0)), np.zeros(0), 1.0, width)
    origin = Gaussians(np.zeros((2, width)), np.array([500, 500]), noise)
    groups = np.arange(200).repeat(12)
    table = rng.normal(3 * np.eye(width)[0], 1, (len(groups), width)).astype(np.float32)
    squares, errors, _ = compared(context.kernels, origin, table, np.arange(len(groups)), groups)
    assert squares[:, 0].mean() == pytest.approx(9, abs=0.6)
    assert squares[:, 0].std() < errors[:, 0].mean() < 1.5 * squares[:, 0].std()


def test_a_report_does_not_blame_the_cover_for_what_single_frames_hide(capsys):
    options = [f"--env-option={each}" for each in ("size=5", "covering=true", "distractors=3")]
    main(["run", "--env=visual-maze", "--horizon=8", "--algorithm=adaptive", *options])
    report = capsys.readouterr().out
    assert "can understate it" in report and "cover is poor" not in report


def test_a_state_that_only_a_network_can_read_is_reported_with_that_remedy():
    with pytest.warns(pf.PCIDWarning):
        model = pf.AdaptivePCID().fit(worlds.faint_signs(2))
    assert 'regressor="mlp"' in str(model.verdict)
