"""The twin of the kernel that merges states. Each step depends on the last, so it only loops."""

import heapq
import itertools
import math
from collections import defaultdict

import numpy as np

from pcid_fast._types import Array, Doubles, Indices

_RANKING_PAIRS, _STAYING, _RETURNING, _SURE, _CLEAR, _AGREEING = 256, 10, 8, 10, 5, 1e-3
"""As state_merging.cpp explains them."""

_Edge = tuple[int, int, int, int]
"""Its number, its target, and its counts of low and of high rewards."""
_Edges = dict[int, dict[int, _Edge]]
"""Those of one node, by action and symbol."""


def _log_rising(x: float, n: int) -> float:
    return math.log(x) if n == 1 else math.lgamma(x + n) - math.lgamma(x)


def _reinforcement(weight: float, held: int, added: int) -> float:
    return _log_rising(weight + held, added) - _log_rising(weight, added) if held and added else 0


class _Merge:
    """One trial, which changes only its own copies of the nodes."""

    def __init__(self, merger: "_Merger", source: int, edge: int, rival: int, most: int) -> None:
        self._merger, self._comparisons, self.score = merger, 0, 0.0
        self._runs: dict[tuple[int, bool], float] = defaultdict(float)
        self.changed: dict[int, _Edges] = {}
        self.touched: list[tuple[int, int]] = []
        row, symbol = self._row(source, merger.actions[edge]), merger.symbols[edge]
        self.pairs = [(rival, row[symbol][1])]
        row[symbol] = (edge, rival, *row[symbol][2:])
        for kept, joined in itertools.islice(self.pairs, most):
            for action, arriving in sorted(merger.edges[joined].items()):
                self.score += self._absorb(kept, action, sorted(arriving.values()))
            if self.score == -math.inf:
                break

    def _row(self, node: int, action: int) -> dict[int, _Edge]:
        own = self.changed.setdefault(node, {})
        if action not in own:
            own[action] = dict(self._merger.edges[node].get(action, ()))
        return own[action]

    def _absorb(self, node: int, action: int, arriving: list[_Edge]) -> float:
        merger, row, of_symbols, of_rewards = self._merger, self._row(node, action), 0.0, 0.0
        held, added = (sum(e[2] + e[3] for e in each) for each in (row.values(), arriving))
        weight, kind = merger.concentrations[arriving[0][0]][0], merger.kinds[arriving[0][0]]
        for own in arriving:
            symbol, share = merger.symbols[own[0]], merger.shares[own[0]][0]
            if (other := row.setdefault(symbol, own)) is not own:
                counts = sum(other[2:]), sum(own[2:])
                of_symbols += (
                    _reinforcement(weight * share, *counts) if weight else -math.log(share)
                )
                of_rewards += self._reward_agreement(own, other)
                row[symbol] = (*other[:2], other[2] + own[2], other[3] + own[3])
                self.pairs.append((other[1], own[1]))
            elif held and not weight:
                return -math.inf
            self.touched.append((node, other[0]))
        if not held:
            return 0
        of_symbols -= _reinforcement(weight, held, added) if weight else 0
        self._comparisons += 1
        refuted = self._refutes((kind, False), of_symbols) or self._refutes(
            (kind, True), of_rewards
        )
        return -math.inf if refuted else of_symbols + of_rewards + _AGREEING

    def _reward_agreement(self, own: _Edge, other: _Edge) -> float:
        weight, (_, low, high) = self._merger.concentrations[own[0]][1], self._merger.shares[own[0]]
        if not (low and high):
            return 0
        if not weight:
            return (
                -math.log(high if own[3] else low) if bool(own[3]) == bool(other[3]) else -math.inf
            )
        return (
            _reinforcement(weight * low, other[2], own[2])
            + _reinforcement(weight * high, other[3], own[3])
            - _reinforcement(weight, sum(other[2:]), sum(own[2:]))
        )

    def _refutes(self, question: tuple[int, bool], agreement: float) -> bool:
        self._runs[question] = run = min(self._runs[question] + agreement, 0)
        return run < -self._merger.bar - math.log(self._comparisons)


class _Merger:
    def __init__(self, parents: Indices, steps: list[Array], bar: float) -> None:
        lists = [each.tolist() for each in steps]
        self.actions, self.symbols, self.kinds, counts, self.shares, self.concentrations = lists
        self.parents, self.bar, size = parents.tolist(), bar, len(parents)
        self.edges: list[_Edges] = [{} for _ in range(size)]
        self._mass, self._supports = [1] * size, [math.inf] * size
        self._states: dict[int, int] = {}
        self._rivals: dict[int, list[int]] = defaultdict(list)
        self._waiting: list[tuple[int, int, int]] = []
        self._deferred: list[tuple[int, int, int]] = []
        for node in range(size - 1, 0, -1):
            row = self.edges[self.parents[node]].setdefault(self.actions[node], {})
            row[self.symbols[node]] = (node, node, *counts[node])
            self._mass[self.parents[node]] += self._mass[node]

    def merged(self) -> tuple[Indices, Doubles]:
        self._promote(0)
        while queue := self._waiting or self._deferred:
            lightness, negated, source = heapq.heappop(queue)
            node = self._edge(source, -negated)[1]
            due = node not in self._states and -lightness == self._mass[node]
            if due and not self._settle(source, -negated, queue is self._deferred):
                self._rivals[self.symbols[node]].append(node)
                self._promote(node)
        taken = [(0, 0, 0, 0)]
        for node, parent in enumerate(self.parents[1:], 1):
            taken.append(self._edge(taken[parent][1], node))
        states = [self._states[each[1]] for each in taken]
        return np.array(states, np.int64), np.array([self._supports[each[0]] for each in taken])

    def _edge(self, node: int, like: int) -> _Edge:
        return self.edges[node][self.actions[like]][self.symbols[like]]

    def _promote(self, node: int) -> None:
        self._states[node] = len(self._states)
        for row in self.edges[node].values():
            for edge, *_ in row.values():
                self._offer(node, edge)

    def _offer(self, source: int, edge: int) -> None:
        target = self._edge(source, edge)[1]
        if source in self._states and target not in self._states:
            heapq.heappush(self._waiting, (-self._mass[target], -edge, source))

    def _nearness(self, source: int, rival: int) -> float:
        returns = any(e[1] == source for row in self.edges[rival].values() for e in row.values())
        return _STAYING if rival == source else _RETURNING * returns

    def _settle(self, source: int, edge: int, forced: bool) -> bool:
        ranked = sorted(
            (-score - self._nearness(source, rival), rival)
            for rival in self._rivals[self.symbols[edge]]
            if (score := _Merge(self, source, edge, rival, _RANKING_PAIRS).score) > -math.inf
        )
        close = len(ranked) > 1 and ranked[1][0] - ranked[0][0] < _CLEAR
        if not forced and ranked and (close or -ranked[0][0] < _SURE):
            heapq.heappush(
                self._deferred, (-self._mass[self._edge(source, edge)[1]], -edge, source)
            )
            return True
        for _, rival in ranked:
            merge = _Merge(self, source, edge, rival, len(self.parents))
            if merge.score > -math.inf:
                self._supports[edge] = merge.score
                for node, rows in merge.changed.items():
                    self.edges[node] |= rows
                for kept, joined in merge.pairs:
                    self._mass[kept] += self._mass[joined]
                for each in merge.touched:
                    self._offer(*each)
                return True
        return False


class StateMergingKernels:
    def merge_states(
        self,
        parents: Indices,
        actions: Indices,
        symbols: Indices,
        kinds: Indices,
        counts: Indices,
        shares: Doubles,
        concentrations: Doubles,
        bar: float,
        /,
    ) -> tuple[Indices, Doubles]:
        steps: list[Array] = [actions, symbols, kinds, counts, shares, concentrations]
        return _Merger(parents, steps, bar).merged()
