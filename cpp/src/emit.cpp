#include "pcid/emit.hpp"

#include <algorithm>
#include <vector>

#include "pcid/avx512.hpp"
#include "pcid/normal.hpp"
#include "pcid/simd.hpp"

#ifdef __AVX2__
#include <immintrin.h>
#endif

namespace pcid {
namespace {

// `kWords` fixes the inner loop's length for narrow rows; 0 reads it at run time.
template <int kWords>
void mask_coins(const CoinTable table, const Indices states, std::uint64_t* __restrict coins) {
  const Index words = kWords ? kWords : table.ones.cols;
  for (const Index state : states) {
    for (Index word = 0, at = state * words; word < words; ++word, ++at)
      coins[word] = (coins[word] & table.halves.data[at]) | table.ones.data[at];
    coins += words;
  }
}

constexpr Index kDrawsAtOnce = 32;

// A bit for each of those draws, which is set if it falls below its chance.
inline std::uint32_t draws_below(const std::uint64_t* words, const float* chances) {
  Ints below[kDrawsAtOnce / kLanes];
  for (Index col = 0; col < kDrawsAtOnce; col += kLanes) {
    const Floats draws = __builtin_convertvector(Ints(load<Words>(words + col / 2) >> 8), Floats);
    below[col / kLanes] = draws * 0x1p-24f < load<Floats>(chances + col);
  }
#ifdef __AVX2__
  const auto both = [&](int k) {
    return _mm256_packs_epi32(__m256i(below[k]), __m256i(below[k + 1]));
  };
  const Ints bytes = Ints(_mm256_packs_epi16(both(0), both(2)));
  return _mm256_movemask_epi8(
      __m256i(__builtin_shufflevector(bytes, bytes, 0, 4, 1, 5, 2, 6, 3, 7)));
#else
  Words bits = {};
  for (int k = 0; k < kDrawsAtOnce / kLanes; ++k)
    bits |= Words(below[k]) & (Words{1, 2, 4, 8} << (kLanes * k));
  return bits[0] | bits[1] | bits[2] | bits[3];
#endif
}

// Draws the bits of a few rows at a time, which stay in cache until they are spread to bytes.
template <class Table>
void emit_bits(const Context& context, const Table& table, Indices states, Key key, Index row_cost,
               Rows<std::uint8_t> out) {
  constexpr Index kTileRows = 128;
  const Index words = words_for(out.cols);
  for_each_range(context, out.rows, row_cost, [&](Index begin, Index end) {
    std::vector<std::uint64_t> bits(std::min(kTileRows, end - begin) * words);
    for (Index first = begin; first < end; first += kTileRows) {
      const Index count = std::min(kTileRows, end - first);
      draw(table, states.subspan(first, count), key, first, {bits.data(), count, words});
      spread_bits({bits.data(), count, words}, out.slice(first, first + count));
    }
  });
}

void fill_normals(Key key, float* out, Index count, float deviation) {
#ifdef __AVX2__
  if (avx512::in_use()) return avx512::fill_normals(key, out, count, deviation);
#endif
  NormalSource(key).fill(out, count, deviation);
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

void draw(const GaussianTable& table, Indices states, Key key, Index first, Rows<float> out) {
  for (Index top = 0; top < out.rows; top += kRangeAlignment) {
    const Index last = std::min(top + kRangeAlignment, out.rows);
    fill_normals(random_word(key, first + top), out[top], (last - top) * out.cols, table.noise);
    for (Index row = top; row < last; ++row)
      add_to_row(table.means[states[row]], table.means.cols, out[row]);
  }
}

void draw(const BernoulliTable& table, Indices states, Key key, Index first,
          Rows<std::uint64_t> out) {
#ifdef __AVX2__
  if (avx512::in_use()) return avx512::draw(table, states, key, first, out);
#endif
  // Word `col` of a row's own sequence decides that coordinate and the next, by 24 bits each.
  const Index width = table.probabilities.cols, padded = 64 * out.cols;
  const float* const table_end = table.probabilities[table.probabilities.rows];
  std::vector<std::uint64_t> words(padded / 2);
  std::vector<float> spare(padded);
  const float* in_spare = nullptr;
  for (Index row = 0; row < out.rows; ++row) {
    random_words(random_word(key, first + row), 0, 2,
                 std::span(words).first(4 * ceil_div(width, 8)));
    // Whole vectors reach into the next state's chances, so those of the last are copied.
    const float* chances = table.probabilities[states[row]];
    if (table_end - chances < padded) {
      if (std::exchange(in_spare, chances) != chances) std::copy_n(chances, width, spare.data());
      chances = spare.data();
    }
    for (Index col = 0; col < width; col += 64) {
      const std::uint64_t* const own = words.data() + col / 2;
      const std::uint64_t high = draws_below(own + kDrawsAtOnce / 2, chances + col + kDrawsAtOnce);
      out[row][col / 64] = high << kDrawsAtOnce | draws_below(own, chances + col);
    }
  }
}

void draw(const CoinTable& table, Indices states, Key key, Index first, Rows<std::uint64_t> out) {
#ifdef __AVX2__
  if (avx512::in_use() && avx512::fits(table)) return avx512::draw(table, states, key, first, out);
#endif
  random_words(key, first * out.cols, 1, {out[0], out[out.rows]});
  const auto mask = out.cols == 1 ? mask_coins<1> : out.cols == 2 ? mask_coins<2> : mask_coins<0>;
  mask(table, states, out.data);
}

void emit(const Context& context, const GaussianTable& table, Indices states, Key key,
          Rows<float> out) {
  for_each_range(context, out.rows, out.cols, [&](Index begin, Index end) {
    draw(table, states.subspan(begin, end - begin), key, begin, out.slice(begin, end));
  });
}

void emit(const Context& context, const BernoulliTable& table, Indices states, Key key,
          Rows<std::uint8_t> out) {
  emit_bits(context, table, states, key, out.cols, out);
}

void emit(const Context& context, const CoinTable& table, Indices states, Key key,
          Rows<std::uint8_t> out) {
  emit_bits(context, table, states, key, out.cols / 4, out);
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
