"""What a fit, an export or a picture borrows from its user is handed back, or shown, as it was."""

import copy

import gymnasium
import numpy as np
import pytest
from PIL import Image

import pcid_fast as pf
from support import corridor, needs

pytestmark = pytest.mark.filterwarnings("ignore::pcid_fast.PCIDWarning")


class Steps(gymnasium.Env):
    """Action 1 goes one place on, and the third place pays. It draws only if told so at first."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 1}  # noqa: RUF012
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, keys=("place", "ahead"), render_mode=None):
        self.keys, self.render_mode = keys, render_mode
        self.observation_space = gymnasium.spaces.Dict(
            [(key, gymnasium.spaces.Discrete(4)) for key in keys]
        )
        self.canvas = np.zeros((8, 32, 3), np.uint8) if render_mode else None

    def reset(self, *, seed=None, options=None):
        self.place = 0
        return self.seen(), {}

    def step(self, action):
        self.place += int(action)
        return self.seen(), float(self.place == 3), self.place == 3, False, {}

    def seen(self):
        return dict(zip(self.keys, (self.place, 3 - self.place), strict=True))

    def render(self):
        self.canvas[:] = 0
        self.canvas[:, 8 * self.place : 8 * self.place + 8] = 255
        return self.canvas.copy()


@pytest.fixture(scope="module")
def exploration():
    started = pf.AdaptivePCID().start(pf.envs.from_gymnasium(Steps, 4))
    started.run(200)
    return started


@pytest.mark.filterwarnings("ignore::UserWarning:minari")
def test_an_export_keeps_the_order_of_keys_or_refuses_one(exploration, tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    dataset = exploration.trajectories.to_minari("my/steps-v0", Steps())
    assert list(dataset.observation_space) == ["place", "ahead"]
    with pytest.raises(ValueError, match="a key for a path"):
        exploration.trajectories.to_minari("my/paths-v0", Steps(("place/x", "ahead")))


def test_a_copy_of_the_wrapper_goes_on_with_its_episode(exploration):
    wrapped = pf.envs.with_latent_states(Steps(), exploration.run(0))
    wrapped.reset()
    wrapped.step(1)
    twin = copy.deepcopy(wrapped)
    assert [twin.step(each)[0] for each in (0, 1)] == [wrapped.step(each)[0] for each in (0, 1)]


def test_a_task_that_needs_its_render_mode_early_is_drawn_and_only_as_a_gif(exploration, tmp_path):
    model, env = exploration.run(0), pf.envs.from_gymnasium(Steps, 4)
    frames = [each.get_array() for each in pf.plotting.plot_path(model, env=env).axes[0].images]
    assert [int(each[0, :, 0].argmax()) for each in frames] == [0, 8, 16, 24]
    with pytest.raises(ValueError, match=r"must end in \.gif"):
        pf.plotting.save_episode(model, env, tmp_path / "episode.mp4")


def test_a_deep_picture_is_the_background_that_its_array_is(tmp_path):
    values = np.random.default_rng(0).integers(2**16, size=(30, 30), dtype=np.uint16)
    Image.fromarray(values).save(tmp_path / "deep.tif")
    first, second = (
        pf.envs.visual_maze(10, 5, noise=0, background=each).reset(3, 0)
        for each in (str(tmp_path / "deep.tif"), values)
    )
    np.testing.assert_allclose(first, second, atol=0.01)


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
@pytest.mark.parametrize("kind", ["frozen", "exported"])
def test_a_frozen_or_exported_module_is_an_encoder(kind):
    torch = needs("torch")
    torch.manual_seed(0)
    module = torch.nn.Linear(5, 6).eval()
    if kind == "frozen":
        module = torch.jit.freeze(torch.jit.script(module))
    else:
        sizes = ({0: torch.export.Dim("n")},)
        module = torch.export.export(module, (torch.ones(3, 5),), dynamic_shapes=sizes).module()
    model = pf.AdaptivePCID(encoder=module, max_episodes=400).fit(corridor(6, 0))
    assert (max(model.n_states), model.verdict.value) == (5, 2)


def test_faulthandlers_signal_is_kept(python):
    script = """
import faulthandler, os, signal, pcid_fast as pf
faulthandler.register(signal.SIGTERM)
pf.AdaptivePCID().start(pf.envs.t_maze(4, 2)).run(50)
os.kill(os.getpid(), signal.SIGTERM)
print("alive")
"""
    result = python("-c", script)
    assert result.stdout == "alive\n" and "most recent call first" in result.stderr


def test_a_flag_that_would_do_nothing_is_refused(cli):
    status, _, err = cli("run", "--env", "diabolical-lock", "--noise", 5)
    assert status == 2 and "not of diabolical-lock" in err


def test_a_sweep_runs_again_when_its_environment_has_changed(python, tmp_path):
    module = "import pcid_fast as pf\ndef make():\n    return pf.envs.room({}, 1, 2)\n"
    (tmp_path / "g.toml").write_text('env = "mine:make"\nmax_episodes = 100')
    for horizon in (3, 15):
        (tmp_path / "mine.py").write_text(module.format(horizon))
        python("-m", "pcid_fast", "sweep", "g.toml", "--out", "o", "--jobs", 1)
        assert [each["horizon"] for each in pf.sweeps.read_results(tmp_path / "o")] == [horizon]
