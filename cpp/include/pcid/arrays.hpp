// Views of arrays that the caller owns.
#pragma once

#include <cstdint>
#include <span>
#include <variant>

namespace pcid {

using Index = std::int64_t;
using Indices = std::span<const Index>;

/// The narrow type of actions in a policy table, which can have millions of entries.
using TableAction = std::int16_t;

/// A contiguous row-major matrix.
template <class T>
struct Rows {
  T* data;
  Index rows;
  Index cols;

  T* operator[](Index row) const { return data + row * cols; }
  Rows slice(Index begin, Index end) const { return {(*this)[begin], end - begin, cols}; }
};

using ConstRows = Rows<const float>;

using ByteRows = Rows<const std::uint8_t>;

/// Observations as rows. Bytes are read as they are, which saves three quarters of the traffic.
struct Features {
  template <class T>
  Features(Rows<const T> view) : values(view), rows(view.rows), cols(view.cols) {}

  std::variant<ConstRows, ByteRows> values;
  Index rows;
  Index cols;
};

constexpr Index ceil_div(Index value, Index divisor) { return (value + divisor - 1) / divisor; }

}  // namespace pcid
