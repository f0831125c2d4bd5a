"""A pass of EM on a slippery room, beside hmmlearn's dense one with as many states and steps."""

import numpy as np
import pytest

import pcid_fast as pf
from pcid_fast import _kernels
from pcid_fast._adaptive.inference.hmm import HMM
from pcid_fast._adaptive.inference.lattice import Lattice
from pcid_fast._adaptive.symbols import Symbols
from support import episodes_of

EPISODES, HORIZON = 800, 24


@pytest.mark.parametrize("learner", ["hmmlearn", "numpy", "native"])
def test_a_pass_of_em(compare, learner):
    env, kernels = pf.envs.room(HORIZON, 5, 6, slip=0.1), _kernels.select("native", 1)
    actions = np.random.default_rng(0).integers(4, size=(EPISODES, HORIZON))
    steps = [(env.reset(EPISODES, 0), None, env.latent_states)]
    steps += [(*env.step(column), env.latent_states) for column in actions.T]
    seen, rewards, cells = zip(*steps, strict=True)
    symbols = np.stack(seen, axis=1).argmax(axis=2)
    if learner == "hmmlearn":
        # It has no actions. Of its two implementations, this is the faster.
        hmm = pytest.importorskip("hmmlearn.hmm")
        model = hmm.CategoricalHMM(30, n_iter=1, implementation="scaling", random_state=0)
        data = symbols.reshape(-1, 1), [HORIZON + 1] * EPISODES
        model.fit(*data).init_params = ""
        compare("EM, 30 states", learner, lambda: model.fit(*data))
        return
    episodes = episodes_of(actions, np.stack(rewards[1:], axis=1))
    lattice = Lattice.of(kernels, episodes, Symbols(symbols, (4,) * (HORIZON + 1)))
    model, kernels = HMM.of_states(lattice, np.stack(cells, axis=1)), _kernels.select(learner, 1)
    fitted = compare("EM, 30 states", learner, lambda: model.fitted(kernels, lattice, 1, 1))
    assert fitted.moves.sum() == pytest.approx(symbols.size, rel=1e-3)
