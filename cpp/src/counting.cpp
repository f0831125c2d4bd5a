#include "pcid/counting.hpp"

#include <algorithm>
#include <bit>
#include <iterator>
#include <utility>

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

std::vector<Index> number_distinct(Indices keys, std::span<Index> places) {
  constexpr Index kLargestTable = 1 << 16;
  std::vector<Index> distinct;
  const Index largest = keys.empty() ? -1 : std::max<Index>(std::ranges::max(keys), -1);
  if (largest >= kLargestTable) {
    std::ranges::copy_if(keys, std::back_inserter(distinct), [](Index key) { return key >= 0; });
    std::ranges::sort(distinct);
    distinct.erase(std::unique(distinct.begin(), distinct.end()), distinct.end());
    std::ranges::transform(keys, places.begin(), [&](Index key) -> Index {
      return key < 0 ? -1 : std::ranges::lower_bound(distinct, key) - distinct.begin();
    });
    return distinct;
  }
  const auto slot = [](Index key) { return std::max<Index>(key, -1) + 1; };
  std::vector<Index> table(largest + 2);
  for (const Index key : keys) table[slot(key)] = 1;
  table[0] = -1;
  for (Index key = 0; key <= largest; ++key) {
    if (std::exchange(table[slot(key)], std::ssize(distinct))) distinct.push_back(key);
  }
  std::ranges::transform(keys, places.begin(), [&](Index key) { return table[slot(key)]; });
  return distinct;
}

}  // namespace pcid
