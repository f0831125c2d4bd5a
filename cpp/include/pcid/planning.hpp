// Backward induction. Algorithm 3 of Du et al. (2019) is the case with no rewards and a one-hot
// terminal value.
#pragma once

#include "pcid/context.hpp"

namespace pcid {

/// Values this close, relative to their size, are a tie, which goes to the lowest action.
constexpr double kTieTolerance = 1e-9;

/// Transition probabilities in compressed rows. Every level is padded to `width` states, so a pair
/// is row `(level * width + state) * n_actions + action`. An untried pair's row is empty.
struct SparseDynamics {
  Index levels;
  Index width;
  Index n_actions;
  Indices row_starts;
  Indices successors;
  std::span<const double> probabilities;
};

struct Solution {
  Rows<double> values;             ///< tasks × width, at the first level.
  std::span<TableAction> actions;  ///< levels × tasks × width.
  /// levels × tasks × width × actions, or empty if not wanted: each action's value less the best
  /// one's, scaled so that the worst in each level and task is −1.
  std::span<float> advantages;
};

/// Solves one task for each row of `terminal_values` (tasks × width). `rewards` has a row for each
/// pair, with a column for each task, one for all, or none. Requires rows and successors within
/// bounds.
void backward_induction(const Context& context, const SparseDynamics& dynamics,
                        Rows<const double> rewards, Rows<const double> terminal_values,
                        const Solution& solution);

/// The forward pass of the Viterbi algorithm, over all actions: raises each entry of `chances`
/// (levels + 1 × width) to that of any state before it, times the probability of the step between.
void likeliest_paths(const SparseDynamics& dynamics, Rows<double> chances);

}  // namespace pcid
