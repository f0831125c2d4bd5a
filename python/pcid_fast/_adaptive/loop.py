"""The algorithm: explore, perceive, infer, and stop when nothing is needed."""

from dataclasses import replace

from pcid_fast._adaptive import endings
from pcid_fast._adaptive.collector import Collector, largest_batch
from pcid_fast._adaptive.exploration.choosing import next_request
from pcid_fast._adaptive.exploration.protocol import Request
from pcid_fast._adaptive.settings import Tools
from pcid_fast._adaptive.state import State


def next_round(tools: Tools, collector: Collector, state: State) -> State:
    """The state after one more batch, or with its ending."""
    if not state.progress.rounds:
        return collector.probe(tools, state)
    if endings.promises_target(tools, state):
        return endings.held_against_target(tools, collector, state)
    spent = endings.episodes_left(tools.settings, state) <= 0
    if spent or not (request := _request(tools, state)):
        # Before any stop, search harder. A missed state also looks as if nothing were missing.
        state = learn(tools, state, final=True)
        if not (request := _request(tools, state)):
            return endings.concluded(tools, collector, state)
    if spent:
        return endings.stopped(tools, collector, state, "budget")
    state = collector.collect(tools, state, request)
    state = collector.probe_rewards(tools, state, endings.episodes_left(tools.settings, state))
    return learn(tools, state)


def learn(tools: Tools, state: State, final: bool = False) -> State:
    """From the episodes to symbols, and from those to states."""
    episodes, live = state.history.episodes, not state.history.logged
    partial = state.inference.history_matters
    choice = state.perception.revised(tools, episodes, state.mdp, partial, final, live)
    # Making room copies the table, so it waits until the search has freed its own memory.
    choice = replace(choice, current=choice.current.within_memory(tools.kernels, episodes))
    return replace(state, perception=choice).inferred(tools, final)


def _request(tools: Tools, state: State) -> Request | None:
    if endings.obstacle(tools.settings, state):
        return None
    most = max(1, min(largest_batch(state), endings.episodes_left(tools.settings, state)))
    return next_request(tools, state.situation(tools.settings), state.progress.rounds, most)
