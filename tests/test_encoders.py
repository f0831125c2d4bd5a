import numpy as np
import pytest

import pcid_fast as pf
from support import Altered, assert_same_model, assert_solves, random_log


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
