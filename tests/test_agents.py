"""Acting on the episode so far."""

import json

import numpy as np
import pytest

import pcid_fast as pf
from support import corridor, lock


def played(policy, env, n, seed=0):
    """The mean return, and at each level the true states, the agent's, and the observations."""
    agent, observations, total, seen = policy.start(n), env.reset(n, seed), 0, []
    for _ in range(env.horizon):
        actions = agent.act(observations)
        seen.append((env.latent_states.copy(), agent.states, observations.copy()))
        observations, rewards = env.step(actions)
        total += rewards.mean()
    return total, seen


@pytest.mark.parametrize("learner", [pf.PCID, pf.AdaptivePCID])
def test_where_one_observation_shows_the_state_an_agent_acts_as_act_does(learner, backend):
    env = lock(4)
    model = learner(backend=backend).fit(env)
    policy = model.plan()
    agent, observations = policy.start(200), env.reset(200, 0)
    for level in range(4):
        actions = agent.act(observations)
        np.testing.assert_array_equal(actions, policy.act(level, observations))
        np.testing.assert_array_equal(agent.states, model.decode(level, observations))
        observations = env.step(actions)[0]


@pytest.mark.filterwarnings("ignore::pcid_fast.PCIDWarning")
def test_in_noise_an_agent_knows_the_state_better_than_one_observation_does():
    model = pf.AdaptivePCID().fit(corridor(8, 0.25))
    truth, believed, observations = played(model.plan(), corridor(8, 0.4), 4000)[1][3]
    clean = model.decode(3, np.eye(5))[truth]
    errors = [np.mean(each != clean) for each in (believed, model.decode(3, observations))]
    assert errors[0] < errors[1] / 2


def test_agents_of_one_policy_are_independent():
    env = corridor(6)
    policy = pf.AdaptivePCID().fit(env).plan()
    other = policy.start(3)
    other.act(env.reset(3, 1))
    assert played(policy, env, 50)[0] == 2
    assert len(other.states) == 3


def test_an_agent_names_each_misuse_and_goes_on():
    env = lock(2)
    agent = pf.AdaptivePCID().fit(env).plan().start(5)
    with pytest.raises(ValueError, match="seen nothing yet"):
        _ = agent.states
    with pytest.raises(ValueError, match="follows 5 episodes, but was given 4"):
        agent.act(env.reset(4, 0))
    agent.act(env.step(agent.act(env.reset(5, 0)))[0])
    with pytest.raises(ValueError, match="all 2 steps of its horizon"):
        agent.act(env.reset(5, 0))


def test_verbose_shows_each_decision_and_changes_nothing(cli):
    flags = "run", "--algorithm", "adaptive", "--horizon", 3, "--json"
    (_, loud, decisions), (_, quiet, nothing) = cli(*flags, "--verbose"), cli(*flags)
    assert "Yes, split" in decisions and "nats for" in decisions and "nats" not in nothing
    first, second = json.loads(loud), json.loads(quiet)
    assert (first["key"], first["episodes"]) == (second["key"], second["episodes"])
