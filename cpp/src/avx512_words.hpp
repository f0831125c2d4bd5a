// Random words, eight at a time.
#pragma once

#include <immintrin.h>

#include "pcid/avx512.hpp"

PCID_BEGIN_AVX512

namespace pcid::avx512 {

using Floats = float __attribute__((vector_size(64)));
using Words = std::uint32_t __attribute__((vector_size(64)));
using Ints = std::int32_t __attribute__((vector_size(64)));
using Longs = std::uint64_t __attribute__((vector_size(64)));

constexpr Index kWidth = 16;  // Floats in a vector.

// The counters of eight words of a sequence, from number 0 on, before the key is added.
inline Longs counters_of(std::uint64_t stride) {
  return (Longs{0, 1, 2, 3, 4, 5, 6, 7} * stride + 1) * kCounterStep;
}

inline Longs scramble(Longs words) {
  words = (words ^ (words >> 30)) * kFirstFactor;
  words = (words ^ (words >> 27)) * kSecondFactor;
  return words ^ (words >> 31);
}

inline __mmask8 first_longs(Index count) {
  return static_cast<__mmask8>(count >= 8 ? 0xff : (1u << count) - 1);
}

}  // namespace pcid::avx512

PCID_END_AVX512
