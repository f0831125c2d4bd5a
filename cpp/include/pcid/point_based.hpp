// One backup of point-based value iteration (Pineau, Gordon and Thrun 2003).
//
// Each state shows one symbol, so a belief is over the states of one symbol. One column of a table
// with a row for each state therefore holds a belief, or a value vector, for every symbol.
#pragma once

#include "pcid/context.hpp"

namespace pcid {

/// One level of a POMDP. Its transitions are sparse rows, one for each state and action.
struct BeliefLevel {
  Indices row_starts;
  Indices successors;
  std::span<const double> chances;
  /// (states, actions).
  Rows<const double> rewards;
  /// The symbol of each state, and of each state at the next level.
  Indices shown;
  Indices shown_next;
};

/// For each belief in `points` and each action, writes the value of each state if that action is
/// taken and then, for each next symbol, the column of `vectors` that is best for the next belief.
/// `values` is (states, actions × points). Ties go to the first column.
void back_up_beliefs(const Context& context, const BeliefLevel& level, ConstRows points,
                     ConstRows vectors, Rows<float> values);

}  // namespace pcid
