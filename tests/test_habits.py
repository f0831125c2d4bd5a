"""Things that people do with estimators, threads, odd values and results files."""

import json
import threading
from pathlib import Path

import matplotlib
import numpy as np
import pytest
from sklearn.base import clone
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import Pipeline
from sklearn.svm import SVR
from sklearn.tree import ExtraTreeRegressor

import pcid_fast as pf
from support import Altered, assert_same_model, kinds, lock

RESULTS = (Path(__file__).parent / "samples" / "v1-results.jsonl").read_text()


def test_a_used_estimator_starts_afresh():
    used = RandomForestRegressor(5, warm_start=True, min_samples_leaf=10, random_state=0)
    used.fit(np.eye(5), np.eye(5)[:, :4])
    assert_same_model(*(pf.PCID(regressor=each).fit(lock(2)) for each in (used, clone(used))))


@pytest.mark.filterwarnings("ignore::pcid_fast.PCIDWarning")
def test_whatever_is_unseeded_inside_a_search_is_seeded():
    choices = {"step": [ExtraTreeRegressor(min_samples_leaf=20)]}
    search = GridSearchCV(Pipeline([("step", Ridge())]), choices, cv=KFold(2, shuffle=True))
    assert_same_model(*(pf.PCID(regressor=search, threshold=1.2).fit(lock(2)) for _ in range(2)))
    assert choices["step"][0].random_state is None


def test_a_regressor_of_one_output_is_told_the_wrapper():
    with pytest.raises(ValueError, match="MultiOutputRegressor"):
        pf.PCID(regressor=SVR()).fit(lock(1))


def test_a_blas_that_is_loaded_during_a_fit_has_one_thread_until_it_ends(python, monkeypatch):
    script = """
import os, pcid_fast as pf, threadpoolctl
def threads():
    pools = threadpoolctl.threadpool_info()
    return [each["num_threads"] for each in pools if each["user_api"] == "blas"]
def during(level, episodes):
    import scipy.linalg
    print(set(threads()))
usual = threads()
pf.PCID().fit(pf.envs.combination_lock(1), progress=during)
print(set(threads()) == set(usual), os.environ["OPENBLAS_NUM_THREADS"])
"""
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "2")
    assert python("-c", script).stdout == "{1}\nTrue 2\n"


@pytest.mark.parametrize("learner", [pf.PCID, pf.AdaptivePCID])
def test_a_second_thread_cannot_use_the_same_environment(learner):
    env, errors = lock(2), []

    def intrude():
        with pytest.raises(ValueError, match="Another thread") as caught:
            learner().fit(env)
        errors.append(caught)

    def progress(level, episodes):
        if not errors:
            (thread := threading.Thread(target=intrude)).start()
            thread.join()

    assert_same_model(learner().fit(env, progress=progress), learner().fit(env))
    assert errors


@pytest.mark.parametrize("learner", [pf.PCID, pf.AdaptivePCID])
@pytest.mark.parametrize("mark", [-1e8, 99_999, 9999])
def test_a_huge_first_observation_does_not_hide_the_later_ones(learner, mark, tmp_path):
    env = Altered(lock(4), lambda x, level: x if level else np.full(x.shape, float(mark)))
    learner().fit(env).save(tmp_path / "m")
    model = pf.load(tmp_path / "m")
    assert model.n_states == [1, 3, 3, 3, 3]
    assert model.examples(0, 0)[0, 0] == mark
    assert np.abs(model.examples(2, 0)).max() < 2


@pytest.mark.filterwarnings("ignore::pcid_fast.PCIDWarning")
def test_more_starts_than_could_repeat_are_found_or_reported():
    class Numbered:
        horizon, n_actions = 2, 2

        def reset(self, n, seed):
            self.states = np.random.default_rng(seed).integers(4096, size=n)
            return self.states[:, None]

        def step(self, actions):
            paid = actions == self.states % 2
            self.states = (5 * self.states + actions) % 4096
            return self.states[:, None], paid * 1.0

    model = pf.AdaptivePCID(max_states=4096).fit(Numbered())
    assert model.verdict.value > 1.95 or "too_few_states" in kinds(model)


def test_examples_are_upright_whatever_matplotlib_is_set_to():
    model = pf.AdaptivePCID().fit(lock(2, "digits"))
    with matplotlib.rc_context({"image.origin": "lower"}):
        axes = pf.plotting.plot_examples(model).axes[0]
    bottom, top = axes.images[0].get_extent()[2:]
    assert axes.images[0].origin == "upper" and top < bottom and axes.yaxis_inverted()


def with_first(**changes):
    first, *rest = RESULTS.splitlines()
    record = {key: value for key, value in (json.loads(first) | changes).items() if value != "gone"}
    return "\n".join([json.dumps(record), *rest]).encode()


@pytest.mark.parametrize(
    ("content", "status", "message"),
    [
        (with_first(horizon=12.0), 0, ""),
        (RESULTS.replace("\n", "\r\n").encode("utf-8-sig"), 0, ""),
        (b"{broken\n" + RESULTS.encode(), 0, "line 1 of"),
        (with_first(time_to_solve="500"), 0, "time_to_solve must be a number or null, not '500'"),
        (with_first(optimal_value="gone"), 0, "it has no 'optimal_value'"),
        (RESULTS.encode("utf-16"), 1, "JSON in UTF-8"),
        (b"", 1, "it is empty"),
    ],
    ids=["12.0", "windows", "damaged", "text", "missing", "utf-16", "empty"],
)
def test_plot_reads_a_results_file_or_names_each_line_that_it_skips(
    cli, tmp_path, content, status, message
):
    (tmp_path / "results.jsonl").write_bytes(content)
    result = cli("plot", tmp_path)
    assert (result[0], bool(result[2])) == (status, bool(message))
    assert message in result[2]
