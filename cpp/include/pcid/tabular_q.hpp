// Q-learning on the latent states: the baselines of Du et al. (2019), which cheat by design.
#pragma once

#include "pcid/context.hpp"
#include "pcid/simulate.hpp"

namespace pcid {

struct QSettings {
  double learning_rate;       ///< Zero means (H + 1) / (H + visits), as in Jin et al. (2018).
  double bonus;               ///< Each target gains bonus × √(H / visits).
  double ceiling;             ///< No value rises above this.
  double exploring_episodes;  ///< ε falls from 1 to 0.01 over this many. Zero means always greedy.
};

/// `tables` has a row for each level, state and action, with every level padded to `width` states.
struct LatentMdp {
  Index width;
  LevelTables tables;
  std::span<const double> start_thresholds;  ///< Cumulative chances of all states but the last.
};

/// Runs one episode for each of `returns`, updating `values`, which has an entry for each row of
/// the tables. Ties between actions are broken at random. Requires successors below the width.
void q_learning(const Context& context, const LatentMdp& mdp, QSettings settings, Key key,
                std::span<double> values, std::span<double> returns);

}  // namespace pcid
