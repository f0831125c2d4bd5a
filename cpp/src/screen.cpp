// A table holds 16-bit sums of the weights for each value of each six inputs, so that one addition
// embeds six inputs in sixteen outputs. The embedding is then cut down to bytes, whose L1 distances
// take one instruction. Clamping it to the centres' range changes every distance by the same
// amount.
#include "pcid/screen.hpp"

#ifdef __AVX2__
#include <immintrin.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <memory>
#include <vector>

#include "pcid/avx512.hpp"
#include "pcid/simd.hpp"

namespace pcid {
namespace {

using Shorts = std::int16_t __attribute__((vector_size(32)));
using Longs = std::int64_t __attribute__((vector_size(32)));

constexpr Index kPanel = 16;  // Outputs in a vector.
constexpr int kGroupBits = 6, kGroupsPerWord = ceil_div(64, kGroupBits);
constexpr Index kEntries = 1 << kGroupBits;
constexpr Index kRowsAtOnce = 8;

constexpr Index kFewestRows = 128, kFewestInputs = 8;
constexpr Index kMostWeights = 1 << 15;  // Beyond this the table would leave the cache.

// Up to `kPanel` outputs, in fixed point.
struct Panel {
  Shorts bias = {};
  std::unique_ptr<Shorts[]> table;
  std::unique_ptr<Shorts[]> centres;  // As bytes, in the order that packing two rows gives.
};

// No group spans two words.
Index groups_for(Index width) {
  return width / 64 * kGroupsPerWord + ceil_div(width % 64, kGroupBits);
}

Shorts to_bytes(Shorts first, Shorts second) {
  return Shorts(_mm256_packus_epi16(__m256i(first), __m256i(second)));
}

Floats load_first(const float* values, Index count) {
  return _mm256_maskload_ps(values,
                            __m256i(Ints{0, 1, 2, 3, 4, 5, 6, 7} < static_cast<int>(count)));
}

// How far the inputs can move each output.
std::vector<float> reaches(ConstRows weights) {
  std::vector<float> reach(weights.cols);
  for (Index col = 0; col < weights.cols; col += kLanes) {
    const Index lanes = std::min<Index>(kLanes, weights.cols - col);
    Floats sums = {};
    for (Index input = 0; input < weights.rows; ++input)
      sums += magnitudes(load_first(weights[input] + col, lanes));
    for (Index lane = 0; lane < lanes; ++lane) reach[col + lane] = sums[lane];
  }
  return reach;
}

// The finest scale at which the centres fit in bytes and no sum overflows.
Scaling choose_scaling(ConstRows weights, std::span<const float> bias, ConstRows centres) {
  std::vector<float> reach = reaches(weights), low(centres[0], centres[1]);
  float spread = 0, largest = 0;
  for (Index col = 0; col < weights.cols; ++col) {
    float high = low[col], total = reach[col] + std::abs(bias[col]), furthest = 0;
    for (Index centre = 0; centre < centres.rows; ++centre) {
      if (!std::isfinite(centres[centre][col])) return {};
      low[col] = std::min(low[col], centres[centre][col]);
      high = std::max(high, centres[centre][col]);
      furthest = std::max(furthest, std::abs(centres[centre][col]));
    }
    if (!(total + furthest < 1e20f)) return {};
    spread = std::max(spread, high - low[col]);
    largest = std::max(largest, total + furthest);
  }
  if (centres.rows == 1) spread = largest;
  if (spread < 1e-20f) return {};
  return {low, std::min(254 * kByteUnit / spread, 30'000 / largest)};
}

class TableScreen final : public Screen {
 public:
  TableScreen(ConstRows weights, std::span<const float> bias, ConstRows centres,
              const Scaling& scaling)
      : groups_(groups_for(weights.rows)),
        n_centres_(static_cast<int>(centres.rows)),
        panels_(ceil_div(weights.cols, kPanel)) {
    float error = 0;
    for (Index first = 0; first < weights.cols; first += kPanel) {
      Panel& panel = panels_[first / kPanel];
      const Index lanes = std::min(kPanel, weights.cols - first);
      const auto position = [&](const float* point) {
        Shorts values = {};
        for (Index lane = 0; lane < lanes; ++lane) {
          const float offset = point[first + lane] - scaling.origins[first + lane];
          values[lane] =
              static_cast<std::int16_t>(std::lrint(offset * scaling.scale) + kByteUnit / 2);
        }
        return values;
      };
      panel.bias = position(bias.data());
      panel.centres.reset(new Shorts[centres.rows]);
      for (Index centre = 0; centre < centres.rows; ++centre) {
        const Shorts values = position(centres[centre]) >> kFractionBits;
        panel.centres[centre] = to_bytes(values, values);
      }
      error += tabulate(weights, first, scaling.scale, panel);
    }
    safe_lead_ = safe_lead(weights.cols, error);
  }

  bool decide(BitRows bits, std::span<Index> nearest) const override {
    if (bits.rows < kRowsAtOnce) {
      std::ranges::fill(nearest, kUndecided);
      return false;
    }
    const std::unique_ptr<Shorts[]> points(new Shorts[panels_.size() * kRowsAtOnce / 2]);
    Ints signs = {};
    for (Index first = 0; first < bits.rows; first += kRowsAtOnce) {
      const Index top = std::min(first, bits.rows - kRowsAtOnce);
      for (std::size_t panel = 0; panel < panels_.size(); ++panel) {
        for (Index half = 0; half < 2; ++half)
          embed_four(panels_[panel], bits[top + 4 * half], bits.cols,
                     &points[4 * panel + 2 * half]);
      }
      const Ints winners = sure_winners(points.get());
      for (Index row = 0; row < kRowsAtOnce; ++row) nearest[top + row] = winners[row];
      signs |= winners;
    }
    return _mm256_movemask_ps(__m256(signs)) == 0;
  }

 private:
  // Returns the sum of the weights' rounding errors.
  static float tabulate(ConstRows weights, Index first_output, float scale, Panel& panel) {
    const Index groups = groups_for(weights.rows);
    const Index lanes = std::min(kPanel, weights.cols - first_output);
    Floats errors = {};
    const auto rounded = [&](const float* row, Index from) {
      const Floats exact = load_first(row + std::min(from, lanes), lanes - from) * scale;
      const __m256i whole = _mm256_cvtps_epi32(exact);
      errors += magnitudes(exact - _mm256_cvtepi32_ps(whole));
      return whole;
    };
    panel.table.reset(new Shorts[groups * kEntries]);
    for (Index group = 0; group < groups; ++group) {
      const Index word = group / kGroupsPerWord, end = std::min(weights.rows, 64 * (word + 1));
      const Index first_input = 64 * word + group % kGroupsPerWord * kGroupBits;
      Shorts* const sums = &panel.table[group * kEntries];
      sums[0] = Shorts{};
#pragma GCC unroll 6
      for (Index bit = 0; bit < kGroupBits; ++bit) {
        Shorts weight = {};
        if (first_input + bit < end) {
          const float* row = weights[first_input + bit] + first_output;
          const __m256i packed = _mm256_packs_epi32(rounded(row, 0), rounded(row, kLanes));
          weight = Shorts(_mm256_permute4x64_epi64(packed, 0xd8));
        }
        for (Index lower = 0; lower < (1 << bit); ++lower) {
          sums[(1 << bit) + lower] = sums[lower] + weight;
        }
      }
    }
    float total = 0;
    for (int lane = 0; lane < kLanes; ++lane) total += errors[lane];
    return total;
  }

  // Writes rows 0 and 2 as bytes, then rows 1 and 3.
  void embed_four(const Panel& panel, const std::uint64_t* rows, Index words, Shorts* out) const {
    constexpr int kEntryShift = 5;  // Offsets in bytes save a shift for each look-up.
    Shorts sums[4] = {panel.bias, panel.bias, panel.bias, panel.bias};
    const char* table = reinterpret_cast<const char*>(panel.table.get());
    for (Index word = 0, left = groups_; word < words; ++word, left -= kGroupsPerWord) {
      std::uint64_t bits[4];
#pragma GCC unroll 4
      for (int row = 0; row < 4; ++row) bits[row] = rows[row * words + word];
#pragma GCC unroll 11
      for (int group = 0; group < kGroupsPerWord; ++group) {
        if (group >= left) break;
        const int shift = group * kGroupBits - kEntryShift;
#pragma GCC unroll 4
        for (int row = 0; row < 4; ++row) {
          const std::uint64_t moved = shift < 0 ? bits[row] << -shift : bits[row] >> shift;
          sums[row] += *reinterpret_cast<const Shorts*>(table + group * kEntries * sizeof(Shorts) +
                                                        (moved & ((kEntries - 1) << kEntryShift)));
        }
      }
      table += std::min<Index>(left, kGroupsPerWord) * kEntries * sizeof(Shorts);
    }
    out[0] = to_bytes(sums[0] >> kFractionBits, sums[2] >> kFractionBits);
    out[1] = to_bytes(sums[1] >> kFractionBits, sums[3] >> kFractionBits);
  }

  Ints distances(const Shorts* points, int centre) const {
    Longs sums[4] = {};
    for (const Panel& panel : panels_) {
#pragma GCC unroll 4
      for (int pair = 0; pair < 4; ++pair) {
        sums[pair] += Longs(_mm256_sad_epu8(__m256i(*points++), __m256i(panel.centres[centre])));
      }
    }
    // Each half of these holds four rows' distances over half of the outputs.
    const Ints upper = Ints(sums[0] | sums[1] << 32), lower = Ints(sums[2] | sums[3] << 32);
    return __builtin_shufflevector(upper, lower, 0, 1, 2, 3, 8, 9, 10, 11) +
           __builtin_shufflevector(upper, lower, 4, 5, 6, 7, 12, 13, 14, 15);
  }

  Ints sure_winners(const Shorts* points) const {
    Ints best = Ints{} + (1 << 30), second = best, winner = {};
    for (int centre = 0; centre < n_centres_; ++centre) {
      const Ints distance = distances(points, centre), closer = distance < best;
      const Ints loser = closer ? best : distance;
      second = loser < second ? loser : second;
      best = closer ? distance : best;
      winner = closer ? Ints{} + centre : winner;
    }
    return second - best > safe_lead_ ? winner : Ints{} + int{kUndecided};
  }

  Index groups_;
  int n_centres_;
  int safe_lead_ = 0;
  std::vector<Panel> panels_;
};

std::unique_ptr<Screen> in_l1(ConstRows weights, std::span<const float> bias, ConstRows centres) {
  if (weights.rows * kPanel * ceil_div(weights.cols, kPanel) > kMostWeights) return nullptr;
  const Scaling scaling = choose_scaling(weights, bias, centres);
  if (scaling.scale == 0) return nullptr;
  if (avx512::in_use() && centres.rows <= std::numeric_limits<std::int16_t>::max())
    return avx512::screen(weights, bias, centres, scaling);
  return std::make_unique<TableScreen>(weights, bias, centres, scaling);
}

// The nearest centre in L2 has the highest of some linear scores. And the highest score is that of
// the corner nearest in L1, among corners that are each high in one score and low in the rest.
std::unique_ptr<Screen> in_l2(ConstRows weights, std::span<const float> bias, ConstRows centres) {
  // Of the corners' height, that a squared distance may reach before its rounding could matter.
  constexpr float kLargestSquare = 1000;
  const Index k = centres.rows, outputs = centres.cols;
  if (k > kPanel) return nullptr;
  std::vector<float> folded(weights.rows * k + kLanes), offsets(k), middle(outputs);
  for (Index at = 0; at < k * outputs; ++at) middle[at % outputs] += centres.data[at] / k;
  float height = 0, largest = 0;
  const std::vector<float> reach = reaches(weights);
  for (Index col = 0; col < outputs; ++col) {
    const float furthest = reach[col] + std::abs(bias[col]) + std::abs(middle[col]);
    largest += furthest * furthest;
  }
  std::vector<float> arms(outputs * kPanel);
  for (Index centre = 0; centre < k; ++centre) {
    float square = 0;
    for (Index col = 0; col < outputs; ++col) {
      const float arm = arms[col * kPanel + centre] = centres[centre][col] - middle[col];
      square += arm * arm;
      offsets[centre] += arm * (bias[col] - middle[col] - arm / 2);
    }
    height = std::max(height, square);
  }
  for (Index input = 0; input < weights.rows; ++input) {
    for (Index first = 0; first < k; first += kLanes) {
      Floats sums = {};
      for (Index col = 0; col < outputs; ++col)
        sums += weights[input][col] * load<Floats>(&arms[col * kPanel + first]);
      store(&folded[input * k + first], sums);
    }
  }
  if (!(largest < kLargestSquare * height)) return nullptr;
  std::vector<float> corners(k * k, -height);
  for (Index centre = 0; centre < k; ++centre) corners[centre * (k + 1)] = height;
  return in_l1({folded.data(), weights.rows, k}, offsets, {corners.data(), k, k});
}

}  // namespace

std::unique_ptr<Screen> Screen::of(ConstRows weights, std::span<const float> bias, Centres centres,
                                   Index rows) {
  if (rows < kFewestRows || weights.rows < kFewestInputs) return nullptr;
  return (centres.euclidean ? in_l2 : in_l1)(weights, bias, centres.points);
}

}  // namespace pcid

#else

std::unique_ptr<pcid::Screen> pcid::Screen::of(ConstRows, std::span<const float>, Centres, Index) {
  return nullptr;
}

#endif
