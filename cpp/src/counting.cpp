#include "pcid/counting.hpp"

#include <algorithm>
#include <bit>

namespace pcid {

Tally count_transitions(Rows<const Index> states, Rows<const Index> actions,
                        Rows<const double> rewards, Index first_level) {
  struct Entry {
    Index key;
    Index count;
    double reward_sum;
    double reward_square;
  };
  // One open-addressed table, at most half full, serves each level in turn.
  const std::uint64_t slots = std::bit_ceil(static_cast<std::uint64_t>(2 * actions.cols + 2));
  const int hash_shift = std::countl_zero(slots - 1);
  std::vector<Index> entry_in_slot(slots, -1);
  std::vector<std::uint64_t> used_slots;
  std::vector<Entry> entries;
  Tally tally;
  for (Index level = 0; level < actions.rows; ++level) {
    for (Index episode = 0; episode < actions.cols; ++episode) {
      const Index state = states[level][episode];
      const Index action = actions[level][episode];
      const Index next_state = states[level + 1][episode];
      if ((state | action | next_state) < 0) continue;
      Index key = first_level + level;
      for (const Index field : {state, action, next_state}) key = (key << kKeyFieldBits) | field;
      std::uint64_t slot = (static_cast<std::uint64_t>(key) * 0x9e3779b97f4a7c15ULL) >> hash_shift;
      while (entry_in_slot[slot] >= 0 && entries[entry_in_slot[slot]].key != key) {
        slot = (slot + 1) & (slots - 1);
      }
      if (entry_in_slot[slot] < 0) {
        entry_in_slot[slot] = std::ssize(entries);
        entries.push_back({key, 0, 0.0, 0.0});
        used_slots.push_back(slot);
      }
      Entry& entry = entries[entry_in_slot[slot]];
      ++entry.count;
      entry.reward_sum += rewards[level][episode];
      entry.reward_square += rewards[level][episode] * rewards[level][episode];
    }
    std::ranges::sort(entries, {}, &Entry::key);
    for (const Entry& entry : entries) {
      tally.keys.push_back(entry.key);
      tally.counts.push_back(entry.count);
      tally.reward_sums.push_back(entry.reward_sum);
      tally.reward_squares.push_back(entry.reward_square);
    }
    for (const std::uint64_t slot : used_slots) entry_in_slot[slot] = -1;
    used_slots.clear();
    entries.clear();
  }
  return tally;
}

}  // namespace pcid
