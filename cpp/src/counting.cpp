#include "pcid/counting.hpp"

#include <algorithm>
#include <bit>
#include <utility>

namespace pcid {

constexpr std::uint64_t kHashFactor = 0x9e3779b97f4a7c15ULL;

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
      std::uint64_t slot = (static_cast<std::uint64_t>(key) * kHashFactor) >> hash_shift;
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

namespace {

// For keys too sparse for a table: numbers them as they come, by hashing, and then by rank.
std::vector<Index> number_by_hashing(Indices keys, std::span<Index> places) {
  constexpr std::size_t kFirstSlots = 1024, kSlotsPerKey = 4;
  std::vector<Index> seen, number_in_slot(kFirstSlots, -1);
  const auto slot_of = [&](Index key) -> Index& {
    const std::uint64_t mask = number_in_slot.size() - 1;
    std::uint64_t slot = (static_cast<std::uint64_t>(key) * kHashFactor) >> std::countl_zero(mask);
    while (number_in_slot[slot] >= 0 && seen[number_in_slot[slot]] != key) slot = (slot + 1) & mask;
    return number_in_slot[slot];
  };
  std::ranges::transform(keys, places.begin(), [&](Index key) -> Index {
    if (key < 0) return -1;
    Index& number = slot_of(key);
    if (number >= 0) return number;
    number = std::ssize(seen);
    seen.push_back(key);
    if (kSlotsPerKey * seen.size() > number_in_slot.size()) {
      number_in_slot.assign(kSlotsPerKey * number_in_slot.size(), -1);
      for (Index each = 0; each < std::ssize(seen); ++each) slot_of(seen[each]) = each;
    }
    return std::ssize(seen) - 1;
  });
  std::vector<Index> distinct = seen, ranks(seen.size());
  std::ranges::sort(distinct);
  for (Index rank = 0; rank < std::ssize(distinct); ++rank) ranks[slot_of(distinct[rank])] = rank;
  for (Index& place : places) place = place < 0 ? -1 : ranks[place];
  return distinct;
}

}  // namespace

std::vector<Index> number_distinct(Indices keys, std::span<Index> places) {
  constexpr Index kBits = 64, kWordsPerKey = 8, kSpareWords = 256;
  Index largest = -1;
  for (const Index key : keys) largest = std::max(largest, key);
  if (largest / kBits > kWordsPerKey * std::ssize(keys) + kSpareWords) {
    return number_by_hashing(keys, places);
  }
  // A bit for each key, after a word that the negative ones share. A place is a count of bits.
  const auto slot = [](Index key) -> std::uint64_t { return std::max<Index>(key, -1) + kBits; };
  std::vector<std::uint64_t> words(slot(largest) / kBits + 1);
  for (const Index key : keys) {
    const std::uint64_t at = slot(key), bit = std::uint64_t{1} << at % kBits;
    if (!(words[at / kBits] & bit)) words[at / kBits] |= bit;
  }
  std::vector<Index> distinct, before(words.size(), -1);
  for (Index word = 1; word < std::ssize(words); ++word) {
    before[word] = std::ssize(distinct);
    for (std::uint64_t left = words[word]; left; left &= left - 1) {
      distinct.push_back((word - 1) * kBits + std::countr_zero(left));
    }
  }
  std::ranges::transform(keys, places.begin(), [&](Index key) {
    const std::uint64_t at = slot(key), lower = (std::uint64_t{1} << at % kBits) - 1;
    return before[at / kBits] + std::popcount(words[at / kBits] & lower);
  });
  return distinct;
}

void ranks_within(Indices keys, std::span<Index> ranks) {
  std::vector<Index> seen(number_distinct(keys, ranks).size() + 1);
  for (Index& rank : ranks) rank = seen[rank + 1]++;
}

}  // namespace pcid
