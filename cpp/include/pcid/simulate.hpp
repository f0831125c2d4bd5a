// The latent dynamics of a tabular block MDP.
#pragma once

#include "pcid/arrays.hpp"
#include "pcid/random.hpp"

namespace pcid {

/// One level's tables, with a row for each `state * n_actions + action`.
struct LevelTables {
  Index n_actions;
  Rows<const Index> successors;  ///< The possible next states, padded by repeating the last.
  ConstRows thresholds;          ///< Cumulative probabilities of all the successors but the last.
  Rows<const double> payouts;    ///< Two columns: the reward, and the chance that it is paid.
};

struct Outcome {
  Index next_state;
  double reward;
};

/// One step from a pair, decided by a random `word`. `thresholds` is the width of that table.
inline Outcome draw_outcome(const LevelTables& tables, Index thresholds, Index pair,
                            std::uint64_t word) {
  const float draw = unit_float(static_cast<std::uint32_t>(word >> 32));
  Index branch = 0;
  for (Index k = 0; k < thresholds; ++k)
    branch += draw >= tables.thresholds.data[pair * thresholds + k];
  const double* payout = tables.payouts.data + 2 * pair;
  const bool paid = unit_float(static_cast<std::uint32_t>(word)) < payout[1];
  // A branch could not be predicted. Adding zero keeps a cost that is not paid from being −0.
  return {tables.successors.data[pair * (thresholds + 1) + branch], payout[0] * paid + 0.0};
}

/// Draws each episode's next state and reward. Requires states and actions within the tables.
void advance(const LevelTables& tables, Indices states, Indices actions, Key key,
             std::span<Index> next_states, std::span<double> rewards);

}  // namespace pcid
