// A vector holds one 16-bit output of 32 rows. The sums of the weights for each value of five
// inputs fill a vector too, so one permutation looks those up for all the rows.
#include "pcid/avx512.hpp"

#ifdef __AVX2__
#include <immintrin.h>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <vector>

PCID_BEGIN_AVX512

namespace pcid::avx512 {
namespace {

using Shorts = std::int16_t __attribute__((vector_size(64), may_alias));
using Floats = float __attribute__((vector_size(64)));

constexpr Index kGroupBits = 5;
constexpr Index kVectorRows = 32, kVectors = 2, kBlockRows = kVectors * kVectorRows;
constexpr Index kPanel = 4;        // Outputs that are summed at once.
constexpr Index kChunkShorts = 8;  // A chunk is two words of a row.

// Aligned by hand. The type is less aligned in code without AVX-512, and an aligned `new` is slow.
class Vectors {
 public:
  explicit Vectors(Index count = 0) : bytes_(new std::byte[64 * (count + 1)]) {}

  Shorts* data() const {
    return reinterpret_cast<Shorts*>(bytes_.get() +
                                     -reinterpret_cast<std::uintptr_t>(bytes_.get()) % 64);
  }

 private:
  std::unique_ptr<std::byte[]> bytes_;
};

// A 16-bit number twice over, which a load alone can spread through a vector.
using Twice = std::int32_t;

inline Shorts spread(Twice value) { return Shorts(_mm512_set1_epi32(value)); }

// Rounds `values × scale`. Returns the sum of the errors.
float round_all(std::span<const float> values, float scale, Twice* out) {
  Floats errors = {};
  for (Index at = 0; at < std::ssize(values); at += 16) {
    const auto within = static_cast<__mmask16>((1u << std::min<Index>(16, values.size() - at)) - 1);
    const Floats exact = _mm512_maskz_loadu_ps(within, values.data() + at) * scale;
    const __m512i whole = _mm512_cvtps_epi32(exact);
    errors += _mm512_abs_ps(exact - _mm512_cvtepi32_ps(whole));
    _mm512_mask_storeu_epi32(out + at, within,
                             _mm512_shldi_epi32(whole, _mm512_slli_epi32(whole, 16), 16));
  }
  return _mm512_reduce_add_ps(errors);
}

// From a chunk of each of 32 rows, to a vector for each 16 bits of it. Lane 8i + j has row 4j + i.
inline void transpose(const void* chunks, Shorts* out, Index stride) {
  __m512i pairs[8], fours[8];
  const auto* const rows = static_cast<const char*>(chunks);
  for (int k = 0; k < 8; k += 2) {
    const __m512i first = _mm512_loadu_si512(rows + 64 * k);
    const __m512i second = _mm512_loadu_si512(rows + 64 * (k + 1));
    pairs[k] = _mm512_unpacklo_epi16(first, second);
    pairs[k + 1] = _mm512_unpackhi_epi16(first, second);
  }
  for (int k = 0; k < 4; ++k) {
    const int from = k / 2 * 4 + k % 2;
    fours[2 * k] = _mm512_unpacklo_epi32(pairs[from], pairs[from + 2]);
    fours[2 * k + 1] = _mm512_unpackhi_epi32(pairs[from], pairs[from + 2]);
  }
  for (int k = 0; k < 4; ++k) {
    out[2 * k * stride] = Shorts(_mm512_unpacklo_epi64(fours[k], fours[k + 4]));
    out[(2 * k + 1) * stride] = Shorts(_mm512_unpackhi_epi64(fours[k], fours[k + 4]));
  }
}

inline void write_in_row_order(Shorts lanes, Index* out) {
  const __m512i top_of_each = _mm512_slli_epi64(_mm512_setr_epi64(0, 8, 16, 24, 1, 9, 17, 25), 48);
  for (Index k = 0; k < 4; ++k) {
    const __m512i sources = _mm512_add_epi64(top_of_each, _mm512_set1_epi64(2 * k << 48));
    _mm512_storeu_si512(out + 8 * k,
                        _mm512_srai_epi64(_mm512_permutexvar_epi16(sources, __m512i(lanes)), 48));
  }
}

struct Tables {
  Index groups, outputs, n_centres;
  Vectors sums;               // For each panel, group and output of the panel.
  std::vector<Twice> points;  // The centres, then the bias.
  std::uint16_t safe_lead;
};

void tabulate(ConstRows weights, std::span<const float> bias, ConstRows centres,
              const Scaling& scaling, Tables& tables) {
  const Index outputs = weights.cols, groups = tables.groups, panels = ceil_div(outputs, kPanel);
  // The outputs that pad the last panel sum whatever follows, and are never read.
  std::vector<Twice> rounded(groups * kGroupBits * outputs + kPanel);
  const float error = round_all({weights[0], weights[weights.rows]}, scaling.scale, rounded.data());
  tables.sums = Vectors(panels * groups * kPanel);
  Shorts* sums = tables.sums.data();
  for (Index first = 0; first < outputs; first += kPanel) {
    for (Index group = 0; group < groups; ++group) {
      for (Index output = first; output < first + kPanel; ++output) {
        constexpr __mmask32 kHasBit[] = {0xaaaaaaaa, 0xcccccccc, 0xf0f0f0f0, 0xff00ff00,
                                         0xffff0000};
        __m512i sum = _mm512_setzero_si512();
        for (Index bit = 0; bit < kGroupBits; ++bit) {
          const Shorts weight = spread(rounded[(group * kGroupBits + bit) * outputs + output]);
          sum = _mm512_mask_add_epi16(sum, kHasBit[bit], sum, __m512i(weight));
        }
        *sums++ = Shorts(sum);
      }
    }
  }
  tables.points.resize((centres.rows + 1) * outputs + kPanel);
  round_all({centres[0], centres[centres.rows]}, scaling.scale, tables.points.data());
  round_all(bias, scaling.scale, &tables.points[centres.rows * outputs]);
  tables.safe_lead =
      static_cast<std::uint16_t>(std::min(kByteUnit * safe_lead(outputs, error), 0xffff));
}

// Each group's inputs, in the low bits of each lane. A permutation ignores the others.
inline void find_groups(const Shorts* columns, Index groups, Shorts* out) {
  __m512i shift = _mm512_setzero_si512();
  for (Index group = 0; group < groups; ++group) {
    const Shorts* const own = columns + group * kGroupBits / 16 * kVectors;
    for (Index k = 0; k < kVectors; ++k)
      *out++ = Shorts(_mm512_shrdv_epi16(__m512i(own[k]), __m512i(own[kVectors + k]), shift));
    shift = _mm512_add_epi16(shift, _mm512_set1_epi16(kGroupBits));
  }
}

inline void embed(const Tables& tables, const Shorts* values, Shorts* out) {
  const Shorts* table = tables.sums.data();
  const Twice* const bias = &tables.points[tables.n_centres * tables.outputs];
  for (Index first = 0; first < tables.outputs; first += kPanel) {
    Shorts sums[kPanel * kVectors];
    for (Index k = 0; k < kPanel * kVectors; ++k) sums[k] = spread(bias[first + k / kVectors]);
    for (Index group = 0; group < tables.groups; ++group, table += kPanel) {
#pragma GCC unroll 8
      for (Index k = 0; k < kPanel * kVectors; ++k) {
        sums[k] += Shorts(_mm512_permutexvar_epi16(__m512i(values[group * kVectors + k % kVectors]),
                                                   __m512i(table[k / kVectors])));
      }
    }
#pragma GCC unroll 8
    for (Index k = 0; k < kPanel * kVectors; ++k) *out++ = sums[k];
  }
}

// A distance that saturates is too small, which can only make a lead too small to be safe.
inline __mmask32 sure_winners(const Tables& tables, const Shorts* points, Index* out) {
  __m512i best[kVectors], second[kVectors], winner[kVectors] = {};
  for (Index k = 0; k < kVectors; ++k) best[k] = second[k] = _mm512_set1_epi16(-1);
  const Twice* coordinates = tables.points.data();
  for (std::int16_t centre = 0; centre < tables.n_centres; ++centre) {
    __m512i distance[kVectors] = {};
#pragma GCC unroll 4
    for (Index output = 0; output < tables.outputs; ++output) {
      const Shorts coordinate = spread(*coordinates++);
      for (Index k = 0; k < kVectors; ++k) {
        const Shorts gap = points[output * kVectors + k] - coordinate;
        distance[k] = _mm512_adds_epu16(distance[k], _mm512_abs_epi16(__m512i(gap)));
      }
    }
    for (Index k = 0; k < kVectors; ++k) {
      const __mmask32 closer = _mm512_cmplt_epu16_mask(distance[k], best[k]);
      winner[k] = _mm512_mask_set1_epi16(winner[k], closer, centre);
      second[k] = _mm512_min_epu16(second[k], _mm512_max_epu16(distance[k], best[k]));
      best[k] = _mm512_min_epu16(distance[k], best[k]);
    }
  }
  const __m512i safe = _mm512_set1_epi16(static_cast<short>(tables.safe_lead));
  __mmask32 any_unsure = 0;
  for (Index k = 0; k < kVectors; ++k) {
    const __mmask32 unsure = _mm512_cmple_epu16_mask(_mm512_sub_epi16(second[k], best[k]), safe);
    write_in_row_order(Shorts(_mm512_mask_set1_epi16(winner[k], unsure, kUndecided)),
                       out + k * kVectorRows);
    any_unsure |= unsure;
  }
  return any_unsure;
}

bool decide_all(const Tables& tables, const BitRows bits, std::span<Index> nearest) {
  const Index chunks = ceil_div(bits.cols, 2), n_columns = chunks * kChunkShorts + 1;
  const Vectors scratch(kVectors * (n_columns + tables.groups + tables.outputs + kPanel));
  Shorts *const columns = scratch.data(), *const values = columns + kVectors * n_columns;
  Shorts* const points = values + kVectors * tables.groups;
  for (Index k = 1; k <= kVectors; ++k) values[-k] = Shorts{};
  __mmask32 unsure = 0;
  for (Index top = 0; top < bits.rows; top += kBlockRows) {
    const Index rows = std::min(kBlockRows, bits.rows - top);
    for (Index chunk = 0; chunk < chunks; ++chunk) {
      std::uint64_t copied[2 * kBlockRows];
      const std::uint64_t* from = bits[top];
      if (bits.cols != 2 || rows < kBlockRows) {
        const Index second = std::min(2 * chunk + 1, bits.cols - 1);
        for (Index row = 0; row < kBlockRows; ++row) {
          const std::uint64_t* const own = bits[top + std::min(row, rows - 1)];
          copied[2 * row] = own[2 * chunk];
          copied[2 * row + 1] = own[second];
        }
        from = copied;
      }
      for (Index k = 0; k < kVectors; ++k)
        transpose(from + 2 * k * kVectorRows, columns + chunk * kChunkShorts * kVectors + k,
                  kVectors);
    }
    find_groups(columns, tables.groups, values);
    embed(tables, values, points);
    Index spare[kBlockRows], *const to = rows < kBlockRows ? spare : &nearest[top];
    unsure |= sure_winners(tables, points, to);
    if (to == spare) std::copy_n(spare, rows, &nearest[top]);
  }
  return !unsure;
}

}  // namespace
}  // namespace pcid::avx512

PCID_END_AVX512

std::unique_ptr<pcid::Screen> pcid::avx512::screen(ConstRows weights, std::span<const float> bias,
                                                   ConstRows centres, const Scaling& scaling) {
  struct PermutingScreen final : Screen {
    bool decide(BitRows bits, std::span<Index> nearest) const override {
      return decide_all(tables, bits, nearest);
    }
    Tables tables;
  };
  auto result = std::make_unique<PermutingScreen>();
  result->tables = {
      ceil_div(weights.rows, kGroupBits), weights.cols, centres.rows, Vectors(), {}, 0};
  tabulate(weights, bias, centres, scaling, result->tables);
  return result;
}
#endif
