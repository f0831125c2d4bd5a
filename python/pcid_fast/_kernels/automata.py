"""NumPy twins of the kernels for prefix trees, and for paths through an automaton."""

import numpy as np

from pcid_fast._types import Array, Doubles, Indices


class AutomatonKernels:
    def prefix_tree(
        self, symbols: Array, actions: Array, /
    ) -> tuple[Indices, Indices, Indices, Indices, Indices]:
        played, nodes = np.pad(actions, ((0, 0), (1, 0))), np.full(symbols.shape, -1)
        n_symbols, n_actions = (int(each.max(initial=0)) + 1 for each in (symbols, actions))
        own, size = np.arange(len(symbols)), 1
        steps, latest = [np.zeros(1, np.int64)], np.zeros(len(symbols), np.int64)
        for level, seen in enumerate(symbols.T):
            own = own[seen[own] >= 0]
            keys = (latest[own] * n_actions + played[own, level]) * n_symbols + seen[own]
            new, places = np.unique(keys, return_inverse=True)
            nodes[own, level], latest = size + places, nodes[:, level]
            steps.append(new)
            size += len(new)
        pairs, shown = np.divmod(np.concatenate(steps), n_symbols)
        levels = np.arange(-1, len(steps) - 1).repeat(list(map(len, steps))).clip(0)
        return nodes, pairs // n_actions, pairs % n_actions, shown, levels

    def shortest_paths(
        self, sources: Indices, targets: Indices, costs: Doubles, size: int, /
    ) -> tuple[Doubles, Indices]:
        from scipy.sparse import csgraph, csr_array  # Slow to import.

        own = np.flatnonzero(sources >= 0)[np.argsort(costs[sources >= 0], kind="stable")]
        keys, cheapest = np.unique(sources[own] * size + targets[own], return_index=True)
        graph = csr_array((costs[own[cheapest]], np.divmod(keys, size)), (size, size))
        totals, before, _ = csgraph.dijkstra(graph, True, targets[sources < 0], True, min_only=True)
        arrivals = np.searchsorted(keys, before.astype(np.int64) * size + np.arange(size))
        return totals, np.where(before < 0, -1, np.append(own[cheapest], -1)[arrivals])

    def best_walks(
        self,
        targets: Indices,
        gains: Doubles,
        discounts: Doubles,
        states: Indices,
        actions: Indices,
        enough: float,
        /,
    ) -> Indices:
        values, each, choices = np.zeros(len(targets) + 1), np.arange(len(targets)), []
        for _ in range(actions.shape[1]):
            worth = gains + discounts * values.take(targets)
            choices.append(worth.argmax(axis=1).astype(np.int16))
            values[:-1] = worth[each, choices[-1]]
        states, actions, gained = states.copy(), actions.copy(), np.zeros(len(states))
        for column, chosen in zip(actions.T, reversed(choices), strict=True):
            own = np.flatnonzero((column < 0) & (states >= 0) & (gained < enough))
            column[own] = chosen[states[own]]
            gained[own] += gains[states[own], column[own]]
            states[own] = targets[states[own], column[own]]
        return actions
