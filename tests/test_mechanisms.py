"""Each mechanism of the adaptive learner, where the fit or its stage fails without it.

The filter is in test_agents.py, doubt in test_dynamics.py, clutter in test_clutter.py,
memory in test_memory.py, and the rest in test_states.py.
"""

from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
from pcid_fast._adaptive.draft import Scope
from pcid_fast._adaptive.emissions.learned import Learned
from pcid_fast._adaptive.latent import LatentMDP
from pcid_fast._adaptive.proposers import merges, sharing, sharpening
from pcid_fast._adaptive.readings import exactness, levels
from pcid_fast._adaptive.readings.trial import Trial

import ablation
import pcid_fast as pf
import worlds
from pcid_fast._adaptive import needs, search
from pcid_fast._adaptive.settings import Settings
from pcid_fast._model.filtering import Candidates
from support import lock
from test_dynamics import HORIZON, walk
from test_states import fitted, looks, visits_after


@pytest.mark.parametrize(
    ("mechanism", "world"),
    [
        ("surprises", "maze"),
        ("paths", "blots"),
        ("taming", "glitches"),
        ("finer lens", "one pixel"),
        ("cuts", "disguises"),
        ("drift", "clock"),
        ("merges", "disguises"),
        ("sharing", "maze"),
        ("eras", "lock"),
        ("distractors", "exact disguises"),
        ("folds", "signs"),
        ("untying", "new looks"),
        ("patience", "lock"),
        ("memory", "room"),
        ("routes", "t-maze"),
        ("stakes", "noisy cue"),
        ("cues", "distant cue"),
    ],
)
def test_a_fit_is_worse_without_it(mechanism, world):
    # What surprises buy varies most from seed to seed.
    seeds = range(100, 106) if mechanism == "surprises" else ablation.SEEDS
    full, ablated = (
        [ablation.outcome(world, seed, without) for seed in seeds] for without in (None, mechanism)
    )
    assert all(each.finished for each in full)
    assert ablation.losses(full, ablated)


def test_twins_join_two_exact_looks_of_one_state():
    states = [ablation.outcome("one disguise", 0, without).states for without in (None, "twins")]
    assert states == [5, 6]


def test_sharpening_follows_the_past_where_the_looks_are_in_doubt(context):
    states = np.arange(2000) % 2
    leads = context.rng.normal(2 - 4 * states, 2).astype(np.float32)
    first = (leads < 0).astype(np.int32)
    seen = Candidates(np.c_[first, 1 - first], np.c_[np.abs(leads), 0 * leads])
    found = sharpening.likeliest(context.kernels, seen, visits_after(states), False)
    assert np.mean(found != states) < np.mean(first != states) / 3


@pytest.mark.parametrize("differ", [False, True])
def test_touching_states_stay_apart_only_if_they_plainly_differ(context, differ):
    states = np.arange(3000) % 2
    gaussians = fitted(context, looks(context.rng, states, noise=0.6), states)[0]
    visits = visits_after(states if differ else np.arange(3000) // 2 % 2, states=states)
    targets = merges.by_looks(
        gaussians,
        np.arange(2),
        lambda *pair: merges.differ_plainly(context.kernels, visits, False, None, *pair),
    )
    assert (targets[0] != targets[1]) == differ


def test_a_lingering_action_does_not_make_the_levels_differ(context, monkeypatch):
    # Even levels mostly take action 0, and each step goes where the action before it pointed.
    known, n = walk(context, lambda level, states, actions: states, n=2000), 2000
    actions = (context.rng.random((n, HORIZON)) < 0.1) ^ (np.arange(HORIZON) % 2)
    labels = np.c_[np.zeros((n, 2)), actions[:, :-1]].astype(np.int16)
    known = replace(known, episodes=replace(known.episodes, actions=actions), labels=labels)
    known = known.recounted(context.kernels)
    assert not sharing.find_eras(context.kernels, known.transitions, known.steps, HORIZON).any()
    monkeypatch.setattr(sharing, "_from_last_action", lambda *_: 0)
    assert sharing.find_eras(context.kernels, known.transitions, known.steps, HORIZON).any()


def test_exact_looks_do_not_give_way_to_learned_states_that_label_nothing():
    reviewer, known = after_exploring(worlds.sticky(0))
    lost = reviewer.afresh(known, pooled=True, folded=False)
    lost = replace(lost, labels=np.full_like(lost.labels, -1))
    with mock.patch.object(type(reviewer), "afresh", return_value=lost):
        assert exactness.without_distractors(Trial(reviewer, known)) is None


def test_a_pair_that_is_known_at_other_levels_is_still_checked_at_each(context):
    known = walk(context, lambda level, states, actions: (states + actions) % 3)
    own = replace(known, tally=known.transitions.without(range(2, 3))).dynamics
    mdp = LatentMDP(context.kernels, own, known.eras, True, True, False)
    accuracy = next(stage for stage in needs.STAGES if stage.refines)
    need = needs.need_at(accuracy, mdp, Settings(0, "native", 0.1, *[None] * 4, "linear"))
    assert need.by_level.sum(axis=(1, 2)).tolist() == [0, 0, 6, 0, 0, 0]


def after_exploring(env):
    exploration = pf.AdaptivePCID().start(env)
    exploration.run(500)
    return exploration._reviewer(exploration._known, lambda: None), exploration._known


@pytest.mark.parametrize("alike", [False, True])
def test_levels_that_were_untied_are_tied_again_if_they_look_alike(alike):
    reviewer, known = after_exploring(lock(5) if alike else worlds.new_looks(0))
    apart = reviewer.afresh(known, pooled=False, folded=False)
    assert (levels.tied(Trial(reviewer, apart)) is not None) == alike


def test_one_codebook_that_lags_borrows_the_first_levels_states_and_stays_one():
    reviewer, known = after_exploring(lock(5))
    scope = Scope(reviewer.context, known.episodes, known.labels, None)
    one_state = Learned((search.afresh(scope, folded=False).book,))
    lagging = replace(known, emissions=one_state, labels=0 * known.labels)
    rival = levels.untied(Trial(reviewer, lagging.recounted(reviewer.context.kernels)))
    assert (rival.emissions.same_numbers, rival.n_states[0]) == (True, 3)
