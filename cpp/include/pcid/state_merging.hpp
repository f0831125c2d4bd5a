// State merging: turns the prefix tree of all histories into a small automaton.
#pragma once

#include "pcid/context.hpp"

namespace pcid {

/// Node 0 is the empty history. Every other has an earlier parent, and an entry in each array for
/// the step that leads to it.
struct Histories {
  Indices parents;
  Indices actions;
  Indices symbols;
  /// Steps with the same symbol before and the same action have one kind, below the number of
  /// nodes.
  Indices kinds;
  /// How often the step was taken with a low reward, and with a high one.
  Rows<const Index> counts;
  /// The chances, within its kind, of its symbol, of a low reward, and of a high one.
  Rows<const double> shares;
  /// Of the Dirichlet priors around those shares, for symbols and for rewards. With 0, a history
  /// has only one outcome.
  Rows<const double> concentrations;
};

/// Settles the steps out of known states one at a time, the one with most histories below it first.
/// Its node joins the state of the same symbol whose future agrees best with its own, by the log
/// Bayes factor of their having the same outcomes. A state is ruled out when a run of comparisons
/// of one kind speaks against it by `bar` plus the logarithm of the comparisons so far, or by one
/// contradiction where the concentration is 0. If all are, the node is a new state. A merge that is
/// in doubt waits until no other is left.
///
/// Writes each node's state, of which the root's is 0, and the agreement that settled the step to
/// it, which is infinite for a step that made a state.
void merge_states(const Context& context, const Histories& histories, double bar,
                  std::span<Index> states, std::span<double> supports);

}  // namespace pcid
