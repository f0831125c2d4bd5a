from functools import partial
from pathlib import Path

import numpy as np
import pytest

import pcid_fast as pf
from support import Altered, assert_same_model, assert_solves, corridor, random_log


def maze():
    return pf.envs.visual_maze(9, size=5, noise=0.3, tile=3, distractors=1)


def pooled(pictures):
    return pictures[..., 0].reshape(len(pictures), 5, 3, 5, 3).mean(axis=(2, 4)).reshape(-1, 25)


def test_each_observation_is_encoded_once_in_its_own_shape():
    shapes, env = [], Altered(maze())
    model = pf.AdaptivePCID(encoder=lambda x: shapes.append(x.shape) or pooled(x)).fit(env)
    assert {shape[1:] for shape in shapes} == {(15, 15, 3)}
    assert sum(shape[0] for shape in shapes) == env.started + env.stepped
    assert_solves(model, maze())


def test_files_need_the_encoder_again(tmp_path):
    learner = pf.AdaptivePCID(encoder=pooled)
    learner.start(maze()).run(200, checkpoint=tmp_path / "c")
    model = pf.resume(tmp_path / "c", maze(), encoder=pooled).run()
    assert_same_model(model, learner.fit(maze()))
    model.save(tmp_path / "m")
    assert_solves(pf.load(tmp_path / "m", encoder=pooled), maze())
    for opening in (lambda: pf.load(tmp_path / "m"), lambda: pf.resume(tmp_path / "c", maze())):
        with pytest.raises(ValueError, match=r"made with an encoder.*encoder="):
            opening()


@pytest.mark.filterwarnings("ignore:The log never")
def test_a_log_is_encoded_too():
    log = pf.Trajectories(*random_log(maze(), 3000), 4)
    model = pf.AdaptivePCID(encoder=pooled).fit_trajectories(log)
    assert model.examples(1, 0).shape[1:] == (25,)
    assert pf.evaluation.policy_value(model.plan(), maze(), episodes=500) > 0.95 * 3


@pytest.mark.parametrize(
    ("encoder", "message"),
    [
        (lambda x: pooled(x)[1:], "encoder must return a row for each"),
        (lambda x: pooled(x)[:, : 20 + (x[0, 0, 0, 0] > 0.5)], "encoder must keep its width"),
        (lambda x: pooled(x) * np.nan, "encoder's result at level 0 must be finite"),
        (lambda x: {"features": x}, "encoder's result at level 0 must be real"),
        ("resnet", "encoder must be a function"),
    ],
)
def test_a_bad_encoder_is_named_as_the_cause(encoder, message):
    with pytest.raises((ValueError, TypeError), match=message):
        pf.AdaptivePCID(encoder=encoder).fit(maze())


def in_place(batch):
    batch /= 255
    return batch


def test_an_encoder_that_works_in_place_changes_neither_log_nor_observations():
    observations, *steps = random_log(corridor(6, 0), 300)
    log = pf.Trajectories(observations, *steps, 2)
    pf.AdaptivePCID(encoder=in_place).fit_trajectories(log).decode(0, observations[:, 0])
    np.testing.assert_array_equal(observations, random_log(corridor(6, 0), 300)[0])


@pytest.mark.parametrize("source", ["live", "log"])
def test_files_refuse_an_encoder_that_differs_only_beyond_the_start(tmp_path, source):
    env, own = corridor(6, 0), np.random.default_rng(0).normal(size=(5, 4))
    log = pf.Trajectories(*random_log(env, 100), 2) if source == "log" else None
    exploration = pf.AdaptivePCID(encoder=lambda x: x @ own).start(env, trajectories=log)
    exploration.run(checkpoint=tmp_path / "c").save(tmp_path / "m")
    for opening in (partial(pf.load, tmp_path / "m"), partial(pf.resume, tmp_path / "c", env)):
        opening(encoder=lambda x: (x @ own).astype(np.float16))
        for other in (own[[0, 2, 1, 3, 4]], own[:, :3], own[:4]):
            with pytest.raises(ValueError, match="made with another encoder"):
                opening(encoder=lambda x, other=other: x @ other)


@pytest.mark.filterwarnings("ignore::pcid_fast.PCIDWarning")
@pytest.mark.parametrize(
    "encoder",
    [
        lambda x: x - x.mean(axis=0),
        lambda x, rng=np.random.default_rng(0): x + rng.normal(0, 0.1, x.shape),  # noqa: B008
    ],
    ids=["reads the batch", "random"],
)
def test_an_encoder_that_is_no_fixed_function_of_one_row_is_still_known(tmp_path, encoder):
    model = pf.AdaptivePCID(encoder=encoder).start(corridor(4)).run(100)
    model.save(tmp_path / "m")
    assert pf.load(tmp_path / "m", encoder=encoder).n_states == model.n_states


def test_a_file_of_version_3_knows_its_encoder():
    path = Path(__file__).parent / "samples" / "v3-encoded.npz"
    assert pf.load(path, encoder=np.negative).plan().act(0, np.eye(5)[:1]).tolist() == [1]
    with pytest.raises(ValueError, match="another encoder"):
        pf.load(path, encoder=np.positive)
