// Random numbers addressed by key and position, so that no result depends on the thread count.
#pragma once

#include <bit>
#include <cstdint>
#include <utility>

#include "pcid/arrays.hpp"
#include "pcid/simd.hpp"

#ifdef __AVX2__
#include <immintrin.h>
#endif

namespace pcid {

using Key = std::uint64_t;

constexpr std::uint64_t kCounterStep = 0x9e3779b97f4a7c15ULL;

using LongWords = std::uint64_t __attribute__((vector_size(sizeof(Words))));

constexpr std::uint64_t times(std::uint64_t word, std::uint64_t factor) { return word * factor; }

inline LongWords times(LongWords words, std::uint64_t factor) {
#ifdef __AVX2__
  // Left to itself, GCC expands this into dozens of shifts and additions.
  const LongWords low = LongWords(_mm256_mul_epu32(__m256i(words), __m256i(LongWords{} + factor)));
  const LongWords cross = LongWords(Words(words) * Words(LongWords{} + std::rotl(factor, 32)));
  return low + ((cross + (cross << 32)) & 0xffffffff00000000ULL);
#else
  return LongWords{words[0] * factor, words[1] * factor};
#endif
}

/// SplitMix64's output for a value of its counter, or for a vector of them.
template <class Word>
constexpr Word scrambled(Word word) {
  word = times(word ^ (word >> 30), 0xbf58476d1ce4e5b9ULL);
  word = times(word ^ (word >> 27), 0x94d049bb133111ebULL);
  return word ^ (word >> 31);
}

/// Word number `position` of the SplitMix64 sequence (Steele, Lea and Flood 2014) seeded by `key`.
constexpr std::uint64_t random_word(Key key, Index position) {
  return scrambled(key + (static_cast<std::uint64_t>(position) + 1) * kCounterStep);
}

/// The words from number `first` on, to fill `out`.
inline void random_words(Key key, Index first, std::span<std::uint64_t> out) {
  constexpr Index kAtOnce = kLanes / 2;
  LongWords counters;
  for (Index lane = 0; lane < kAtOnce; ++lane)
    counters[lane] = key + (first + lane + 1) * kCounterStep;
  Index at = 0;
#pragma GCC unroll 4
  for (; at <= std::ssize(out) - kAtOnce; at += kAtOnce, counters += kAtOnce * kCounterStep)
    store(out.data() + at, scrambled(counters));
  for (; at < std::ssize(out); ++at) out[at] = random_word(key, first + at);
}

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
