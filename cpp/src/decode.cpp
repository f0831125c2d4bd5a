#include "pcid/decode.hpp"

#include <algorithm>
#include <atomic>
#include <limits>
#include <vector>

#include "pcid/affine.hpp"
#include "pcid/screen.hpp"
#include "pcid/simd.hpp"

namespace pcid {
namespace {

constexpr Index kTileRows = kRangeAlignment;
constexpr Index kTileVectors = kTileRows / kLanes;

// Turns `kTileRows` rows, a multiple of four wide, into columns that are `kTileRows` long.
void transpose_tile(const float* rows, Index width, float* columns) {
  for (Index row = 0; row < kTileRows; row += 4) {
    for (Index col = 0; col < width; col += 4) {
      const float* from = rows + row * width + col;
      const Quad a = load<Quad>(from), b = load<Quad>(from + width);
      const Quad c = load<Quad>(from + 2 * width), d = load<Quad>(from + 3 * width);
      const Quad ab_low = __builtin_shufflevector(a, b, 0, 4, 1, 5);
      const Quad ab_high = __builtin_shufflevector(a, b, 2, 6, 3, 7);
      const Quad cd_low = __builtin_shufflevector(c, d, 0, 4, 1, 5);
      const Quad cd_high = __builtin_shufflevector(c, d, 2, 6, 3, 7);
      float* to = columns + col * kTileRows + row;
      store(to, __builtin_shufflevector(ab_low, cd_low, 0, 1, 4, 5));
      store(to + kTileRows, __builtin_shufflevector(ab_low, cd_low, 2, 3, 6, 7));
      store(to + 2 * kTileRows, __builtin_shufflevector(ab_high, cd_high, 0, 1, 4, 5));
      store(to + 3 * kTileRows, __builtin_shufflevector(ab_high, cd_high, 2, 3, 6, 7));
    }
  }
}

// The search runs across points rather than coordinates, which needs no horizontal sums.
bool nearest_in_tile(const float* columns, ConstRows centres, std::span<Index> nearest) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  Floats best[kTileVectors];
  Ints winner[kTileVectors] = {};
  std::ranges::fill(best, Floats{} + kInfinity);
  for (std::int32_t centre = 0; centre < centres.rows; ++centre) {
    Floats distance[kTileVectors] = {};
    for (Index col = 0; col < centres.cols; ++col) {
      const float coordinate = centres[centre][col];
      for (Index part = 0; part < kTileVectors; ++part) {
        const Floats gap = load<Floats>(columns + col * kTileRows + part * kLanes) - coordinate;
        distance[part] += Floats(Words(gap) & 0x7fffffffu);
      }
    }
    for (Index part = 0; part < kTileVectors; ++part) {
      const Ints closer = distance[part] < best[part];
      best[part] = closer ? distance[part] : best[part];
      winner[part] = closer ? Ints{} + centre : winner[part];
    }
  }
  float distances[kTileRows];
  std::int32_t winners[kTileRows];
  std::memcpy(distances, best, sizeof best);
  std::memcpy(winners, winner, sizeof winner);
  int lost = 0;
  for (std::size_t row = 0; row < nearest.size(); ++row) {
    nearest[row] = winners[row];
    lost |= distances[row] == kInfinity;
  }
  return !lost;
}

// `fill(first, last, tile)` writes those points as rows padded to a multiple of four.
template <class Fill>
bool nearest_by_tiles(const Context& context, Index row_cost, ConstRows centres,
                      std::span<Index> nearest, const Fill& fill) {
  const Index width = 4 * ceil_div(centres.cols, 4);
  std::atomic<bool> finite = true;
  for_each_range(context, std::ssize(nearest), row_cost, [&](Index begin, Index end) {
    std::vector<float> scratch(2 * kTileRows * width);
    float* const columns = scratch.data() + kTileRows * width;
    for (Index first = begin; first < end; first += kTileRows) {
      const Index last = std::min(first + kTileRows, end);
      fill(first, last, Rows<float>{scratch.data(), kTileRows, width});
      transpose_tile(scratch.data(), width, columns);
      if (!nearest_in_tile(columns, centres, nearest.subspan(first, last - first))) finite = false;
    }
  });
  return finite;
}

bool decode_in_floats(const Context& context, const Features& features, ConstRows weights,
                      std::span<const float> bias, ConstRows centres, std::span<Index> nearest) {
  const AffineMap map(features, weights, bias);
  const auto project = [&](Index first, Index last, Rows<float> tile) {
    map.apply(first, last, tile.data);
  };
  return nearest_by_tiles(context, features.cols, centres, nearest, project);
}

}  // namespace

void embed(const Context& context, const Features& features, ConstRows weights,
           std::span<const float> bias, Rows<float> out) {
  const AffineMap map(features, weights, bias);
  for_each_range(context, features.rows, features.cols, [&](Index begin, Index end) {
    std::vector<float> tile(kTileRows * map.padded_outputs());
    for (Index first = begin; first < end; first += kTileRows) {
      const Index last = std::min(first + kTileRows, end);
      map.apply(first, last, tile.data());
      for (Index row = first; row < last; ++row) {
        std::copy_n(tile.data() + (row - first) * map.padded_outputs(), out.cols, out[row]);
      }
    }
  });
}

bool nearest_centre(const Context& context, ConstRows points, ConstRows centres,
                    std::span<Index> nearest) {
  const auto copy = [&](Index first, Index last, Rows<float> tile) {
    for (Index row = first; row < last; ++row)
      std::copy_n(points[row], points.cols, tile[row - first]);
  };
  return nearest_by_tiles(context, centres.rows * centres.cols, centres, nearest, copy);
}

bool decode_linear(const Context& context, const Features& features, ConstRows weights,
                   std::span<const float> bias, ConstRows centres, std::span<Index> nearest) {
  const auto* bytes = std::get_if<ByteRows>(&features.values);
  if (!bytes || !screen_bits(context, *bytes, weights, bias, centres, nearest)) {
    return decode_in_floats(context, features, weights, bias, centres, nearest);
  }
  const Index left = std::ranges::count(nearest, kUndecided);
  if (left == 0) return true;
  if (2 * left > bytes->rows)
    return decode_in_floats(context, features, weights, bias, centres, nearest);
  std::vector<std::uint8_t> undecided;
  undecided.reserve(left * bytes->cols);
  for (Index row = 0; row < bytes->rows; ++row) {
    if (nearest[row] == kUndecided)
      undecided.insert(undecided.end(), (*bytes)[row], (*bytes)[row + 1]);
  }
  std::vector<Index> answers(left);
  const bool finite = decode_in_floats(context, ByteRows{undecided.data(), left, bytes->cols},
                                       weights, bias, centres, answers);
  auto answer = answers.begin();
  for (Index& state : nearest) state = state == kUndecided ? *answer++ : state;
  return finite;
}

void look_up_actions(Rows<const TableAction> table, Indices policies, Indices states,
                     std::span<Index> actions) {
  for (std::size_t episode = 0; episode < actions.size(); ++episode) {
    actions[episode] = table[policies[episode]][states[episode]];
  }
}

}  // namespace pcid
