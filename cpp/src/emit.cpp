#include "pcid/emit.hpp"

#include <algorithm>
#include <array>
#include <vector>

#include "pcid/normal.hpp"
#include "pcid/simd.hpp"

#ifdef __AVX2__
#include <immintrin.h>
#endif

namespace pcid {
namespace {

// Writes 64 bits as bytes.
#ifdef __AVX2__
inline void spread_bits(const std::uint64_t& word, std::uint8_t* out) {
  const __m256i copies = _mm256_set1_epi64x(static_cast<long long>(word));
  const __m256i own_bit = _mm256_set1_epi64x(static_cast<long long>(0x8040201008040201ULL));
  const auto spread = [&](long long first_byte) {
    constexpr long long kEach = 0x0101010101010101;
    const __m256i source = _mm256_setr_epi64x(first_byte * kEach, (first_byte + 1) * kEach,
                                              (first_byte + 2) * kEach, (first_byte + 3) * kEach);
    return _mm256_min_epu8(_mm256_shuffle_epi8(copies, source) & own_bit, _mm256_set1_epi8(1));
  };
  store(out, spread(0));
  store(out + 32, spread(4));
}
#else
constexpr auto kByteBits = [] {
  std::array<std::array<std::uint8_t, 8>, 256> table{};
  for (int byte = 0; byte < 256; ++byte) {
    for (int bit = 0; bit < 8; ++bit) table[byte][bit] = (byte >> bit) & 1;
  }
  return table;
}();

inline void spread_bits(const std::uint64_t& word, std::uint8_t* out) {
  for (int bit = 0; bit < 64; bit += 8) store(out + bit, kByteBits[(word >> bit) & 0xff]);
}
#endif

// `kWords` fixes the inner loop's length for narrow rows; 0 reads it at run time. The views are
// taken by value, as a store of bytes could alias any held by reference.
template <int kWords>
void emit_coin_rows(const Indices states, const Rows<const std::uint64_t> ones,
                    const Rows<const std::uint64_t> halves, const Key key,
                    const Rows<std::uint8_t> out, Index begin, Index end) {
  const Index words = kWords ? kWords : ones.cols;
  const auto draw = [&](Index row, Index word) {
    const Index mask = states[row] * words + word;
    return (random_word(key, row * words + word) & halves.data[mask]) | ones.data[mask];
  };
  // Whole words spill into the rows that are written next. The last rows have none after them.
  const Index may_spill = std::max(begin, end - (64 * words - 1) / out.cols);
  for (Index row = begin; row < may_spill; ++row) {
    for (Index word = 0; word < words; ++word) spread_bits(draw(row, word), out[row] + 64 * word);
  }
  for (Index row = may_spill; row < end; ++row) {
    for (Index word = 0; word < words; ++word) {
      std::uint8_t bytes[64];
      spread_bits(draw(row, word), bytes);
      std::copy_n(bytes, std::min<Index>(64, out.cols - 64 * word), out[row] + 64 * word);
    }
  }
}

inline void add_to_row(const float* mean, Index width, float* row) {
  if (width < kLanes) {
    for (Index col = 0; col < width; ++col) row[col] += mean[col];
    return;
  }
  const auto sum = [&](Index col) { return load<Floats>(mean + col) + load<Floats>(row + col); };
  const Floats last = sum(width - kLanes);  // Overlapping is cheaper than a scalar tail.
#pragma GCC unroll 4
  for (Index col = 0; col < width - kLanes; col += kLanes) store(row + col, sum(col));
  store(row + width - kLanes, last);
}

// The Hadamard transform's stages that pair whole vectors, two stages at a time.
void mix_between_vectors(float* row, Index width) {
  Index half = kLanes;
  for (; 4 * half <= width; half *= 4) {
    for (Index block = 0; block < width; block += 4 * half) {
      for (float* at = row + block; at < row + block + half; at += kLanes) {
        const Floats a = load<Floats>(at), b = load<Floats>(at + half);
        const Floats c = load<Floats>(at + 2 * half), d = load<Floats>(at + 3 * half);
        store(at, (a + b) + (c + d));
        store(at + half, (a - b) + (c - d));
        store(at + 2 * half, (a + b) - (c + d));
        store(at + 3 * half, (a - b) - (c - d));
      }
    }
  }
  for (float* at = row; half < width && at < row + half; at += kLanes) {
    const Floats low = load<Floats>(at), high = load<Floats>(at + half);
    store(at, low + high);
    store(at + half, low - high);
  }
}

Quad mix_within(Quad values) {
  values = __builtin_shufflevector(values, values, 1, 0, 3, 2) + values * Quad{1, -1, 1, -1};
  return __builtin_shufflevector(values, values, 2, 3, 0, 1) + values * Quad{1, 1, -1, -1};
}

#ifdef __AVX2__
Floats mix_within(Floats values) {
  values = __builtin_shufflevector(values, values, 1, 0, 3, 2, 5, 4, 7, 6) +
           values * Floats{1, -1, 1, -1, 1, -1, 1, -1};
  values = __builtin_shufflevector(values, values, 2, 3, 0, 1, 6, 7, 4, 5) +
           values * Floats{1, 1, -1, -1, 1, 1, -1, -1};
  return __builtin_shufflevector(values, values, 4, 5, 6, 7, 0, 1, 2, 3) +
         values * Floats{1, 1, 1, 1, -1, -1, -1, -1};
}
#endif

void hadamard_in_place(float* row, Index width) {
  if (width < kLanes) return store(row, mix_within(load<Quad>(row)));
  for (Index col = 0; col < width; col += kLanes)
    store(row + col, mix_within(load<Floats>(row + col)));
  mix_between_vectors(row, width);
}

}  // namespace

void emit_gaussian(const Context& context, Indices states, ConstRows means, float noise, Key key,
                   Rows<float> out) {
  const Index width = out.cols;
  for_each_range(context, out.rows, width, [&](Index begin, Index end) {
    for (Index first = begin; first < end; first += kRangeAlignment) {
      const Index last = std::min(first + kRangeAlignment, end);
      NormalSource(random_word(key, first)).fill(out[first], (last - first) * width, noise);
      for (Index row = first; row < last; ++row)
        add_to_row(means[states[row]], means.cols, out[row]);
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
  const auto emit = ones.cols == 1   ? emit_coin_rows<1>
                    : ones.cols == 2 ? emit_coin_rows<2>
                                     : emit_coin_rows<0>;
  for_each_range(context, out.rows, out.cols / 4,
                 [&](Index begin, Index end) { emit(states, ones, halves, key, out, begin, end); });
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
