#include "pcid/emit.hpp"

#include <algorithm>
#include <array>
#include <memory>

#include "pcid/normal.hpp"
#include "pcid/simd.hpp"

namespace pcid {
namespace {

// The bits of each byte, as eight floats.
alignas(64) constexpr auto kByteBits = [] {
  std::array<std::array<float, 8>, 256> table{};
  for (int byte = 0; byte < 256; ++byte) {
    for (int bit = 0; bit < 8; ++bit) table[byte][bit] = static_cast<float>((byte >> bit) & 1);
  }
  return table;
}();

inline void write_byte(std::uint64_t bits, float* out) {
  const float* source = kByteBits[bits & 0xff].data();
  for (int lane = 0; lane < 8; lane += kLanes) store(out + lane, load<Floats>(source + lane));
}

inline void add_rows(const float* first, const float* second, Index width, float* out) {
  if (width < kLanes) {
    for (Index col = 0; col < width; ++col) out[col] = first[col] + second[col];
    return;
  }
  const auto add = [&](Index col) {
    store(out + col, load<Floats>(first + col) + load<Floats>(second + col));
  };
  for (Index col = 0; col + kLanes < width; col += kLanes) add(col);
  add(width - kLanes);  // Overlapping the last vector is cheaper than a scalar tail.
}

void hadamard_in_place(float* row, Index width) {
  for (Index col = 0; col < width; col += 4) {
    Quad quad = load<Quad>(row + col);
    quad = __builtin_shufflevector(quad, quad, 1, 0, 3, 2) + quad * Quad{1, -1, 1, -1};
    quad = __builtin_shufflevector(quad, quad, 2, 3, 0, 1) + quad * Quad{1, 1, -1, -1};
    store(row + col, quad);
  }
  for (Index half = 4; half < width; half *= 2) {
    for (Index block = 0; block < width; block += 2 * half) {
      for (float* at = row + block; at < row + block + half; at += 4) {
        const Quad low = load<Quad>(at);
        const Quad high = load<Quad>(at + half);
        store(at, low + high);
        store(at + half, low - high);
      }
    }
  }
}

}  // namespace

void emit_gaussian(const Context& context, Indices states, ConstRows means, float noise, Key key,
                   Rows<float> out) {
  const Index width = out.cols;
  const auto groups = [&](Index rows) { return ceil_div(rows * width, NormalSource::kGroup); };
  for_each_range(context, out.rows, width, [&](Index begin, Index end) {
    const std::unique_ptr<float[]> draws(
        new float[groups(std::min(kRangeAlignment, end - begin)) * NormalSource::kGroup]);
    for (Index first = begin; first < end; first += kRangeAlignment) {
      const Index rows = std::min(kRangeAlignment, end - first);
      NormalSource(random_word(key, first)).fill(draws.get(), groups(rows), noise);
      for (Index row = 0; row < rows; ++row) {
        add_rows(means[states[first + row]], &draws[row * width], width, out[first + row]);
      }
    }
  });
}

void emit_bernoulli(const Context& context, Indices states, ConstRows probabilities, Key key,
                    Rows<float> out) {
  for_each_range(context, out.rows, out.cols, [&](Index begin, Index end) {
    for (Index row = begin; row < end; ++row) {
      const Key row_key = random_word(key, row);
      const float* chance = probabilities[states[row]];
      float* observation = out[row];
      for (Index col = 0; col < out.cols; col += 2) {
        const std::uint64_t word = random_word(row_key, col);
        observation[col] = unit_float(static_cast<std::uint32_t>(word));
        if (col + 1 < out.cols) {
          observation[col + 1] = unit_float(static_cast<std::uint32_t>(word >> 32));
        }
      }
      for (Index col = 0; col < out.cols; ++col) {
        observation[col] = observation[col] < chance[col] ? 1.0f : 0.0f;
      }
    }
  });
}

void emit_coins(const Context& context, Indices states, Rows<const std::uint64_t> ones,
                Rows<const std::uint64_t> halves, Key key, Rows<float> out) {
  for_each_range(context, out.rows, out.cols, [=](Index begin, Index end) {
    const Index whole_words = out.cols / 64;
    const Index tail = out.cols % 64;
    // A row's last store may spill into the rows after it, which are written next.
    const Index may_spill = end - ceil_div(8, std::max<Index>(out.cols, 1));
    for (Index row = begin; row < end; ++row) {
      const std::uint64_t* one = ones[states[row]];
      const std::uint64_t* half = halves[states[row]];
      const auto draw = [&](Index word) {
        return (random_word(key, row * ones.cols + word) & half[word]) | one[word];
      };
      float* at = out[row];
      for (Index word = 0; word < whole_words; ++word, at += 64) {
        const std::uint64_t bits = draw(word);
        for (int bit = 0; bit < 64; bit += 8) write_byte(bits >> bit, at + bit);
      }
      if (tail == 0) continue;
      std::uint64_t bits = draw(whole_words);
      if (row < may_spill) {
        for (Index bit = 0; bit < tail; bit += 8, bits >>= 8) write_byte(bits, at + bit);
      } else {
        for (Index bit = 0; bit < tail; ++bit) at[bit] = static_cast<float>((bits >> bit) & 1);
      }
    }
  });
}

void hadamard_mix(const Context& context, ConstRows rows, Rows<float> out) {
  for_each_range(context, out.rows, out.cols, [&](Index begin, Index end) {
    for (Index row = begin; row < end; ++row) {
      std::fill(std::copy_n(rows[row], rows.cols, out[row]), out[row + 1], 0.0f);
      hadamard_in_place(out[row], out.cols);
    }
  });
}

}  // namespace pcid
