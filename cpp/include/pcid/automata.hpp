// The prefix tree of some episodes, and paths through an automaton.
#pragma once

#include <vector>

#include "pcid/arrays.hpp"

namespace pcid {

/// An entry for each node, which describes the step to it. Node 0 is the empty history.
struct PrefixTree {
  std::vector<Index> parents{0}, actions{0}, symbols{0}, levels{0};
};

/// Makes a node of each distinct history, in order of level, parent, action and symbol. The action
/// before the first symbol is 0. Writes the node of each visit, or −1 from a negative symbol on.
/// Requires `nodes` of the symbols' shape, and one column fewer of actions.
PrefixTree prefix_tree(Rows<const Index> symbols, Rows<const TableAction> actions,
                       Rows<Index> nodes);

/// Dijkstra's algorithm. A step with a negative source leads to a start, and is free. Writes each
/// state's cost from the nearest start, or infinity, and the last step on the way, or −1 if there
/// is none. Requires a target and a positive cost for each step, and states below `totals.size()`.
void shortest_paths(Indices sources, Indices targets, std::span<const double> costs,
                    std::span<double> totals, std::span<Index> last_steps);

/// Tables of shape (states, actions). An action with a negative target ends the walk.
struct Walks {
  Rows<const Index> targets;
  Rows<const double> gains;
  Rows<const double> discounts;
};

/// Fills in the negative entries of each row of `actions`, which has a column for each level. From
/// that row's entry of `states` it takes the actions that gain most by the horizon, the lowest of
/// equal ones, and stops once it has gained `enough`. Requires an action, and states and targets
/// that are negative or within the tables.
void best_walks(const Walks& walks, Indices states, double enough, Rows<Index> actions);

}  // namespace pcid
