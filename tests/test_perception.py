"""Perception and its parts, on data whose states are known."""

from dataclasses import replace

import numpy as np
import pytest

from pcid_fast._adaptive.mdp import CountedMDP
from pcid_fast._adaptive.observations import Observations, Recorder, RowIndex
from pcid_fast._adaptive.perception.clustering import k_means
from pcid_fast._adaptive.perception.gaussian import Gaussian
from pcid_fast._adaptive.perception.mixture import merges, neighbours, search
from pcid_fast._adaptive.perception.mixture.editor import Dataset
from pcid_fast._adaptive.perception.mixture.features import fit_absolute_values
from pcid_fast._adaptive.perception.mixture.gaussians import Gaussians
from pcid_fast._adaptive.perception.mixture.noise import fit_drift, fit_noise
from pcid_fast._adaptive.perception.mixture.splits import find_splits, most_mixed
from pcid_fast._adaptive.perception.mixture.surprises import surprising_visits
from pcid_fast._adaptive.perception.per_level import PerLevel
from pcid_fast._model.filtering import Candidates
from pcid_fast._statistics.repeats import symbols_recur
from pcid_fast._statistics.visits import Visits
from support import episodes_of
from test_kernels_state_merging import RING, are_the_same_states, walks


def visits_after(previous_actions, next_states=None, states=None):
    """At level 1, each in an episode of its own, after state 0."""
    n = len(previous_actions)
    rows, zeros = np.arange(n), np.zeros(n, int)
    following = zeros - 1 if next_states is None else next_states
    own = zeros if states is None else states
    return Visits(rows, zeros + 1, zeros, previous_actions, own, zeros, zeros, following)


def noisy(rng, states, width=8, noise=0.1):
    return (np.eye(width)[states] + rng.normal(0, noise, (len(states), width))).astype(np.float32)


def fitted(context, table, states):
    """The Gaussians of those states, and the residuals."""
    rows, empty = np.arange(len(table)), Gaussians.empty(states.max() + 1, table.shape[1])
    sums = empty.moved(context.kernels, table, rows, rows, 0 * rows - 1, states)
    noise, residuals = fit_noise(context, table, rows, states, sums.means, rows, True)
    return replace(sums, noise=noise), residuals


def splits_of(context, table, visits):
    gaussians, residuals = fitted(context, table, visits.states)
    return find_splits(context, visits, residuals, gaussians.noise, False)


@pytest.mark.parametrize("width", [8, 200, 600])
def test_separation_is_in_deviations_of_the_noise_under_a_loud_tint(context, width):
    states = np.arange(3000) % 2
    table = noisy(context.rng, states, width, 0.25)
    table += context.rng.normal(0, 30, (3000, 1)).astype(np.float32)
    separation = fitted(context, table, states)[0].separations[0, 1]
    assert separation == pytest.approx(2**0.5 / 0.25, rel=0.1)


@pytest.mark.parametrize(("count", "loudness"), [(60, 30), (3, 10_000)])
def test_distractors_too_many_or_too_loud_for_a_few_axes_get_a_full_covariance(
    context, count, loudness
):
    states = np.arange(6000) % 2
    table = noisy(context.rng, states, 200, 0.25)
    table[:, -count:] *= loudness / 0.25
    table = (table @ np.linalg.qr(context.rng.normal(size=(200, 200)))[0]).astype(np.float32)
    separation = fitted(context, table, states)[0].separations[0, 1]
    assert separation == pytest.approx(2**0.5 / 0.25, rel=0.1)


def test_a_constant_feature_gets_no_weight(context):
    states = context.rng.integers(7, size=1001)
    table = np.c_[np.eye(7)[states], np.ones(1001), np.full(1001, 0.3)].astype(np.float32)
    assert not fitted(context, table, states)[0].head.weights[7:].any()


def test_running_sums_are_those_of_the_rows_however_they_were_moved_and_joined(context):
    table, rows = context.rng.normal(size=(300, 5)).astype(np.float32), np.arange(300)
    first, second = context.rng.integers(4, size=(2, 300))
    moved = fitted(context, table, first)[0].moved(
        context.kernels, table, rows, rows, first, second
    )
    joined = moved.regrouped(np.array([0, 1, 0, -1]), 2)
    own = np.isin(second, (0, 2)), second == 1
    assert joined.counts.tolist() == [each.sum() for each in own]
    np.testing.assert_allclose(joined.means, [table[each].mean(axis=0) for each in own], atol=1e-6)


def test_the_tail_of_a_common_state_does_not_swamp_a_rare_one(context):
    # By likelihood alone, 1% of the common state's 20,000 visits would join the rare one's 100.
    states = (np.arange(20_100) < 100) * 1
    table = noisy(context.rng, states, noise=0.3)
    gaussians = fitted(context, table, states)[0]
    found = gaussians.candidates(context.kernels, table, np.arange(len(table))).states[:, 0]
    assert found[:100].sum() > 75 and found[100:].sum() < 20


@pytest.mark.parametrize("shown_by", ["past", "future"])
def test_a_cut_follows_the_state_and_not_a_louder_coin(context, shown_by):
    states = (np.arange(600) % 3 == 0) * 1
    table = noisy(context.rng, states)
    table[:, 5] += 50 * context.rng.integers(2, size=600)
    visits = visits_after(states) if shown_by == "past" else visits_after(0 * states, states)
    np.testing.assert_array_equal(splits_of(context, table, visits)[0], np.flatnonzero(states))


def test_clusters_that_predict_nothing_are_not_cut(context):
    table = noisy(context.rng, context.rng.integers(4, size=600))
    assert splits_of(context, table, visits_after(np.arange(600) % 3, np.arange(600) % 2)) == []


@pytest.mark.parametrize(("new", "found"), [(4, [[0, 1, 2, 3]]), (1, [])])
def test_four_visits_show_a_new_state_and_one_wild_value_does_not(context, new, found):
    rows = np.arange(500)
    table, visits = noisy(context.rng, (rows < new) * 1), visits_after((rows < 4) * 1)
    gaussians, residuals = fitted(context, table, 0 * rows)
    past = visits.past(context.kernels, True)
    groups = surprising_visits(context.kernels, visits, residuals, gaussians, past)
    assert [each.tolist() for each in groups] == found


def test_states_with_one_past_and_one_future_are_joined(context):
    states, kernels = context.rng.integers(3, size=900), context.kernels
    visits = visits_after((states == 2) * 1, states=states)
    assert merges.similar_pasts(kernels, visits, 3) == [(0, 1)]
    pairs = [(0, 2), (0, 1)]
    assert merges.by_behaviour(kernels, visits, pairs, 3, False, None).tolist() == [0, 0, 2]


def test_the_halves_of_one_gaussian_are_joined_and_two_gaussians_are_not(context):
    states = np.arange(3000) % 2
    table = noisy(context.rng, states, noise=0.3)
    gaussians = fitted(context, table, np.where(states, 2, table[:, 5] > 0))[0]
    targets = merges.by_distance(gaussians, np.arange(3))
    assert targets[0] == targets[1] != targets[2]


def test_drift_is_the_clock_and_not_the_mix_of_states(context):
    levels = np.repeat([0, 1], 1000)
    states = (context.rng.random(2000) < np.where(levels, 0.9, 0.1)) * 1
    values = 3.0 * levels + 10.0 * states
    residuals = values - (np.bincount(states, values) / np.bincount(states))[states]
    visits = replace(visits_after(levels, states=states), levels=levels)
    table = np.bincount(2 * states + levels).reshape(2, 2)
    drift = fit_drift(context.kernels, residuals[:, None].astype(np.float32), table, visits)
    assert drift[1, 0] - drift[0, 0] == pytest.approx(3, rel=0.01)


def test_absolute_values_separate_rings(context):
    radii, angles = np.arange(1200) % 2, context.rng.uniform(0, 2 * np.pi, 1200)
    table = (1 + radii[:, None]) * np.c_[np.cos(angles), np.sin(angles)]
    table = (table + context.rng.normal(0, 0.05, table.shape)).astype(np.float32)
    plain, absolute = (
        fitted(context, each, radii)[0].separations[0, 1]
        for each in (table, fit_absolute_values(context, table)(context.kernels, table))
    )
    assert plain < 1 < 10 < absolute


def test_clusters_of_observations_never_mix_two_states(context):
    states, rows = context.rng.integers(8, size=800), np.arange(800)
    found = k_means(context, noisy(context.rng, states), rows, 50, rows)
    assert len(set(zip(found, states, strict=True))) == len(set(found))


def test_observations_must_recur_between_episodes(context):
    assert symbols_recur(np.arange(1000).reshape(200, 5) % 150)
    assert not symbols_recur(np.arange(200).repeat(5).reshape(200, 5))


def test_a_sample_keeps_all_of_a_rare_kind(context):
    rare = (np.arange(1000) % 200 == 0) * 1
    chosen = visits_after(rare).spread_evenly(context, False, 50, 0, 50)
    assert (len(chosen), rare[chosen].sum()) == (50, 5)


@pytest.mark.parametrize("noise", [0.1, 0.4])
def test_guesses_change_no_state_whether_they_are_right_or_wrong(context, noise):
    states, rows = np.arange(6000) % 60, np.arange(6000)
    table = noisy(context.rng, states, 60, noise)
    gaussians, guesses = fitted(context, table, states)[0], np.where(rows % 7, states, 5)
    plain, guided = (gaussians.candidates(context.kernels, table, rows, e) for e in (None, guesses))
    np.testing.assert_array_equal(guided.states[:, 0], plain.states[:, 0])
    assert (np.isinf(guided.scores[:, 1]).mean() > 0.8) == (noise == 0.1)


def test_among_many_states_the_mixed_ones_are_probed(context):
    # States 38 and 39 are each two, which follow different actions.
    states, actions = np.arange(4000) % 40, np.arange(4000) // 40 % 2
    table = noisy(context.rng, states + 2 * (states >= 38) * actions, 42)
    gaussians, residuals = fitted(context, table, states)
    visits = visits_after(actions, states=states)
    chosen = most_mixed(context.kernels, visits, residuals, gaussians.noise, False)
    assert {38, 39} <= set(chosen) and len(chosen) < 12


def test_a_visit_in_doubt_follows_its_past(context):
    states = np.arange(2000) % 2
    leads = context.rng.normal(2 - 4 * states, 2).astype(np.float32)
    first = (leads < 0).astype(np.int32)
    seen = Candidates(np.c_[first, 1 - first], np.c_[np.abs(leads), 0 * leads])
    found = neighbours.likeliest(context.kernels, seen, visits_after(states), False)
    assert np.mean(found != states) < np.mean(first != states) / 3


@pytest.mark.parametrize("kind", [Gaussian, PerLevel])
def test_symbols_are_learned_from_plain_arrays(tools, kind):
    states, actions = walks(RING, 1500, 5)
    rows = np.arange(states.size, dtype=np.int32).reshape(states.shape)
    stored = Observations(noisy(tools.rng, states.ravel()), rows, distinct=False)
    episodes = episodes_of(actions, 0.0 * actions)
    labels = (
        kind.afresh(tools, episodes, stored, False).revised(tools, episodes, True).symbols.labels
    )
    assert all(map(are_the_same_states, labels.T, states.T))


def test_a_symbol_that_is_split_loses_the_labels_that_cannot_be_revised(tools):
    states, actions = walks(RING, 1500, 5)
    rows = np.arange(states[500:].size, dtype=np.int32).reshape(1000, -1)
    stored = Observations(noisy(tools.rng, states[500:].ravel()), rows, 500, distinct=False)
    episodes, as_one = episodes_of(actions, 0.0 * actions), np.zeros(states.shape, np.int16)
    mixture = search.start(Dataset.unlabelled(tools, episodes, stored), False).mixture
    mdp = CountedMDP.empty(episodes, None).relabelled(tools.kernels, episodes, as_one, (1,) * 6)
    labels = Gaussian(stored, (mixture,), mdp).revised(tools, episodes, True).symbols.labels
    assert (labels[:500] == -1).all() and len(np.unique(labels[labels >= 0])) == 5


def test_rows_are_found_afresh_in_a_table_that_was_rebuilt(context):
    index, values = RowIndex(), np.eye(3, dtype=np.uint8)
    for order in ([0, 1, 2], [2, 0, 1]):
        stored = replace(Observations.none(0), table=values[order], ended=np.zeros(3, bool))
        recorder = Recorder(context.kernels, stored, index, np.zeros(3, int))
        assert recorder.add(0, values, np.zeros(3, bool))[1].tolist() == np.argsort(order).tolist()
