// A table holds 16-bit sums of the weights for each value of each six inputs, so that one addition
// embeds six inputs in sixteen outputs. The embedding is then cut down to bytes, whose L1 distances
// take one instruction. Clamping it to the centres' range changes every distance by the same
// amount.
#include "pcid/screen.hpp"

#ifdef __AVX2__
#include <immintrin.h>

#include <algorithm>
#include <cmath>
#include <memory>
#include <vector>

#include "pcid/simd.hpp"

namespace pcid {
namespace {

using Shorts = std::int16_t __attribute__((vector_size(32)));
using Longs = std::int64_t __attribute__((vector_size(32)));

constexpr Index kPanel = 16;  // Outputs in a vector.
constexpr Index kWord = 32;   // Inputs in a vector.
constexpr int kGroupBits = 6, kGroupsPerWord = kWord / kGroupBits;
constexpr Index kEntries = 1 << kGroupBits, kWordStep = kGroupBits * kGroupsPerWord;
constexpr int kFractionBits = 4, kByteUnit = 1 << kFractionBits;
constexpr Index kRowsAtOnce = 8;

constexpr Index kFewestRows = 128;
constexpr Index kMostWeights = 1 << 15;  // Beyond this the table would leave the cache.

// Up to `kPanel` outputs, in fixed point.
struct Panel {
  Shorts bias = {};
  std::unique_ptr<Shorts[]> table;
  std::unique_ptr<Shorts[]> centres;  // As bytes, in the order that packing two rows gives.
};

// The last word of a row ends with the row, so that no load passes it.
Index word_start(Index first_input, Index width) { return std::min(first_input, width - kWord); }

Shorts to_bytes(Shorts first, Shorts second) {
  return Shorts(_mm256_packus_epi16(__m256i(first), __m256i(second)));
}

struct Scaling {
  std::vector<float> origins;
  float scale = 0;  // Zero if the numbers are too extreme for the bound on rounding.
};

// The finest scale at which the centres fit in bytes and no sum overflows.
Scaling choose_scaling(ConstRows weights, std::span<const float> bias, ConstRows centres) {
  std::vector<float> reach(weights.cols), low(centres[0], centres[1]);
  for (Index input = 0; input < weights.rows; ++input) {
    for (Index col = 0; col < weights.cols; ++col) reach[col] += std::abs(weights[input][col]);
  }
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
  if (spread < 1e-20f) return {};
  return {low, std::min(254 * kByteUnit / spread, 30'000 / largest)};
}

class Screen {
 public:
  Screen(ConstRows weights, std::span<const float> bias, ConstRows centres, const Scaling& scaling)
      : n_centres_(static_cast<int>(centres.rows)), panels_(ceil_div(weights.cols, kPanel)) {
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
    // For each output, two units cover rounding the point, the centre and the exact path's floats.
    safe_lead_ = 2 * static_cast<int>(2 * weights.cols + std::ceil(error / kByteUnit));
  }

  void decide(ByteRows features, Index begin, Index end, Index* nearest) const {
    const std::unique_ptr<Shorts[]> points(new Shorts[panels_.size() * kRowsAtOnce / 2]);
    for (Index first = begin; first < end; first += kRowsAtOnce) {
      const Index top = std::min(first, features.rows - kRowsAtOnce);
      Words seen = {};
      for (std::size_t panel = 0; panel < panels_.size(); ++panel) {
        for (Index half = 0; half < 2; ++half) {
          seen |= embed_four(panels_[panel], features[top + 4 * half], features.cols,
                             &points[4 * panel + 2 * half]);
        }
      }
      const bool all_bits = _mm256_testz_si256(__m256i(seen), _mm256_set1_epi8(~1));
      const Ints winners = all_bits ? sure_winners(points.get()) : Ints{} + int{kUndecided};
      if (top == first) {
        for (Index row = 0; row < kRowsAtOnce; ++row) nearest[first + row] = winners[row];
      } else {
        for (Index row = first; row < end; ++row) nearest[row] = winners[row - top];
      }
    }
  }

 private:
  // Returns the sum of the weights' rounding errors.
  static float tabulate(ConstRows weights, Index first_output, float scale, Panel& panel) {
    const Index groups = ceil_div(weights.rows, kGroupBits);
    const Index lanes = std::min(kPanel, weights.cols - first_output);
    const Ints lane_numbers{0, 1, 2, 3, 4, 5, 6, 7};
    Floats errors = {};
    const auto rounded = [&](const float* row, int from) {
      const Ints present = lane_numbers + from < static_cast<int>(lanes);
      const Floats exact = _mm256_maskload_ps(row + std::min<Index>(from, lanes), __m256i(present));
      const __m256i whole = _mm256_cvtps_epi32(exact * scale);
      errors += Floats(Words(exact * scale - _mm256_cvtepi32_ps(whole)) & 0x7fffffffu);
      return whole;
    };
    panel.table.reset(new Shorts[groups * kEntries]);
    for (Index group = 0; group < groups; ++group) {
      Shorts* const sums = &panel.table[group * kEntries];
      sums[0] = Shorts{};
      for (Index bit = 0, input = group * kGroupBits; bit < kGroupBits; ++bit, ++input) {
        const float* row = weights[std::min(input, weights.rows - 1)] + first_output;
        const __m256i packed = _mm256_packs_epi32(rounded(row, 0), rounded(row, kLanes));
        const Shorts weight =
            input < weights.rows ? Shorts(_mm256_permute4x64_epi64(packed, 0xd8)) : Shorts{};
        for (Index lower = 0; lower < (1 << bit); ++lower) {
          sums[(1 << bit) + lower] = sums[lower] + weight;
        }
      }
    }
    float total = 0;
    for (int lane = 0; lane < kLanes; ++lane) total += errors[lane];
    return total;
  }

  // Writes rows 0 and 2 as bytes, then rows 1 and 3. Returns the bitwise or of the inputs.
  static Words embed_four(const Panel& panel, const std::uint8_t* rows, Index width, Shorts* out) {
    constexpr int kEntryShift = 5;  // Offsets in bytes save a shift for each look-up.
    Shorts sums[4] = {panel.bias, panel.bias, panel.bias, panel.bias};
    Words seen = {};
    const char* table = reinterpret_cast<const char*>(panel.table.get());
    for (Index input = 0; input < width; input += kWordStep) {
      const Index start = word_start(input, width);
      std::uint64_t bits[4];
#pragma GCC unroll 4
      for (int row = 0; row < 4; ++row) {
        const Words bytes = load<Words>(rows + row * width + start);
        seen |= bytes;
        const auto mask = static_cast<std::uint32_t>(_mm256_movemask_epi8(__m256i(bytes << 7)));
        bits[row] = std::uint64_t{mask} << kEntryShift;
      }
      if (start < input) {
#pragma GCC unroll 4
        for (int row = 0; row < 4; ++row) bits[row] >>= input - start;
      }
#pragma GCC unroll 5
      for (int group = 0; group < kGroupsPerWord; ++group) {
        if (input + group * kGroupBits >= width) break;
#pragma GCC unroll 4
        for (int row = 0; row < 4; ++row) {
          sums[row] += *reinterpret_cast<const Shorts*>(
              table + (bits[row] & ((kEntries - 1) << kEntryShift)));
          bits[row] >>= kGroupBits;
        }
        table += kEntries * sizeof(Shorts);
      }
    }
    out[0] = to_bytes(sums[0] >> kFractionBits, sums[2] >> kFractionBits);
    out[1] = to_bytes(sums[1] >> kFractionBits, sums[3] >> kFractionBits);
    return seen;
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

  int n_centres_;
  int safe_lead_ = 0;
  std::vector<Panel> panels_;
};

}  // namespace

bool screen_bits(const Context& context, ByteRows features, ConstRows weights,
                 std::span<const float> bias, ConstRows centres, std::span<Index> nearest) {
  if (features.rows < kFewestRows || features.cols < kWord ||
      features.cols * kPanel * ceil_div(weights.cols, kPanel) > kMostWeights ||
      *std::max_element(features[0], features[1]) > 1) {
    return false;
  }
  const Scaling scaling = choose_scaling(weights, bias, centres);
  if (scaling.scale == 0) return false;
  const Screen screen(weights, bias, centres, scaling);
  for_each_range(context, features.rows, features.cols / 4, [&](Index begin, Index end) {
    screen.decide(features, begin, end, nearest.data());
  });
  return true;
}

}  // namespace pcid

#else

bool pcid::screen_bits(const Context&, ByteRows, ConstRows, std::span<const float>, ConstRows,
                       std::span<Index>) {
  return false;
}

#endif
