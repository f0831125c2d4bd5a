// The affine map of zeros and ones. A table holds the summed weights for each value of each four
// inputs, a nibble, so that one addition stands for four multiply-adds.
#include <algorithm>
#include <bit>
#include <memory>

#include "pcid/affine.hpp"

namespace pcid {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr Index kVectorBytes = sizeof(Words);
constexpr Index kGroupRows = 4;

// Nibbles after the last whole vector are counted from the row's end, so that no load passes it.
Index nibble_start(Index nibble, Index width) {
  const bool in_whole_vector = 4 * nibble < width - width % kVectorBytes;
  return in_whole_vector ? 4 * nibble : width - 4 * (ceil_div(width, 4) - nibble);
}

// Writes each nibble's value times `scale`. Returns whether every input was 0 or 1.
bool read_nibbles(const ByteRows inputs, std::uint32_t scale, std::uint32_t* out) {
  const Index nibbles = ceil_div(inputs.cols, 4);
  Words seen = {};
  const auto read = [&](const std::uint8_t* from, std::uint32_t* to) {
    const Words bytes = load<Words>(from);
    seen |= bytes;
    // The product gathers the lowest bit of each byte in the top byte.
    store(to, ((bytes * 0x01020408u) >> 24) * scale);
  };
  for (Index row = 0; row < inputs.rows; ++row, out += nibbles) {
    read(inputs[row + 1] - kVectorBytes, out + nibbles - kLanes);
    for (Index col = 0; col + kVectorBytes <= inputs.cols; col += kVectorBytes) {
      read(inputs[row] + col, out + col / 4);
    }
  }
  std::uint32_t all = 0;
  for (int lane = 0; lane < kLanes; ++lane) all |= seen[lane];
  return (all & 0xfefefefeu) == 0;
}

// Sums `kVectors` of each table row. `offsets` are in bytes, which saves a shift for each look-up.
template <int kRows, int kVectors>
void sum_panel(Rows<const std::uint32_t> offsets, const Floats* table, Index stride, Index kept,
               Rows<float> out) {
  Index first = 0;
  for (; first + kRows <= offsets.rows; first += kRows) {
    Floats sums[kRows][kVectors] = {};
    const char* block = reinterpret_cast<const char*>(table);
    for (Index nibble = 0; nibble < offsets.cols; ++nibble, block += 16 * stride * kVectorBytes) {
#pragma GCC unroll 4
      for (int row = 0; row < kRows; ++row) {
        const char* entry = block + offsets[first + row][nibble];
#pragma GCC unroll 2
        for (int vector = 0; vector < kVectors; ++vector) {
          sums[row][vector] += load<Floats>(entry + vector * kVectorBytes);
        }
      }
    }
#pragma GCC unroll 4
    for (int row = 0; row < kRows; ++row) {
#pragma GCC unroll 4
      for (int col = 0; col < kVectors * kLanes; col += 4) {
        const Floats from = sums[row][col / kLanes];
        const int lane = col % kLanes;
        const Quad quad{from[lane], from[lane + 1], from[lane + 2], from[lane + 3]};
        if (col < kept) store(out[first + row] + col, quad);
      }
    }
  }
  if constexpr (kRows > 1) {
    sum_panel<1, kVectors>(offsets.slice(first, offsets.rows), table, stride, kept,
                           out.slice(first, offsets.rows));
  }
}

}  // namespace

void AffineMap::tabulate_nibbles(ConstRows weights) {
  const Index stride = ceil_div(outputs_, kLanes);
  const Index nibbles = ceil_div(weights.rows, 4);
  nibble_sums_.resize(nibbles * 16 * stride);
  const auto part = [&](const float* row, Index vector) {
    Floats values = {};
    const Index count = std::min<Index>(kLanes, outputs_ - vector * kLanes);
    for (Index lane = 0; lane < count; ++lane) values[lane] = row[vector * kLanes + lane];
    return values;
  };
  for (Index nibble = 0; nibble < nibbles; ++nibble) {
    const Index start = nibble_start(nibble, weights.rows);
    const Index covered = nibble == 0 ? 0 : nibble_start(nibble - 1, weights.rows) + 4;
    for (Index vector = 0; vector < stride; ++vector) {
      Floats* sums = nibble_sums_.data() + nibble * 16 * stride + vector;
      if (nibble == 0) sums[0] = part(bias_.data(), vector);
      for (Index bit = 0; bit < 4; ++bit) {
        const Floats weight = start + bit < covered ? Floats{} : part(weights[start + bit], vector);
        for (Index lower = 0; lower < (1 << bit); ++lower) {
          sums[((1 << bit) + lower) * stride] = sums[lower * stride] + weight;
        }
      }
    }
  }
}

bool AffineMap::apply_to_bits(ByteRows inputs, float* out) const {
  const Index stride = ceil_div(outputs_, kLanes);
  const Index nibbles = ceil_div(inputs.cols, 4);
  const std::unique_ptr<std::uint32_t[]> offsets(new std::uint32_t[inputs.rows * nibbles]);
  if (!read_nibbles(inputs, static_cast<std::uint32_t>(stride * kVectorBytes), offsets.get())) {
    return false;
  }
  for (Index vector = 0; vector < stride; vector += 2) {
    const auto sum = vector + 1 < stride ? sum_panel<kGroupRows, 2> : sum_panel<kGroupRows, 1>;
    sum({offsets.get(), inputs.rows, nibbles}, nibble_sums_.data() + vector, stride,
        padded_outputs_ - vector * kLanes, {out + vector * kLanes, inputs.rows, padded_outputs_});
  }
  return true;
}

}  // namespace pcid
