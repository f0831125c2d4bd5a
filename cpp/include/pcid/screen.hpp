// A shortcut for decoding zeros and ones.
#pragma once

#include <cmath>
#include <memory>
#include <vector>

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

/// How a screen turns outputs into 16-bit integers, which have `kByteUnit` steps to a byte's one.
struct Scaling {
  std::vector<float> origins;  ///< Each output's lowest centre.
  float scale = 0;             ///< Zero if the numbers are too extreme for the bound on rounding.
};

constexpr int kFractionBits = 4, kByteUnit = 1 << kFractionBits;

/// The lead, in a byte's steps, that rounding cannot overturn. Besides the weights' errors, two
/// steps for each output cover rounding the point, the centre and the exact path's floats.
inline int safe_lead(Index outputs, float weight_errors) {
  return 2 * static_cast<int>(2 * outputs + std::ceil(weight_errors / kByteUnit));
}

}  // namespace pcid
