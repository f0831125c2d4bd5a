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

/// Draws each episode's next state and reward. Requires states and actions within the tables.
void advance(const LevelTables& tables, Indices states, Indices actions, Key key,
             std::span<Index> next_states, std::span<double> rewards);

}  // namespace pcid
