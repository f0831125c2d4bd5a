// Random numbers addressed by key and position, so that no result depends on the thread count.
#pragma once

#include <cstdint>
#include <utility>

#include "pcid/arrays.hpp"

namespace pcid {

using Key = std::uint64_t;

constexpr std::uint64_t kCounterStep = 0x9e3779b97f4a7c15ULL;

constexpr std::uint64_t kFirstFactor = 0xbf58476d1ce4e5b9ULL, kSecondFactor = 0x94d049bb133111ebULL;

/// Word number `position` of the SplitMix64 sequence (Steele, Lea and Flood 2014) seeded by `key`.
constexpr std::uint64_t random_word(Key key, Index position) {
  std::uint64_t word = key + (static_cast<std::uint64_t>(position) + 1) * kCounterStep;
  word = (word ^ (word >> 30)) * kFirstFactor;
  word = (word ^ (word >> 27)) * kSecondFactor;
  return word ^ (word >> 31);
}

/// Fills `out` with every `stride`-th word of that sequence, from number `first` on.
void random_words(Key key, Index first, Index stride, std::span<std::uint64_t> out);

/// Uniform on [0, 1), from the top 24 bits.
constexpr float unit_float(std::uint32_t bits) {
  return static_cast<float>(static_cast<std::int32_t>(bits >> 8)) * 0x1p-24f;
}

/// Hands a new key to each kernel call in a batch of episodes.
class Stream {
 public:
  explicit Stream(std::uint64_t seed) : root_(random_word(seed, 0)) {}
  explicit Stream(std::pair<Key, Index> state) : root_(state.first), calls_(state.second) {}
  Key next() { return random_word(root_, calls_++); }
  std::pair<Key, Index> state() const { return {root_, calls_}; }

 private:
  Key root_;
  Index calls_ = 0;
};

}  // namespace pcid
