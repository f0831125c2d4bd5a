// Reading chosen rows of a table that is too large for the cache.
#pragma once

#include <algorithm>

#include "pcid/arrays.hpp"

namespace pcid {

/// Bytes as floats. The last piece overlaps the one before, which is cheaper than a scalar tail.
inline void widen(const std::uint8_t* __restrict bytes, Index count, float* __restrict out) {
  constexpr Index kPiece = 32;
  if (count < kPiece) return void(std::copy_n(bytes, count, out));
  for (Index at = 0; at < count; at += kPiece) {
    const Index first = std::min(at, count - kPiece);
#pragma GCC unroll 1
    for (Index k = 0; k < kPiece; ++k) out[first + k] = bytes[first + k];
  }
}

/// Row `rows[at]` of the table, in place or else in `spare`. Starts to fetch one that comes later.
inline const float* row_as_floats(const Features& table, Indices rows, Index at, float* spare) {
  const auto fetch_ahead = [&](auto values) {
    constexpr Index kRowsAhead = 8, kLine = 64, kMostBytes = 8 * kLine;
    const auto* const later = values[rows[std::min(at + kRowsAhead, std::ssize(rows) - 1)]];
    const Index bytes = std::min<Index>(values.cols * sizeof(*later), kMostBytes);
    for (Index byte = 0; byte < bytes; byte += kLine)
      __builtin_prefetch(reinterpret_cast<const char*>(later) + byte);
    return values[rows[at]];
  };
  if (const auto* floats = std::get_if<ConstRows>(&table.values)) return fetch_ahead(*floats);
  widen(fetch_ahead(std::get<ByteRows>(table.values)), table.cols, spare);
  return spare;
}

}  // namespace pcid
