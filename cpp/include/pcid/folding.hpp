// State merging: folds the tree of all histories into a small machine.
#pragma once

#include "pcid/context.hpp"

namespace pcid {

/// Node 0 is the empty history. Every other has an earlier parent, and an entry in each array for
/// the step that leads to it.
struct Histories {
  Indices parents;
  Indices actions;
  Indices looks;
  /// Steps that look the same to one without memory have the same kind, below the number of nodes.
  Indices kinds;
  /// How often the step was taken with a low reward, and with a high one.
  Rows<const Index> counts;
  /// The chances, within its kind, of its look, of a low reward, and of a high one.
  Rows<const double> shares;
  /// Of the Dirichlet priors around those shares, for looks and for rewards. With 0, a history has
  /// only one outcome.
  Rows<const double> concentrations;
};

/// Settles the steps out of known states one at a time, the one with most histories below it first.
/// Its node joins the state of the same look whose future agrees best with its own, by the log
/// Bayes factor of their having the same outcomes. A state is ruled out when a run of comparisons
/// of one kind speaks against it by `bar` plus the logarithm of the comparisons so far, or by one
/// contradiction where the concentration is 0. If all are, the node is a new state. A merge that is
/// in doubt waits until no other is left.
///
/// Writes each node's state, of which the root's is 0, and the agreement that settled the step to
/// it, which is infinite for a step that made a state.
void fold_histories(const Context& context, const Histories& histories, double bar,
                    std::span<Index> states, std::span<double> supports);

}  // namespace pcid
