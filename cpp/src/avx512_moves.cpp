// The latent step, for tables that fit in registers.
#include "pcid/avx512.hpp"

#ifdef __AVX2__
#include <algorithm>

#include "avx512_words.hpp"

PCID_BEGIN_AVX512

namespace pcid::avx512 {
namespace {

// Up to 32 numbers that are not negative.
struct SmallTable {
  template <class T>
  SmallTable(const T* values, Index count, Index stride) {
    std::int32_t entries[2 * kWidth] = {};
    for (Index at = 0; at < count; ++at)
      entries[at] = static_cast<std::int32_t>(values[at * stride]);
    low = _mm512_loadu_si512(entries);
    high = _mm512_loadu_si512(entries + kWidth);
  }

  __m512i operator[](__m512i places) const {
    return _mm512_maskz_permutex2var_epi32(0x5555, low, places, high);
  }

  __m512i low, high;
};

void move_all(const RollInStep& step, const Index* policies, const Index* decoded, Index first,
              const std::span<Index> states) {
  const auto successors = step.tables.successors;
  const Index pairs = successors.rows, last = successors.cols - 1;
  // A draw of 24 bits reaches a threshold just when it reaches this whole number.
  float bounds[2 * kWidth] = {};
  for (Index pair = 0; pair < last * pairs; ++pair) {
    const float threshold = step.tables.thresholds.data[pair];
    bounds[pair] = threshold < 1 ? __builtin_ceilf(std::max(threshold, 0.0f) * 0x1p24f) : 0x1p24f;
  }
  const SmallTable actions(step.actions.data, step.actions.rows * step.actions.cols, 1),
      thresholds(bounds, pairs, 1), below(successors.data, pairs, successors.cols),
      above(successors.data + last, pairs, successors.cols);
  const __m512i n_decoded = _mm512_set1_epi64(step.actions.cols),
                n_actions = _mm512_set1_epi64(step.tables.n_actions);
  Longs counters = counters_of(1) + (step.transition_key + first * kCounterStep);
  for (Index at = 0; at < std::ssize(states); at += 8, counters += 8 * kCounterStep) {
    const __mmask8 within = first_longs(std::ssize(states) - at);
    const __m512i policy = _mm512_maskz_loadu_epi64(within, policies + at),
                  state = _mm512_maskz_loadu_epi64(within, states.data() + at);
    const __m512i action = actions[_mm512_mul_epu32(policy, n_decoded) +
                                   _mm512_maskz_loadu_epi64(within, decoded + at)];
    const __m512i pair = _mm512_mul_epu32(state, n_actions) + action;
    const __mmask8 reached =
        _mm512_cmpge_epi64_mask(__m512i(scramble(counters) >> 40), thresholds[pair]);
    _mm512_mask_storeu_epi64(states.data() + at, within,
                             _mm512_mask_blend_epi64(reached, below[pair], above[pair]));
  }
}

}  // namespace
}  // namespace pcid::avx512

PCID_END_AVX512

void pcid::avx512::move(const RollInStep& step, const Index* policies, const Index* decoded,
                        Index first, std::span<Index> states) {
  move_all(step, policies, decoded, first, states);
}
#endif
