"""Each stage that finds states, on data whose states are known."""

import numpy as np
import pytest

from pcid_fast._model.dynamics import Tally
from pcid_fast._states import clusters, repeats
from pcid_fast._states.backgrounds import find_backgrounds
from pcid_fast._states.classes import fit_classes, reassign
from pcid_fast._states.cuts import find_cuts
from pcid_fast._states.drift import level_drift
from pcid_fast._states.factors import first_echo
from pcid_fast._states.merging import information, merged_labels
from pcid_fast._states.surprises import surprising_visits
from pcid_fast._states.transforms import fit_folds, fit_squashing
from pcid_fast._states.visits import Cells, Visits, spread_evenly


def visits_after(previous_actions, next_states=None):
    """At level 1, each in an episode of its own, after state 0."""
    n = len(previous_actions)
    rows, zeros = np.arange(n), np.zeros(n, int)
    following = zeros - 1 if next_states is None else next_states
    return Visits(rows, rows, zeros + 1, zeros, previous_actions, zeros, zeros, following)


def looks(rng, states, width=8, noise=0.1):
    return (np.eye(width)[states] + rng.normal(0, noise, (len(states), width))).astype(np.float32)


def cuts_of(context, table, visits):
    classes = fit_classes(context, table, visits, np.zeros(len(table), int), keep_residuals=True)
    return find_cuts(context, visits, classes.residuals, classes.noise, None, False)


@pytest.mark.parametrize("width", [8, 600])
def test_separation_is_in_deviations_of_the_noise_under_a_loud_tint(context, width):
    states = np.arange(3000) % 2
    table = looks(context.rng, states, width, 0.25)
    table += context.rng.normal(0, 30, (3000, 1)).astype(np.float32)
    classes = fit_classes(context, table, visits_after(states), states)
    assert classes.squared_separations[0, 1] ** 0.5 == pytest.approx(2**0.5 / 0.25, rel=0.1)


def test_a_constant_feature_gets_no_weight(context):
    states = context.rng.integers(7, size=1001)
    table = np.c_[np.eye(7)[states], np.ones(1001), np.full(1001, 0.3)].astype(np.float32)
    assert not fit_classes(context, table, visits_after(states), states).head.weights[7:].any()


def test_widening_the_noise_hides_a_direction(context):
    states = np.arange(900) % 3
    table, apart = looks(context.rng, states), 1000 * (np.eye(8)[:1] - np.eye(8)[1:2])
    squares = fit_classes(context, table, visits_after(states), states, apart).squared_separations
    assert squares[0, 1] < 0.5
    assert squares[0, 2] == pytest.approx(1.5 / 0.1**2, rel=0.25)


def test_wrong_labels_are_put_right(context):
    states = np.arange(600) % 3
    table, visits = looks(context.rng, states), visits_after(states)
    classes = fit_classes(context, table, visits, np.where(np.arange(600) < 60, 0, states))
    cells = visits.past(context.kernels, True), visits.future(context.kernels, True)
    np.testing.assert_array_equal(reassign(context, table, visits, classes, *cells), states)


@pytest.mark.parametrize("shown_by", ["past", "future"])
def test_a_cut_follows_the_state_and_not_a_louder_coin(context, shown_by):
    states = (np.arange(600) % 3 == 0) * 1
    table = looks(context.rng, states)
    table[:, 5] += 50 * context.rng.integers(2, size=600)
    visits = visits_after(states) if shown_by == "past" else visits_after(0 * states, states)
    np.testing.assert_array_equal(cuts_of(context, table, visits)[0], np.flatnonzero(states))


def test_clusters_that_predict_nothing_are_not_cut(context):
    table = looks(context.rng, context.rng.integers(4, size=600))
    assert cuts_of(context, table, visits_after(np.arange(600) % 3, np.arange(600) % 2)) == []


@pytest.mark.parametrize(("new", "found"), [(4, [[0, 1, 2, 3]]), (1, [])])
def test_four_visits_show_a_new_state_and_one_wild_value_does_not(context, new, found):
    rows = np.arange(500)
    table, visits = looks(context.rng, (rows < new) * 1), visits_after((rows < 4) * 1)
    classes = fit_classes(context, table, visits, 0 * rows, keep_residuals=True)
    groups = surprising_visits(context, visits, classes, visits.past(context.kernels, True), None)
    assert [each.tolist() for each in groups] == found


def test_classes_with_one_past_and_one_future_are_merged(context):
    labels = context.rng.integers(3, size=900)
    visits = visits_after((labels == 2) * 1)
    classes = fit_classes(context, looks(context.rng, labels), visits, labels)
    assert merged_labels(context, visits, classes, None, False).tolist() == [0, 0, 2]


def test_a_cell_that_settles_a_fair_coin_says_log_two(context):
    coins, zeros = np.arange(2000) % 2, np.zeros(2000, int)
    cells = Cells.of(context.kernels, zeros, coins, zeros == 0)
    assert information(cells, coins) / 2000 == pytest.approx(np.log(2), rel=0.01)
    assert information(cells, np.arange(2000) // 2 % 2) == 0


def test_drift_is_the_clock_and_not_the_mix_of_states(context):
    levels = np.repeat([0, 1], 1000)
    labels = (context.rng.random(2000) < np.where(levels, 0.9, 0.1)) * 1
    values = 3.0 * levels + 10.0 * labels
    residuals = values - (np.bincount(labels, values) / np.bincount(labels))[labels]
    drift, _ = level_drift(context, residuals[:, None].astype(np.float32), levels, labels)
    assert drift[1, 0] - drift[0, 0] == pytest.approx(3, rel=0.01)


def test_folds_separate_rings(context):
    radii, angles = np.arange(1200) % 2, context.rng.uniform(0, 2 * np.pi, 1200)
    table = (1 + radii[:, None]) * np.c_[np.cos(angles), np.sin(angles)]
    table = (table + context.rng.normal(0, 0.05, table.shape)).astype(np.float32)
    plain, folded = (
        fit_classes(context, each, visits_after(radii), radii).squared_separations[0, 1]
        for each in (table, fit_folds(context, table)(context.kernels, table))
    )
    assert plain < 1 < 100 < folded


@pytest.mark.parametrize(("freedom", "squashed"), [(1.5, True), (100, False)])
def test_only_heavy_tails_are_drawn_in(context, freedom, squashed):
    states = np.arange(2000) % 3
    table = np.eye(6)[states] + 0.05 * context.rng.standard_t(freedom, (2000, 6))
    table, visits = table.astype(np.float32), visits_after(states)
    classes = fit_classes(context, table, visits, states, keep_residuals=True)
    assert (fit_squashing(context, table, visits, classes) is not None) == squashed


def test_clusters_of_looks_never_mix_two_states(context):
    states = context.rng.integers(8, size=800)
    table = looks(context.rng, states)
    head = clusters.cluster_looks(context, table, np.arange(800), 50)
    found = head(context.kernels, table).argmax(axis=1)
    assert len(set(zip(found, states, strict=True))) == len(set(found))


def test_control_is_one_for_what_the_action_sets_and_zero_for_a_walker():
    rng = np.random.default_rng(0)
    actions = rng.integers(3, size=(400, 5))
    assert clusters.control(np.pad(actions, ((0, 0), (1, 0))), actions) == 1
    walker = rng.integers(2, size=(400, 6)).cumsum(axis=1)
    assert clusters.control(walker, actions) == pytest.approx(0, abs=0.02)


def test_backgrounds_are_told_apart_by_kind_or_by_degree(context):
    rng, kinds = context.rng, np.arange(200) % 4
    found = find_backgrounds(context, looks(rng, kinds, noise=0.03), looks(rng, kinds, noise=0.03))
    np.testing.assert_array_equal(found.kinds(context.tuning), kinds)
    tint = np.outer(rng.normal(size=200), np.ones(8)).astype(np.float32)
    found = find_backgrounds(context, *(tint + looks(rng, 0 * kinds) for _ in range(2)))
    assert (found.gradual, len(found.directions), found.radius) == (1, 1, 0)
    fleeting = (looks(rng, rng.integers(4, size=200)) for _ in range(2))
    assert not len(find_backgrounds(context, *fleeting).directions)


def test_looks_must_recur_between_episodes(context):
    assert repeats.looks_recur(context.tuning, np.arange(1000).reshape(200, 5) % 150)
    assert not repeats.looks_recur(context.tuning, np.arange(200).repeat(5).reshape(200, 5))


def test_agreement_is_the_chance_of_the_same_outcome_twice(context):
    fields = [np.array(each) for each in ([0] * 4, [0] * 4, [0, 0, 1, 1], [0, 1, 0, 1])]
    tally = Tally.of(fields, np.full(4, 10), np.zeros(4), np.zeros(4))
    assert repeats.agreement(context.tuning, tally) == pytest.approx((9 / 19, 9 / 19))


def test_a_sample_keeps_all_of_a_rare_kind(context):
    keys = (np.arange(1000) % 200 == 0) * 1
    assert keys[spread_evenly(context, keys[None], 0 * keys, 50)].sum() == 5


@pytest.mark.parametrize("controlled", [True, False])
def test_a_cut_that_an_action_explains_is_made_through_every_class(context, controlled):
    places, held = np.arange(1200) % 4, context.rng.random(1200) < 0.3
    table = looks(context.rng, places) + held[:, None] * (np.arange(8) > 5).astype(np.float32)
    actions = np.where((places == 0) & controlled, held, context.rng.integers(2, size=1200))
    visits, members = visits_after(actions), [np.flatnonzero(places == each) for each in range(4)]
    classes = fit_classes(context, table, visits, places, keep_residuals=True)
    cut = members[0], members[0][held[members[0]]]
    echo = first_echo(context, visits, classes, members, [cut])
    assert [each.tolist() for each in echo] == [
        own[held[own]].tolist() for own in members if controlled
    ]
