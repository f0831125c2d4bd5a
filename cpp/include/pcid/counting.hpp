// Sparse counts of the transitions in a batch of episodes.
#pragma once

#include <vector>

#include "pcid/arrays.hpp"

namespace pcid {

/// Bits for each of the state, the action and the next state in a transition's key.
constexpr int kKeyFieldBits = 15;

struct Tally {
  std::vector<Index>
      keys;  ///< Level, state, action and next state, from the top bits down; sorted.
  std::vector<Index> counts;
  std::vector<double> reward_sums;
  std::vector<double> reward_squares;
};

/// Counts each distinct transition. The arrays have a column for each episode and a row for each
/// level from `first_level` on, and `states` has one row more. A negative state or action means
/// unknown, and is skipped. Requires values that fit in `kKeyFieldBits`.
Tally count_transitions(Rows<const Index> states, Rows<const Index> actions,
                        Rows<const double> rewards, Index first_level);

/// Returns the distinct keys that are not negative, sorted, and writes each key's place among them,
/// or −1.
std::vector<Index> number_distinct(Indices keys, std::span<Index> places);

/// How many entries with the same key come before each. All negative keys are the same one.
void ranks_within(Indices keys, std::span<Index> ranks);

}  // namespace pcid
