#include "pcid/random.hpp"

#ifdef __AVX2__
#include <immintrin.h>

#include <bit>

#include "pcid/avx512.hpp"
#include "pcid/simd.hpp"

namespace pcid {
namespace {

using Longs = std::uint64_t __attribute__((vector_size(32)));

// Each word is a long chain of dependent steps, so several vectors take each step side by side.
template <int kChains>
inline void scramble(Longs& counters, std::uint64_t step, std::uint64_t* out) {
  Longs words[kChains], low[kChains];
  const auto each = [](const auto& stage) {
#pragma GCC unroll 4
    for (int k = 0; k < kChains; ++k) stage(k);
  };
  // Left to itself, GCC expands a product into dozens of shifts and additions.
  const auto mix = [&](int shift, std::uint64_t factor) {
    each([&](int k) { words[k] ^= words[k] >> shift; });
    each([&](int k) {
      low[k] = Longs(_mm256_mul_epu32(__m256i(words[k]), __m256i(Longs{} + factor)));
      words[k] = Longs(Words(words[k]) * Words(Longs{} + std::rotl(factor, 32)));
    });
    each([&](int k) { words[k] += words[k] >> 32; });
    each([&](int k) { words[k] = low[k] + (words[k] << 32); });
  };
  each([&](int k) { words[k] = std::exchange(counters, counters + 4 * step); });
  mix(30, kFirstFactor);
  mix(27, kSecondFactor);
  each([&](int k) { store(out + 4 * k, words[k] ^ (words[k] >> 31)); });
}

}  // namespace
}  // namespace pcid
#endif

void pcid::random_words(Key key, Index first, Index stride, std::span<std::uint64_t> out) {
  Index at = 0;
#ifdef __AVX2__
  if (stride == 1 && avx512::in_use()) return avx512::random_words(key, first, out);
  const std::uint64_t step = stride * kCounterStep;
  Longs counters = Longs{0, step, 2 * step, 3 * step} + (key + (first + 1) * kCounterStep);
  for (; at + 16 <= std::ssize(out); at += 16) scramble<4>(counters, step, out.data() + at);
  for (; at + 4 <= std::ssize(out); at += 4) scramble<1>(counters, step, out.data() + at);
#endif
  for (; at < std::ssize(out); ++at) out[at] = random_word(key, first + at * stride);
}
