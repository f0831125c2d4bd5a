"""NumPy twins of the counting and planning kernels."""

import numpy as np

from pcid_fast._types import Array, Doubles, Indices, Singles

KEY_FIELD_BITS = 15
_TIE_TOLERANCE = 1e-9
_LARGEST_TABLE = 1 << 16


class PlanningKernels:
    def count_transitions(
        self, states: Indices, actions: Indices, rewards: Doubles, first_level: int, /
    ) -> tuple[Indices, Indices, Doubles, Doubles]:
        keys = np.arange(first_level, first_level + len(actions))[:, None]
        for field in (states[:-1], actions, states[1:]):
            keys = (keys << KEY_FIELD_BITS) | field
        known = keys >= 0
        unique, inverse, counts = np.unique(keys[known], return_inverse=True, return_counts=True)
        paid = rewards[known]
        sums, squares = (np.bincount(inverse, each).astype(float) for each in (paid, paid**2))
        return unique, counts, sums, squares

    def number_distinct(self, keys: Indices, /) -> tuple[Indices, Indices]:
        slots = np.maximum(keys, -1) + 1
        if slots.max(initial=0) > _LARGEST_TABLE:
            distinct, places = np.unique(np.append(slots, 0), return_inverse=True)
            return distinct[1:] - 1, places[:-1] - 1
        present = np.bincount(slots, minlength=1) > 0
        present[0] = False
        return np.flatnonzero(present) - 1, (present.cumsum() - 1)[slots]

    def deal_actions(
        self,
        states: Indices,
        planned: Indices,
        needs: Doubles,
        pool: Doubles,
        order: Indices,
        offset: float,
        /,
    ) -> tuple[Indices, Doubles]:
        known, needs = order[states[order] >= 0], np.maximum(needs, pool)
        rows = np.minimum(states[known], len(needs))
        order, sizes = rows.argsort(kind="stable"), np.bincount(rows)
        rows = rows[order]
        rank = np.arange(len(rows)) - (sizes.cumsum() - sizes)[rows]
        passed = np.vstack([needs, np.full(needs.shape[1], len(states))])[rows].cumsum(axis=1)
        diverted = np.minimum(passed[:, -1], sizes[rows])
        positions = (rank + offset) / np.maximum(diverted, 1) * passed[:, -1]
        actions, dealt = planned.astype(np.int64), rank < diverted
        actions[known[order[dealt]]] = (passed[dealt, :-1] <= positions[dealt, None]).sum(axis=1)
        pairs = (states * pool.shape[1] + actions)[known[states[known] < len(pool)]]
        taken = np.bincount(pairs, minlength=pool.size).reshape(pool.shape)
        return actions, np.maximum(pool - taken, 0)

    def likeliest_paths(
        self,
        row_starts: Indices,
        successors: Indices,
        probabilities: Doubles,
        n_actions: int,
        chances: Doubles,
        /,
    ) -> Doubles:
        chances, width = chances.astype(np.float64), chances.shape[1]
        sizes, bounds = np.diff(row_starts[::n_actions]), row_starts[:: width * n_actions].tolist()
        for level, own in enumerate(map(slice, bounds, bounds[1:])):
            before = chances[level].repeat(sizes[level * width : (level + 1) * width])
            np.maximum.at(chances[level + 1], successors[own], before * probabilities[own])
        return chances

    def backward_induction(
        self,
        row_starts: Indices,
        successors: Indices,
        probabilities: Doubles,
        n_actions: int,
        rewards: Doubles | None,
        terminal_values: Doubles,
        with_advantages: bool,
        /,
    ) -> tuple[Doubles, Array, Singles | None]:
        tasks, width = terminal_values.shape
        pairs = width * n_actions
        levels = (len(row_starts) - 1) // pairs
        rows = np.repeat(np.arange(levels * pairs) % pairs, np.diff(row_starts))
        action_values = np.empty((levels, tasks, width, n_actions))
        values = terminal_values
        for level in reversed(range(levels)):
            first, last = row_starts[level * pairs], row_starts[(level + 1) * pairs]
            table = np.zeros((width, pairs))
            own_rows = rows[first - row_starts[0] : last - row_starts[0]]
            table[successors[first:last], own_rows] = probabilities[first:last]
            np.matmul(values, table, out=action_values[level].reshape(tasks, pairs))
            if rewards is not None:
                action_values[level] += np.atleast_3d(rewards[level]).transpose(2, 0, 1)
            values = action_values[level].max(axis=2)
        best = action_values.max(axis=3, keepdims=True)
        tied = action_values >= best - _TIE_TOLERANCE * np.abs(best)
        actions = tied.argmax(axis=3).astype(np.int16)
        if not with_advantages:
            return values, actions, None
        shortfalls = np.where(tied, 0, best - action_values)
        worst = shortfalls.max(axis=(2, 3), keepdims=True)
        return values, actions, (-shortfalls / np.where(worst > 0, worst, 1)).astype(np.float32)
