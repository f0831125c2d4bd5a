"""The Bayes-factor test, on labels whose information is known."""

import logging

import numpy as np
import pytest

from pcid_fast._statistics import bayes
from pcid_fast._statistics.visits import Visits


def test_a_cause_that_settles_a_fair_coin_says_log_two(context):
    coins, zeros = np.arange(2000) % 2, np.zeros(2000, int)
    gain = bayes.dependence(context.kernels, coins, coins, zeros)
    assert gain / 2000 == pytest.approx(np.log(2), rel=0.01)
    assert bayes.dependence(context.kernels, np.arange(2000) // 2 % 2, coins, zeros) == 0


def test_dependence_is_found_within_groups_and_not_through_them(context):
    groups, cause, coin = context.rng.integers(2, size=(3, 2000))
    assert bayes.dependence(context.kernels, cause ^ groups, cause, groups) > 1000
    assert bayes.dependence(context.kernels, groups & coin, groups & cause, groups) < 3


def test_chance_convinces_it_no_more_often_than_its_error_rate(context):
    causes = context.rng.integers(20, size=400)
    cells = bayes.cells_of(context.kernels, causes, 0 * causes)
    gains = bayes.log_factors(context.kernels, context.rng.random((2000, 400)) < 0.2, cells)
    assert np.mean(gains > bayes.THRESHOLD) <= bayes.ERROR_RATE


@pytest.mark.parametrize("detail", ["walker", "lever", "prize"])
def test_a_detail_matters_if_it_is_controlled_or_pays_and_not_for_being_predictable(
    context, detail
):
    actions = context.rng.integers(2, size=(300, 6))
    walker = context.rng.integers(2, size=(300, 7)).cumsum(axis=1) % 5
    details = np.pad(actions, ((0, 0), (1, 0))) if detail == "lever" else walker
    rewards = 1.0 * (walker[:, :-1] == 2) * (detail == "prize")
    places = (7 * np.arange(300)[:, None] + np.arange(6)).ravel()
    visits = Visits.at(0 * walker, actions, rewards, places)
    gain = bayes.of_detail(context.kernels, visits, details.take(places), details.take(places + 1))
    assert bayes.accepts("keep it", gain) == (detail != "walker")


def test_each_decision_is_logged_with_its_evidence(caplog):
    with caplog.at_level(logging.DEBUG, "pcid_fast"):
        assert bayes.accepts("cut", 9) and not bayes.accepts("cut", 9, tried=100)
    assert caplog.messages == ["Yes, cut: 9.0 nats for 5.3", "No, cut: 9.0 nats for 9.9"]
