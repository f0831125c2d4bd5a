#include "pcid/emit.hpp"

#include <algorithm>
#include <array>
#include <memory>
#include <vector>

#include "pcid/normal.hpp"
#include "pcid/simd.hpp"

#ifdef __AVX2__
#include <immintrin.h>
#endif

namespace pcid {
namespace {

// Writes the lowest `kSpread` bits as bytes.
#ifdef __AVX2__
constexpr Index kSpread = 32;

inline void spread_bits(std::uint64_t bits, std::uint8_t* out) {
  const __m256i source =
      _mm256_setr_epi64x(0, 0x0101010101010101, 0x0202020202020202, 0x0303030303030303);
  const __m256i bytes = _mm256_shuffle_epi8(_mm256_set1_epi32(static_cast<int>(bits)), source);
  const __m256i own_bit = _mm256_set1_epi64x(static_cast<long long>(0x8040201008040201ULL));
  store(out, _mm256_min_epu8(_mm256_and_si256(bytes, own_bit), _mm256_set1_epi8(1)));
}
#else
constexpr Index kSpread = 8;

constexpr auto kByteBits = [] {
  std::array<std::array<std::uint8_t, 8>, 256> table{};
  for (int byte = 0; byte < 256; ++byte) {
    for (int bit = 0; bit < 8; ++bit) table[byte][bit] = (byte >> bit) & 1;
  }
  return table;
}();

inline void spread_bits(std::uint64_t bits, std::uint8_t* out) {
  store(out, kByteBits[bits & 0xff]);
}
#endif

// Takes its views by value: a store of bytes could alias any that it held by reference.
void emit_coin_rows(const Indices states, const Rows<const std::uint64_t> ones,
                    const Rows<const std::uint64_t> halves, const Key key,
                    const Rows<std::uint8_t> out, Index begin, Index end) {
  const Index words = ones.cols;
  // Whole words spill into the rows that are written next. The last rows have none after them.
  const Index may_spill = end - (64 * words - 1) / out.cols;
  for (Index row = begin; row < end; ++row) {
    const Index masks = states[row] * words;
    for (Index word = 0; word < words; ++word) {
      const std::uint64_t bits =
          (random_word(key, row * words + word) & halves.data[masks + word]) |
          ones.data[masks + word];
      std::uint8_t* const at = out[row] + 64 * word;
      if (row < may_spill) [[likely]] {
        for (Index bit = 0; bit < 64; bit += kSpread) spread_bits(bits >> bit, at + bit);
      } else {
        for (Index bit = 0; bit < std::min<Index>(64, out.cols - 64 * word); ++bit)
          at[bit] = (bits >> bit) & 1;
      }
    }
  }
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
                    Rows<std::uint8_t> out) {
  for_each_range(context, out.rows, out.cols, [=](Index begin, Index end) {
    const Index width = out.cols;
    std::vector<std::uint32_t> draws(width + 1);
    for (Index row = begin; row < end; ++row) {
      const Key row_key = random_word(key, row);
      std::uint32_t* const bits = draws.data();
      for (Index col = 0; col < width; col += 2) store(bits + col, random_word(row_key, col));
      const float* const chance = probabilities[states[row]];
      std::uint8_t* const observation = out[row];
      for (Index col = 0; col < width; ++col)
        observation[col] = unit_float(bits[col]) < chance[col];
    }
  });
}

void emit_coins(const Context& context, Indices states, Rows<const std::uint64_t> ones,
                Rows<const std::uint64_t> halves, Key key, Rows<std::uint8_t> out) {
  for_each_range(context, out.rows, out.cols, [&](Index begin, Index end) {
    emit_coin_rows(states, ones, halves, key, out, begin, end);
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
