"""The cloned HMM's passes against sums over all paths, and the backup against a plain sum."""

import itertools

import numpy as np
import pytest


def example(rng, sizes, n=3, steps=4, count=2):
    """Every pair of symbols has a block. The last symbol is the start."""
    sizes, real = np.array([*sizes, 1]), len(sizes)
    sources, targets = np.divmod(np.arange((real + 1) * real), real)
    moves = rng.random(sizes[sources] @ sizes[targets]) + 0.05
    model = sizes, sources, targets, moves, rng.random((sizes[sources].sum(), 2)) + 0.05
    shown = np.array([rng.permutation(real)[:count] for _ in range(n * steps)]).reshape(
        n, steps, -1
    )
    before = np.roll(shown, 1, axis=1)
    before[:, 0] = [real, -1][:count]
    blocks = np.where(before[..., None] < 0, -1, before[..., None] * real + shown[:, :, None])
    lengths, classes = np.resize([steps, 2, 0], n), rng.integers(-1, 2, n * steps, np.int8)
    weights = rng.random((n * steps, count), np.float32) + 0.1
    return model, (lengths, blocks.reshape(n * steps, -1).astype(np.int32), weights, classes), shown


def paths(model, lattice, shown, episode):
    """Each path's weight, its states, and the entries and rewards that it uses."""
    (sizes, sources, targets, moves, rewards), (lengths, _, weights, classes) = model, lattice
    firsts, first_rows, first_moves = (
        each.cumsum() - each for each in (sizes, sizes[sources], sizes[sources] * sizes[targets])
    )
    options = [
        [(slot, symbol, clone) for slot, symbol in enumerate(own) for clone in range(sizes[symbol])]
        for own in shown[episode, : lengths[episode]]
    ]
    for path in itertools.product(*options):
        weight, last, i, entries, paid = 1.0, len(sizes) - 1, 0, [], []
        for at, (slot, symbol, j) in enumerate(path, episode * shown.shape[1]):
            block = last * (len(sizes) - 1) + symbol
            entries.append(first_moves[block] + i * sizes[symbol] + j)
            paid += [(first_rows[block] + i, classes[at])] * int(classes[at] >= 0)
            weight, last, i = weight * weights[at, slot] * moves[entries[-1]], symbol, j
        weight *= np.prod([rewards[each] for each in paid])
        yield weight, tuple(firsts[symbol] + j for _, symbol, j in path), entries, paid


@pytest.mark.parametrize(("sizes", "count"), [((2, 3, 1), 1), ((2, 3, 1), 2), ((9, 1), 1)])
def test_expected_counts_are_sums_over_all_paths(kernels, sizes, count):
    model, lattice, shown = example(np.random.default_rng(0), sizes, count=count)
    likelihood, moves, rewards = 0, np.zeros_like(model[3]), np.zeros_like(model[4])
    for episode in range(len(shown)):
        own = list(paths(model, lattice, shown, episode))
        total = sum(each[0] for each in own)
        likelihood += np.log(total)
        for weight, _, entries, paid in own:
            np.add.at(moves, np.array(entries, int), weight / total)
            for each in paid:
                rewards[each] += weight / total
    found = kernels.expected_counts(model, lattice, np.zeros(0))
    assert found[0] == pytest.approx(likelihood, abs=1e-4)
    np.testing.assert_allclose(found[1], moves, atol=1e-5)
    np.testing.assert_allclose(found[2], rewards, atol=1e-5)


def test_merging_costs_what_the_clones_told_apart(kernels):
    # From the start to clone 0 or 1 for sure, by the first reward. Only clone 0 then pays often.
    sizes, sources, targets = np.array([2, 1, 1]), np.array([2, 0]), np.array([0, 1])
    model = sizes, sources, targets, np.array([1, 0, 1, 1.0]), np.array([[1.0], [0.9], [0.1]])
    lattice = np.array([2]), np.array([[0], [1]], np.int32), np.ones((2, 1)), np.zeros(2, np.int8)
    losses = kernels.expected_counts(model, lattice, np.array([1.0, 3, 1, 1]))[3]
    assert losses == pytest.approx([0, 0, np.log(0.9 / 0.3), 0, 0, 0], abs=1e-5)


def test_paths_are_drawn_as_often_as_their_posterior_says(kernels):
    rng, n = np.random.default_rng(1), 4000
    model, lattice, shown = example(rng, (2, 1, 2), n=2, steps=3)
    many = [np.concatenate([each] * n) for each in lattice]
    drawn = kernels.sample_paths(model, tuple(many), rng.random((2 * n, 3), np.float32))
    assert (drawn[1::2, 2] == -1).all()
    for episode, length in enumerate(lattice[0]):
        own = list(paths(model, lattice, shown, episode))
        shares = [
            (drawn[episode::2, :length] == states).all(axis=1).mean() for _, states, *_ in own
        ]
        weights = np.array([each[0] for each in own])
        np.testing.assert_allclose(shares, weights / weights.sum(), atol=0.025)


def test_a_backup_picks_the_best_vector_for_each_next_symbol(kernels):
    rng, shown, shown_next = np.random.default_rng(2), np.array([0, 1, 0]), np.array([1, 0, 1, 0])
    moves, rewards = rng.dirichlet(np.ones(4), (3, 2)), rng.random((3, 2))
    points, vectors = rng.random((3, 11), np.float32), rng.random((4, 5), np.float32)
    rows = np.arange(7) * 4, np.tile(np.arange(4), 6), moves.ravel()
    found = kernels.back_up_beliefs(*rows, rewards, shown, shown_next, points, vectors)
    for state, action, point in np.ndindex(3, 2, 11):
        ahead, value = (points[:, point] * (shown == shown[state])) @ moves[:, action], 0
        for own in (shown_next == 0, shown_next == 1):
            value += moves[state, action, own] @ vectors[own, (ahead[own] @ vectors[own]).argmax()]
        assert found[state, action * 11 + point] == pytest.approx(rewards[state, action] + value)


@pytest.mark.parametrize("seed", range(3))
def test_the_passes_answer_or_refuse_damaged_arrays(kernels, seed):
    if not type(kernels).__module__.endswith(("_baseline", "_avx2")):
        pytest.skip("NumPy guards its own memory")
    rng, refused = np.random.default_rng(seed), 0
    for _ in range(200):
        model, lattice, _ = example(rng, (2, 9, 1))
        arrays = [*model, *lattice, np.ones(13), rng.random((3, 4))]
        at = rng.integers(len(arrays))
        wild = [np.nan, np.inf, -1, 0] if arrays[at].dtype.kind == "f" else [-1, 0, 1, 2, 5, 127]
        arrays[at].flat[rng.integers(arrays[at].size)] = rng.choice(wild)
        arrays[at] = arrays[at][: -1 if rng.random() < 0.2 else None]
        try:
            kernels.expected_counts(tuple(arrays[:5]), tuple(arrays[5:9]), arrays[9])
            assert (
                kernels.sample_paths(tuple(arrays[:5]), tuple(arrays[5:9]), arrays[10]).max() < 13
            )
        except ValueError:
            refused += 1
    assert 20 < refused < 180
