"""States that are told by the history, on top of looks that other emissions give."""

from dataclasses import dataclass, replace

import numpy as np

from pcid_fast._model.dynamics import Tally
from pcid_fast._model.machine import Machine
from pcid_fast._statistics.visits import packed
from pcid_fast._types import Array, Doubles, Indices

UNMERGED = 1e30
"""The support of a step that made a state. A checkpoint holds only finite numbers."""
_SLIP = 0.1
"""Of the commonest outcome's count. Routes serve only worlds where slips are far rarer."""


@dataclass(frozen=True, eq=False)
class Memory:
    """The episodes, folded into a machine whose states are in order of how much they matter."""

    machine: Machine
    counts: Indices
    """Of each of its steps."""
    supports: Doubles
    """For each, the nats by which its future agreed with that of its target."""
    rewards: Doubles
    """What each has paid on average."""
    labels: Array
    """(episodes, horizon + 1), or −1 for a state that is not kept."""
    tally: Tally
    kept: int
    """So many of the states are the model's."""
    randomness: float
    """The chance that the same history and action, tried twice, lead to different looks."""
    certain: bool
    """Whether they never have, nor to different rewards."""
    has_stakes: bool
    """Whether one look and action have paid more at some times than others, at one level."""

    @property
    def partial(self) -> bool:
        return self.kept < len(self.machine)

    def without_slips(self) -> "Memory":
        """Without the rare outcomes of each state and action, which a route cannot count on."""
        if self.certain:
            return self
        machine = self.machine
        pairs = np.unique(packed(machine.sources, machine.actions), return_inverse=True)[1]
        most = np.zeros(len(pairs), np.int64)
        np.maximum.at(most, pairs, self.counts)
        usual = self.counts >= _SLIP * most[pairs]
        evidence = {name: getattr(self, name)[usual] for name in ("counts", "supports", "rewards")}
        return replace(self, machine=machine.with_steps(usual), **evidence)

    def kept_machine(self) -> tuple[Machine, Indices]:
        """Its looks are numbered from 0. Also returns the number of each look, or −1."""
        machine = self.machine
        shown, looks = np.unique(machine.looks[: self.kept], return_inverse=True)
        numbers = np.full(len(machine.guesses), -1)
        numbers[shown] = np.arange(len(shown))
        own = (machine.sources < self.kept) & (machine.targets < self.kept)
        firsts, guesses = np.unique(looks, return_index=True)[1], machine.guesses[shown]
        guesses = np.where(guesses < self.kept, guesses, firsts)
        return replace(machine.with_steps(own), looks=looks, guesses=guesses), numbers
