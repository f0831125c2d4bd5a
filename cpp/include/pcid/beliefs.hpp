// Acting under doubt about the state.
#pragma once

#include "pcid/affine.hpp"
#include "pcid/context.hpp"

namespace pcid {

/// A state whose log likelihood is this far below the best one's has no say in the action.
constexpr float kBeliefRange = 9;

/// `advantages[task][state * n_actions + action]`, with at least as many states as are scored.
struct AdvantageTables {
  ConstRows tables;
  Index n_actions;
};

/// Takes the outputs of `scores` as each state's log likelihood. Writes the likeliest state, or −1
/// if it leads by less than its entry of `margins`, and the action with the best expected advantage
/// under the episode's task; ties go to the lowest. Returns whether every score was finite.
bool act_on_beliefs(const Context& context, const Features& features, const AffineMap& scores,
                    std::span<const float> margins, AdvantageTables advantages, Indices tasks,
                    std::span<Index> states, std::span<Index> actions);

}  // namespace pcid
