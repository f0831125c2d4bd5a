"""A model's states in the task's own terms."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from pcid_fast._model.dynamics import Dynamics, Plan, reward_origin
from pcid_fast._model.parts import Examples, Parts
from pcid_fast._terms import Terms
from pcid_fast._types import Array, Doubles, Indices

END = "(ended)"


@dataclass(frozen=True, eq=False)
class Description:
    """States are the shared ones of a stationary model, and otherwise each level's own."""

    parts: Parts
    dynamics: Dynamics
    rewards: Doubles
    """On which the best plan is the model's own."""
    plan: Plan
    shown: Indices | None
    """The symbol of each state, if they are hidden."""

    @functools.cached_property
    def places(self) -> list[tuple[int, int]]:
        """A level and a number for each state. A shared one is put at its first level."""
        if shared := self.parts.shared:
            levels = reversed(list(enumerate(shared.of_level)))
            firsts = {state: level for level, own in levels for state in own.tolist()}
            return [(firsts[state], state) for state in sorted(firsts)]
        return [(at, s) for at, count in enumerate(self.dynamics.n_states) for s in range(count)]

    @functools.cached_property
    def terms(self) -> Terms:
        rows = [row for place in self.places if (row := self._row(*place)) is not None]
        return self.parts.terms or Terms.guessed(np.array(rows or [np.zeros(1)]))

    def observation(self, level: int, state: int) -> Any:
        if (row := self._row(level, state)) is None:
            return None
        if self._is_filler(level, state):
            return END
        value = self.terms.observation(row)
        return f"{END} {value}" if self.has_ended(level, state) else value

    def has_ended(self, level: int, state: int) -> bool:
        """Whether it is the filler after an end, or only ever leads there for nothing."""
        if self.parts.terms is None or self.parts.terms.filler is None:
            return False
        if self._is_filler(level, state) or level == len(self.rewards):
            return self._is_filler(level, state)
        onward = {
            each for action in self.actions for each, _ in self.outcomes(level, state, action)
        }
        unpaid = not self._mean_rewards[level, state].any()
        return bool(onward) and unpaid and all(self._is_filler(level + 1, s) for s in onward)

    @property
    def actions(self) -> range:
        return range(self.dynamics.n_actions)

    def outcomes(self, level: int, state: int, action: int) -> list[tuple[int, float]]:
        starts, successors, chances = self.dynamics.rows(level)
        own = slice(*starts[state * len(self.actions) + action :][:2])
        return list(zip(successors[own].tolist(), chances[own].tolist(), strict=True))

    def best_action(self, level: int, state: int) -> int | None:
        if level == len(self.rewards) or self.has_ended(level, state):
            return None
        action = int(self.plan.actions[level, 0, state])
        return action if self.dynamics.visits[level, state, action] else None

    def table(self) -> Any:
        import pandas as pd  # Slow to import.

        histories, rows = self._histories() if self.parts.decoders[0].needs_history else {}, []
        for level, state in self.places:
            action = self.best_action(level, state)
            acts = level < len(self.rewards)
            rows.append(
                {
                    "level": level,
                    "state": state,
                    "observation": self.observation(level, state),
                    **({"history": histories.get((level, state))} if histories else {}),
                    "action": None if action is None else self.terms.action(action),
                    "value": float(self._values[level, state]) if acts else 0.0,
                    "visits": int(self._visits(level, state)),
                }
            )
        table = pd.DataFrame(rows, dtype=object)
        return table.astype({"level": int, "state": int, "value": float, "visits": int})

    def _visits(self, level: int, state: int) -> float:
        levels, _, _, successors = self.dynamics.transitions.fields
        if level < len(self.rewards):
            return float(self.dynamics.visits[level, state].sum())
        return float(
            self.dynamics.transitions.counts[(levels == level - 1) & (successors == state)].sum()
        )

    @functools.cached_property
    def _values(self) -> Doubles:
        """Of a hidden state, if one were sure of it now, and not later."""
        if self.shown is not None and self.plan.advantages is not None:
            origin = reward_origin(self.rewards[self.dynamics.visits > 0])
            left = np.arange(len(self.rewards), 0, -1)[:, None]
            return np.asarray(self.plan.advantages[:, 0].max(axis=2) + origin * left)
        return np.asarray(self.dynamics.values_by_level(self.rewards).max(axis=2))

    @functools.cached_property
    def _mean_rewards(self) -> Doubles:
        return self.dynamics.mean_rewards()

    def _histories(self) -> dict[tuple[int, int], str]:
        """The likeliest observations and actions that lead to each state, at its level."""
        start, last = self.dynamics.start, max(level for level, _ in self.places)
        paths = {
            s: (start[s], str(self.observation(0, s)))
            for s in np.flatnonzero(start > 1e-6).tolist()
        }
        found, wanted = dict[tuple[int, int], str](), set(self.places)
        for level in range(last + 1):
            found |= {(level, s): text for s, (_, text) in paths.items() if (level, s) in wanted}
            onward: dict[int, tuple[float, str, int]] = {}
            for state, (chance, text) in paths.items() if level < last else ():
                for action in self.actions:
                    for after, share in self.outcomes(level, state, action):
                        if after not in onward or chance * share > onward[after][0]:
                            onward[after] = chance * share, text, action
            paths = {
                s: (
                    chance,
                    f"{text} [{self.terms.action(action)}] {self.observation(level + 1, s)}",
                )
                for s, (chance, text, action) in onward.items()
            }
        return found

    def _is_filler(self, level: int, state: int) -> bool:
        row, terms = self._row(level, state), self.parts.terms
        filler = terms.filler if terms else None
        return row is not None and filler is not None and bool(np.allclose(row, filler, 0, 0.25))

    def _row(self, level: int, state: int) -> Array | None:
        shared = self.parts.shared
        return self._typical[0 if shared else level].get(state)

    @functools.cached_property
    def _typical(self) -> list[dict[int, Array]]:
        shared = self.parts.shared
        return [
            self._medians(each) for each in ([shared.examples] if shared else self.parts.examples)
        ]

    def _medians(self, kept: Examples) -> dict[int, Array]:
        rows = self.parts.featurizer.restore(kept.features).reshape(
            len(kept.rows), kept.table.shape[1]
        )
        # A value that was seen, so that whole numbers stay whole.
        own = {
            state: np.sort(rows[kept.states == state], axis=0)
            for state in set(kept.states.tolist())
        }
        return {state: each[len(each) // 2] for state, each in own.items()}
