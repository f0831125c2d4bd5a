"""No array crashes or hangs the interpreter. Under the sanitizers, these also catch stray reads."""

import contextlib

import numpy as np
import pytest

import pcid_fast as pf
from pcid_fast import _kernels
from support import lock

# One letter names one size throughout a call, so that most calls get past the checks.
SIGNATURES = {
    "advance": "i:n i:n 2 i:pB f:pb d:p2 stream",
    "q_learning": "d:1 1 i:pB f:pb d:p2 1.0 settings 5 stream",
    "emit_gaussian": "i:n f:sw size 1.0 stream",
    "emit_bernoulli": "i:n f:sw stream",
    "emit_coins": "i:n u:s1 u:s1 size stream",
    "hadamard_mix": "f:nw",
    "least_squares": "x:nw f:nk 1",
    "threshold_clusters": "f:nk 1.0 size",
    "k_means": "d:nk i:s d:2sn 1.0 5",
    "embed": "x:nw f:wk f:k",
    "nearest_centre": "f:nk f:sk",
    "decode_linear": "x:nw f:wk f:k f:sk",
    "look_up_actions": "h:sk i:n i:n",
    "act_on_beliefs": "x:nw f:wk f:k f:k f:sks i:n",
    "principal_axes": "f:nw f:wk",
    "group_sums": "x:sw i:n i:n size",
    "scaled_residuals": "x:sw i:n i:n d:kw d:w",
    "move_sums": "d:kw x:sw i:n i:n i:n",
    "likeliest": "x:sw i:n f:kw f:4k i:n 1",
    "filter_step": "prior earlier l:nk f:nk f:2sw i:n",
    "label_episodes": "prior l:Ek f:Ek h:nb 1.0",
    "merge_states": "i:n i:n i:n i:n i:n2 d:n3 d:n2 1.0",
    "prefix_tree": "i:nB h:nb",
    "shortest_paths": "i:n i:n p:n size",
    "best_walks": "i:sk d:sk d:sk i:n i:nb 1.0",
    "boosted_trees": "b:nw d:n b:sw",
    "likeliest_paths": "i:B i:n d:n 1 d:B1",
    "cell_contrasts": "f:nw i:n i:k 1",
    "cut_points": "f:nw",
    "evidence": "l:wn i:n i:k i:n i:k 1.0",
    "ranks_within": "i:n",
    "nearest_peers": "f:nn i:n size",
    "count_transitions": "i:Bn i:bn d:bn size",
    "number_distinct": "i:n",
    "deal_actions": "i:n i:n d:bk d:bk i:n 1.0",
    "back_up_beliefs": "i:B i:n d:n d:b1 i:b i:s f:bk f:sw",
    "backward_induction": "i:B i:n d:n 1 none d:s1 1",
}
TUPLES = {"prior": "2 2 i:p i:s i:s", "earlier": "size l:n2 f:n2 i:n"}
ERRORS = (ValueError, TypeError, FloatingPointError)


def hostile_array(rng, kind, shape):
    if rng.random() < 0.04:
        shape = rng.integers(4, size=rng.integers(4))
    if kind == "x":
        kind = rng.choice(["f", "b"])
    if kind == "p":
        return np.abs(hostile_array(rng, "d", shape))
    dtype = {"f": "f4", "d": "f8", "i": "i8", "u": "u8", "l": "i4", "h": "i2", "b": "u1"}[kind]
    array = np.asarray(
        rng.normal(size=shape) if kind in "fd" else rng.integers(rng.integers(1, 3), size=shape)
    )
    if array.size and rng.random() < 0.15:
        extremes = [np.nan, np.inf, -1e38, 1e-40] if kind in "fd" else [-1, 255, 2**62, -(2**63)]
        array.flat[rng.integers(array.size)] = extremes[rng.integers(4)]
    array = array.astype(dtype)
    if kind == "i" and rng.random() < 0.2:
        array += 1
    return array[::-1] if array.ndim and rng.random() < 0.1 else array


def arguments_for(signature, rng, sizes, constants):
    def argument(word):
        if word in TUPLES:
            return tuple(map(argument, TUPLES[word].split()))
        if ":" in word:
            return hostile_array(rng, word[0], [sizes[c] for c in word[2:]])
        return constants[word]

    return list(map(argument, signature.split()))


def test_every_native_kernel_has_a_twin_and_a_signature_here():
    def names(kernels):
        return {name for name in dir(kernels) if not name.startswith("_")}

    assert (
        names(_kernels.select("native"))
        == names(_kernels.select("numpy"))
        == {*SIGNATURES, "stream", "row_numbers", "roll_in", "expected_counts", "sample_paths"}
    )


@pytest.mark.parametrize("name", SIGNATURES)
def test_a_kernel_answers_or_refuses(kernels, name):
    if type(kernels) is _kernels.Kernels:
        pytest.skip("NumPy guards its own memory")
    rng, answered = np.random.default_rng(0), 0
    for _ in range(300):
        sizes = {letter: rng.choice([0, 1, 2, 3, 4, 9, 33, 70, 131]) for letter in "npswkb"}
        sizes |= {"B": sizes["b"] + 1, "E": sizes["n"] * (sizes["b"] + 1), "1": 1, "2": 2}
        sizes |= {"3": 3, "4": 4}
        constants = {
            "stream": kernels.stream(1),
            "none": None,
            "settings": rng.choice([0, 1, -1, np.nan, np.inf], 4).tolist(),
            "size": int(rng.choice([-1, 0, 1, 7, 33, 64, 2**62])),
            "1.0": float(rng.choice([0, 1, -1, np.nan, np.inf])),
            **{digit: int(digit) for digit in "125"},
        }
        arguments = arguments_for(SIGNATURES[name], rng, sizes, constants)
        with contextlib.suppress(*ERRORS):
            getattr(kernels, name)(*arguments)
            answered += 1
    assert answered >= 5


@pytest.mark.parametrize("learner", [pf.PCID, pf.AdaptivePCID])
@pytest.mark.parametrize("observations", ["gaussian", "bernoulli"])
def test_the_public_functions_answer_or_refuse(learner, observations, backend):
    env, rng, answered = lock(2, observations), np.random.default_rng(0), 0
    model = learner(backend=backend).fit(env)
    policy = model.plan()
    for _ in range(300):
        array = hostile_array(rng, rng.choice(list("fdiub")), [rng.choice([0, 1, 70]), 5])
        with contextlib.suppress(ValueError, TypeError):
            assert set(model.decode(1, array)) <= {0, 1, 2}
            assert set(policy.act(1, array)) <= {0, 1, 2, 3}
            answered += 1
        with contextlib.suppress(ValueError, TypeError):
            env.reset(70, 0)
            env.step(hostile_array(rng, rng.choice(list("fiuh")), [70]))
    assert answered > 200
