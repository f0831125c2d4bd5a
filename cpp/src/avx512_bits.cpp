// Random words, and observations of zeros and ones.
#include "pcid/avx512.hpp"

#ifdef __AVX2__
#include <algorithm>
#include <cstring>

#include "avx512_words.hpp"

PCID_BEGIN_AVX512

namespace pcid::avx512 {
namespace {

inline __mmask16 first_lanes(Index count) {
  return static_cast<__mmask16>((1u << std::clamp<Index>(count, 0, kWidth)) - 1);
}

void words(Key key, Index first, std::span<std::uint64_t> out) {
  Longs counters = counters_of(1) + (key + first * kCounterStep);
  Index at = 0;
  for (; at + 8 <= std::ssize(out); at += 8, counters += 8 * kCounterStep)
    _mm512_storeu_si512(out.data() + at, __m512i(scramble(counters)));
  _mm512_mask_storeu_epi64(out.data() + at, first_longs(std::ssize(out) - at),
                           __m512i(scramble(counters)));
}

// Takes sixteen coordinates at a time through many rows, whose chains of steps are independent.
void bits(const ConstRows chances, const Indices states, Key key, Index first,
          const Rows<std::uint64_t> out) {
  constexpr Index kRows = 64;
  std::uint64_t keys[kRows];
  const float* own_chances[kRows];
  for (Index top = 0; top < out.rows; top += kRows) {
    const Index rows = std::min(kRows, out.rows - top);
    words(key, first + top, std::span(keys, rows));
    for (Index row = 0; row < rows; ++row) own_chances[row] = chances[states[top + row]];
    std::fill(out[top], out[top + rows], 0);
    for (Index col = 0; col < chances.cols; col += kWidth) {
      const Longs counters = counters_of(2) + col * kCounterStep;
      const __mmask16 within = first_lanes(chances.cols - col);
      char* to = reinterpret_cast<char*>(out[top]) + col / 8;
      for (Index row = 0; row < rows; ++row, to += 8 * out.cols) {
        const Floats draws =
            __builtin_convertvector(Ints(Words(scramble(counters + keys[row])) >> 8), Floats);
        const __mmask16 below = _mm512_cmplt_ps_mask(
            draws * 0x1p-24f, _mm512_maskz_loadu_ps(within, own_chances[row] + col));
        std::memcpy(to, &below, sizeof below);
      }
    }
  }
}

void coins(const CoinTable table, const Indices states, Key key, Index first,
           const Rows<std::uint64_t> out) {
  std::uint64_t ones[16] = {}, halves[16] = {};
  std::copy(table.ones[0], table.ones[table.ones.rows], ones);
  std::copy(table.halves[0], table.halves[table.ones.rows], halves);
  const __m512i masks[] = {_mm512_loadu_si512(ones), _mm512_loadu_si512(ones + 8),
                           _mm512_loadu_si512(halves), _mm512_loadu_si512(halves + 8)};
  const std::uint64_t wide = out.cols - 1;
  const Longs lanes = {0, 1, 2, 3, 4, 5, 6, 7}, owners = lanes >> wide, cols = lanes & wide;
  Longs counters = counters_of(1) + (key + first * out.cols * kCounterStep);
  for (Index at = 0, count = out.rows * out.cols; at < count; at += 8) {
    const Index row = at >> wide;
    const __m512i some = _mm512_maskz_loadu_epi64(first_longs(out.rows - row), states.data() + row);
    const __m512i places =
        __m512i(Longs(_mm512_permutexvar_epi64(__m512i(owners), some)) << (Longs{} + wide) | cols);
    const __m512i drawn =
        (__m512i(scramble(counters)) & _mm512_permutex2var_epi64(masks[2], places, masks[3])) |
        _mm512_permutex2var_epi64(masks[0], places, masks[1]);
    _mm512_mask_storeu_epi64(out.data + at, first_longs(count - at), drawn);
    counters += 8 * kCounterStep;
  }
}

}  // namespace
}  // namespace pcid::avx512

PCID_END_AVX512

void pcid::avx512::random_words(Key key, Index first, std::span<std::uint64_t> out) {
  words(key, first, out);
}

void pcid::avx512::draw(const BernoulliTable& table, Indices states, Key key, Index first,
                        Rows<std::uint64_t> out) {
  bits(table.probabilities, states, key, first, out);
}

void pcid::avx512::draw(const CoinTable& table, Indices states, Key key, Index first,
                        Rows<std::uint64_t> out) {
  coins(table, states, key, first, out);
}
#endif
