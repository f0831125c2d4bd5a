// A shortcut for decoding zeros and ones.
#pragma once

#include <memory>

#include "pcid/bits.hpp"

namespace pcid {

constexpr Index kUndecided = -1;

/// At least one. Distances from them are L1, unless they are `euclidean`.
struct Centres {
  ConstRows points;
  bool euclidean;
};

/// Finds the centre nearest to `bits × weights + bias`, in small integers.
class Screen {
 public:
  /// Null where the shortcut does not apply, or would not pay for so many rows.
  static std::unique_ptr<Screen> of(ConstRows weights, std::span<const float> bias, Centres centres,
                                    Index rows);
  virtual ~Screen() = default;

  /// Keeps only the answers that rounding cannot have changed, and leaves `kUndecided` for the
  /// rest. Returns whether it decided all.
  virtual bool decide(BitRows bits, std::span<Index> nearest) const = 0;
};

}  // namespace pcid
