#include "pcid/emit.hpp"

#include <algorithm>
#include <vector>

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
    const std::uint64_t* const halves = table.halves.data + state * words;
    const std::uint64_t* const ones = table.ones.data + state * words;
    for (Index word = 0; word < words; ++word)
      coins[word] = (coins[word] & halves[word]) | ones[word];
    coins += words;
  }
}

// A bit for each lane that is set.
inline std::uint64_t lane_bits(Ints lanes) {
#ifdef __AVX2__
  return static_cast<std::uint64_t>(_mm256_movemask_ps(__m256(lanes)));
#else
  lanes &= Ints{1, 2, 4, 8};
  return static_cast<std::uint64_t>(lanes[0] | lanes[1] | lanes[2] | lanes[3]);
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
    NormalSource(random_word(key, first + top))
        .fill(out[top], (last - top) * out.cols, table.noise);
    for (Index row = top; row < last; ++row)
      add_to_row(table.means[states[row]], table.means.cols, out[row]);
  }
}

void draw(const BernoulliTable& table, Indices states, Key key, Index first,
          Rows<std::uint64_t> out) {
  // Word `col` of a row's own sequence decides that coordinate and the next, by 24 bits each.
  constexpr Index kChains = 4, kStride = kChains * kLanes;
  LongWords starts;
  for (int pair = 0; pair < kLanes / 2; ++pair) starts[pair] = (2 * pair + 1) * kCounterStep;
  const Index width = table.probabilities.cols, whole = width - width % kLanes;
  const auto decide = [](LongWords counters, const float* chances) {
    const Floats draws = __builtin_convertvector(Ints(Words(scrambled(counters)) >> 8), Floats);
    return lane_bits(draws * 0x1p-24f < load<Floats>(chances));
  };
  for (Index row = 0; row < out.rows; ++row) {
    const float* const chances = table.probabilities[states[row]];
    LongWords counters = starts + random_word(key, first + row);
    for (Index word = 0, col = 0; word < out.cols; ++word) {
      std::uint64_t bits = 0;
      const auto next = [&](const float* own) {
        bits |= decide(counters, own) << col % 64;
        counters += kLanes * kCounterStep;
        col += kLanes;
      };
      const Index end = std::min(whole, col + 64);
      while (col + kStride <= end) {
#pragma GCC unroll 4
        for (Index chain = 0; chain < kChains; ++chain) next(chances + col);
      }
      while (col < end) next(chances + col);
      if (col < width && word + 1 == out.cols) {
        // The last vector reaches into the next state's chances, if there is a next state.
        float spare[kLanes] = {};
        const bool fits = chances + col + kLanes <= table.probabilities[table.probabilities.rows];
        if (!fits) std::copy(chances + col, chances + width, spare);
        next(fits ? chances + col : spare);
      }
      out[row][word] = bits;
    }
  }
}

void draw(const CoinTable& table, Indices states, Key key, Index first, Rows<std::uint64_t> out) {
  random_words(key, first * out.cols, {out[0], out[out.rows]});
  const auto kernel = out.cols == 1 ? mask_coins<1> : out.cols == 2 ? mask_coins<2> : mask_coins<0>;
  kernel(table, states, out.data);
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
