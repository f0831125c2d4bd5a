#include "pcid/decode.hpp"

#include <algorithm>
#include <atomic>
#include <limits>
#include <vector>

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
template <bool kEuclidean>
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
        distance[part] += kEuclidean ? gap * gap : magnitudes(gap);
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
bool nearest_by_tiles(Centres centres, std::span<Index> nearest, const Fill& fill) {
  const Index width = 4 * ceil_div(centres.points.cols, 4), count = std::ssize(nearest);
  const auto search = centres.euclidean ? nearest_in_tile<true> : nearest_in_tile<false>;
  // A roll-in comes here for every tile, so the memory is kept. What it holds never matters.
  thread_local std::vector<float> kept;
  kept.resize(std::max(std::ssize(kept), 2 * kTileRows * width));
  const std::span<float> scratch = kept;
  float* const columns = scratch.data() + kTileRows * width;
  bool finite = true;
  for (Index first = 0; first < count; first += kTileRows) {
    const Index last = std::min(first + kTileRows, count);
    fill(first, last, Rows<float>{scratch.data(), kTileRows, width});
    transpose_tile(scratch.data(), width, columns);
    finite &= search(columns, centres.points, nearest.subspan(first, last - first));
  }
  return finite;
}

// Whether `work(begin, end)` was true of every range.
template <class Work>
bool in_all_ranges(const Context& context, Index count, Index item_cost, const Work& work) {
  std::atomic<bool> all = true;
  for_each_range(context, count, item_cost, [&](Index begin, Index end) {
    if (!work(begin, end)) all = false;
  });
  return all;
}

}  // namespace

void embed(const Context& context, const Features& features, ConstRows weights,
           std::span<const float> bias, Rows<float> out) {
  const AffineMap map(weights, bias);
  for_each_range(context, features.rows, features.cols, [&](Index begin, Index end) {
    std::vector<float> tile(kTileRows * map.padded_outputs());
    for (Index first = begin; first < end; first += kTileRows) {
      const Index last = std::min(first + kTileRows, end);
      map.apply(features, first, last, tile.data());
      for (Index row = first; row < last; ++row) {
        std::copy_n(tile.data() + (row - first) * map.padded_outputs(), out.cols, out[row]);
      }
    }
  });
}

bool nearest_centre(const Context& context, ConstRows points, Centres centres,
                    std::span<Index> nearest) {
  const Index cost = centres.points.rows * points.cols;
  return in_all_ranges(context, points.rows, cost, [&](Index begin, Index end) {
    const auto copy = [&](Index first, Index last, Rows<float> tile) {
      for (Index row = first; row < last; ++row)
        std::copy_n(points[begin + row], points.cols, tile[row - first]);
    };
    return nearest_by_tiles(centres, nearest.subspan(begin, end - begin), copy);
  });
}

LinearDecoder::LinearDecoder(ConstRows weights, std::span<const float> bias, Centres centres,
                             Index bit_rows)
    : width_(weights.rows),
      map_(weights, bias),
      centres_(centres),
      screen_(Screen::of(weights, bias, centres, bit_rows)) {}

template <class T>
bool LinearDecoder::in_floats(Rows<const T> features, std::span<Index> nearest) const {
  return nearest_by_tiles(centres_, nearest, [&](Index first, Index last, Rows<float> tile) {
    map_.apply(features.slice(first, last), tile.data);
  });
}

bool LinearDecoder::decode(ConstRows features, std::span<Index> nearest) const {
  return in_floats(features, nearest);
}

bool LinearDecoder::decode(ByteRows features, std::span<Index> nearest) const {
  const Index words = words_for(width_);
  std::vector<std::uint64_t> bits(screen_ ? features.rows * words : 0);
  if (screen_ && pack_bits(features, {bits.data(), features.rows, words}))
    return decode(BitRows{bits.data(), features.rows, words}, nearest);
  return in_floats(features, nearest);
}

bool LinearDecoder::decode(BitRows features, std::span<Index> nearest) const {
  const auto exactly = [&](BitRows bits, std::span<Index> out) {
    std::vector<std::uint8_t> bytes(bits.rows * width_);
    spread_bits(bits, {bytes.data(), bits.rows, width_});
    return in_floats(ByteRows{bytes.data(), bits.rows, width_}, out);
  };
  if (!screen_) return exactly(features, nearest);
  if (screen_->decide(features, nearest)) return true;
  std::vector<std::uint64_t> undecided;
  for (Index row = 0; row < features.rows; ++row) {
    if (nearest[row] == kUndecided)
      undecided.insert(undecided.end(), features[row], features[row + 1]);
  }
  std::vector<Index> answers(undecided.size() / features.cols);
  const bool finite = exactly({undecided.data(), std::ssize(answers), features.cols}, answers);
  auto answer = answers.begin();
  for (Index& state : nearest) state = state == kUndecided ? *answer++ : state;
  return finite;
}

bool decode_linear(const Context& context, const Features& features, ConstRows weights,
                   std::span<const float> bias, Centres centres, std::span<Index> nearest) {
  const bool bytes = std::holds_alternative<ByteRows>(features.values);
  const LinearDecoder decoder(weights, bias, centres, bytes ? features.rows : 0);
  const Index cost = features.cols / (bytes ? 4 : 1);
  return in_all_ranges(context, features.rows, cost, [&](Index begin, Index end) {
    const auto own = nearest.subspan(begin, end - begin);
    return std::visit([&](auto rows) { return decoder.decode(rows.slice(begin, end), own); },
                      features.values);
  });
}

void look_up_actions(Rows<const TableAction> table, Indices policies, Indices states,
                     std::span<Index> actions) {
  for (std::size_t episode = 0; episode < actions.size(); ++episode) {
    actions[episode] = table[policies[episode]][states[episode]];
  }
}

}  // namespace pcid
