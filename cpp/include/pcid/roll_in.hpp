// Whole episodes of a built-in simulator under built-in decoders, without leaving the cache.
#pragma once

#include <variant>

#include "pcid/decode.hpp"
#include "pcid/emit.hpp"
#include "pcid/simulate.hpp"

namespace pcid {

/// All that one level takes: an observation, its decoded state, the action, and the next state.
struct RollInStep {
  std::variant<GaussianTable, BernoulliTable, CoinTable> emission;
  ConstRows weights;
  std::span<const float> bias;
  Centres centres;
  Rows<const TableAction> actions;  ///< For each policy and decoded state.
  LevelTables tables;
  Key emission_key, transition_key;
};

/// Takes each episode through the steps under its own policy, and adds its rewards to `returns`.
/// The result is that of `emit`, `decode_linear`, `look_up_actions` and `advance` at each level in
/// turn, and the requirements are theirs. Returns whether every distance was finite.
bool roll_in(const Context& context, std::span<const RollInStep> steps, Indices policies,
             std::span<Index> states, std::span<double> returns);

}  // namespace pcid
