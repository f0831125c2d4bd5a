"""Every kernel, at the sizes of a fit at horizon 100."""

import numpy as np
import pytest

import pcid_fast as pf
from pcid_fast import _kernels
from pcid_fast._adaptive.inference.hmm import HMM
from pcid_fast._adaptive.inference.lattice import Lattice
from pcid_fast._adaptive.inference.prefix_tree import PrefixTree
from pcid_fast._adaptive.symbols import Symbols
from pcid_fast._model.dynamics import Dynamics, TransitionCounts
from pcid_fast.envs._emissions import _pack
from support import episodes_of

WIDTH, PCID_BATCH, ADAPTIVE_BATCH, SAMPLE_ROWS = 103, 3828, 40, 4000
rng = np.random.default_rng(0)


def floats(*shape):
    return rng.random(shape, np.float32)


def integers(bound, *shape):
    return rng.integers(bound, size=shape)


def bits(*shape):
    return integers(2, *shape).astype(np.uint8)


def clustered_bits(states):
    """The first three bits show the state, and the others have small weights, as after a fit."""
    features, centres = bits(len(states), WIDTH), floats(3, 12) / 3
    features[:, :3] = np.eye(3)[states]
    weights = np.vstack([centres, (floats(WIDTH - 3, 12) - 0.5) / 50])
    return features, weights, np.zeros(12, np.float32), centres


def roll_in_calls(n):
    states, stream = integers(3, n), "stream"
    coins = _pack(np.eye(3, WIDTH) == 1), _pack(np.tile(np.arange(WIDTH) > 2, (3, 1)))
    affine = floats(WIDTH, 12), floats(12)
    tables = pf.envs.combination_lock(2)._tables[0]
    calls = {
        "advance": (states, integers(4, n), *tables, stream),
        "emit_gaussian": (states, floats(3, 3), WIDTH, 0.1, stream),
        "emit_bernoulli": (states, floats(3, WIDTH), stream),
        "emit_coins": (states, *coins, WIDTH, stream),
        "hadamard_mix": (floats(n, WIDTH + 1),),
        "decode_linear floats": (floats(n, WIDTH), *affine, floats(3, 12)),
        "decode_linear bits": clustered_bits(states),
        "decode_linear bits, near ties": (bits(n, WIDTH), *affine, floats(3, 12)),
        "roll_in 50 levels of bits": (
            states,
            [("emit_coins", *coins, WIDTH)] * 50,
            [tables] * 50,
            [(*clustered_bits(states)[1:], False)] * 50,
            integers(4, 50, 3, 3).astype(np.int16),
            integers(3, n),
            stream,
        ),
        "act_on_beliefs": (
            floats(n, WIDTH),
            floats(WIDTH, 3) * 9,
            floats(3),
            floats(3),
            -floats(3, 3, 4),
            states,
        ),
        "nearest_centre": (floats(n, 12), floats(3, 12)),
        "look_up_actions": (integers(4, 3, 3).astype(np.int16), integers(3, n), states),
    }
    return {f"{name} (n={n})": arguments for name, arguments in calls.items()}


def candidates(n):
    states = floats(n, 3).argsort(axis=1).astype(np.int32)
    return states, np.sort(30 * floats(n, 3), axis=1)[:, ::-1].copy()


def lock_dynamics():
    fields = np.nonzero(pf.envs.combination_lock(100).transitions)
    ones = np.ones(len(fields[0]))
    return Dynamics(
        TransitionCounts.of(fields, ones.astype(int), ones, ones), np.ones(1), [3] * 101, 4
    )


def room_histories(n=300):
    env, actions = pf.envs.room(30), integers(4, n, 30)
    symbols = np.stack([env.reset(n, 0), *(env.step(each)[0] for each in actions.T)], 1).argmax(2)
    episodes = episodes_of(actions, 0.0 * actions)
    tree = PrefixTree.of(_kernels.select("native"), episodes, symbols)
    steps = tree.parents, tree.actions, tree.symbols, tree.kinds, tree.counts, tree.shares
    return *steps, np.zeros((len(tree), 2)), 5.3


def room_hmm(n=400):
    """The true cells of a slippery room, as clones of what they show."""
    env, actions = pf.envs.room(24, 5, 6, slip=0.1), integers(4, n, 24)
    steps = [(env.reset(n, 0), env.latent_states)]
    steps += [(env.step(each)[0], env.latent_states) for each in actions.T]
    seen, cells = (np.stack(each, axis=1) for each in zip(*steps, strict=True))
    symbols, episodes = Symbols(seen.argmax(axis=2), (4,) * 25), episodes_of(actions, 0.0 * actions)
    lattice = Lattice.of(_kernels.select("native"), episodes, symbols)
    return HMM.of_states(lattice, cells).chances, lattice.arrays


HIDDEN = room_hmm()
LOCK = lock_dynamics()
SAMPLE = floats(5 * SAMPLE_ROWS, WIDTH), np.sort(integers(5 * SAMPLE_ROWS, SAMPLE_ROWS))
CALLS = {
    **roll_in_calls(PCID_BATCH),
    **roll_in_calls(ADAPTIVE_BATCH),
    "least_squares floats": (floats(3328, WIDTH), floats(3328, 12), True),
    "least_squares bits": (bits(3328, WIDTH), floats(3328, 12), True),
    "embed": (floats(100, WIDTH), floats(WIDTH, 12), floats(12)),
    "threshold_clusters": (floats(100, 12) / 10 + np.eye(12)[integers(3, 100)], 1.0, 33),
    "k_means": (rng.random((300, 12)), integers(300, 10), rng.random((2, 10, 300)), 1e-3, 100),
    "count_transitions": (integers(3, 51, 40), integers(4, 50, 40), rng.random((50, 40)), 0),
    "principal_axes": (floats(SAMPLE_ROWS, WIDTH) - 0.5, floats(WIDTH, 3)),
    "group_sums": (*SAMPLE, integers(6, SAMPLE_ROWS), 6),
    "scaled_residuals": (*SAMPLE, integers(3, SAMPLE_ROWS), rng.random((3, WIDTH)), np.ones(WIDTH)),
    "move_sums": (rng.random((6, WIDTH)), *SAMPLE, *integers(6, 2, SAMPLE_ROWS)),
    "likeliest 3 states": (*SAMPLE, floats(3, WIDTH), floats(4, 3), integers(1, 0), 3),
    "likeliest 300 states": (*SAMPLE, floats(300, WIDTH), floats(4, 300), integers(1, 0), 3),
    "filter_step": (
        LOCK.prior,
        (5, candidates(40)[0], floats(40, 3), integers(4, 40)),
        *candidates(40),
        -floats(3, 3, 4),
        integers(3, 40),
    ),
    "label_episodes": (
        LOCK.prior,
        *candidates(40 * 101),
        integers(4, 40, 100).astype(np.int16),
        0.98,
    ),
    "cell_contrasts": (floats(1000, WIDTH), integers(300, 1000), np.arange(300) // 3, 2),
    "cut_points": (floats(1000, 12),),
    "evidence": (
        bits(24, 1000).astype(np.int32),
        integers(12, 1000),
        np.arange(12) // 3,
        np.zeros(0, int),
        np.zeros(12, int),
        0,
    ),
    "ranks_within": (integers(3, SAMPLE_ROWS),),
    "nearest_peers": (floats(400, 400), integers(3, 400), 4),
    "number_distinct": (integers(128, 300) - 1,),
    "deal_actions": (
        integers(3, 40),
        integers(4, 40),
        *np.ceil(rng.random((2, 3, 4))),
        rng.permutation(40),
        0.5,
    ),
    "boosted_trees": (integers(32, 3000, 260).astype("u1"), rng.random(3000), bits(3000, 260)),
    "prefix_tree": (integers(5, 500, 31), integers(4, 500, 30).astype(np.int16)),
    "merge_states": room_histories(),
    "shortest_paths": (np.arange(-1, 400) // 4, integers(100, 401), 1 + rng.random(401), 100),
    "best_walks": (
        integers(100, 100, 4),
        *rng.random((2, 100, 4)),
        integers(100, 300),
        np.full((300, 30), -1),
        5.0,
    ),
    "expected_counts": (*HIDDEN, np.zeros(0)),
    "sample_paths": (*HIDDEN, floats(400, 25)),
    "back_up_beliefs": (
        np.arange(121) * 3,
        (np.arange(360) * 7) % 30,
        np.full(360, 1 / 3),
        rng.random((30, 4)),
        *[np.arange(30) // 10] * 2,
        *floats(2, 30, 64),
    ),
    "likeliest_paths": (*LOCK.prior[2:4], LOCK.probabilities, 4, np.eye(101, 3)),
    "backward_induction": (*LOCK.prior[2:4], LOCK.probabilities, 4, None, np.eye(3), True),
}


def shapes(result):
    return list(map(np.shape, result if isinstance(result, tuple) else [result]))


@pytest.mark.parametrize("name", CALLS)
def test_kernel(compare, name, backend):
    kernels = _kernels.select(backend, threads=1)
    kernel, stream = getattr(kernels, name.split()[0]), kernels.stream(0)
    arguments = [stream if isinstance(each, str) else each for each in CALLS[name]]
    result, reference = compare(name, backend, lambda: kernel(*arguments)), _kernels.select("numpy")
    arguments = [reference.stream(0) if each is stream else each for each in arguments]
    assert shapes(result) == shapes(getattr(reference, name.split()[0])(*arguments))


def test_row_numbers(compare, backend):
    states, numbers = integers(20, ADAPTIVE_BATCH), _kernels.select(backend, 1).row_numbers()
    rows, ended = np.eye(WIDTH, dtype=np.float32)[states], np.zeros(ADAPTIVE_BATCH, bool)
    compare("row_numbers", backend, lambda: numbers.add(rows, ended, False))
    assert len(numbers) == len(set(states))
