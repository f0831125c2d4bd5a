// An affine map with few outputs, where a general matrix product would waste its tiles.
#pragma once

#include <vector>

#include "pcid/arrays.hpp"

namespace pcid {

class AffineMap {
 public:
  /// `weights` is inputs × outputs.
  AffineMap(ConstRows weights, std::span<const float> bias);

  /// The width of a row of results: the outputs, then zeros up to a multiple of four.
  Index padded_outputs() const { return padded_outputs_; }

  /// Writes `inputs.rows` rows of `padded_outputs()` values. A NaN or an infinity anywhere in a row
  /// of inputs leaves none of its results finite.
  void apply(ConstRows inputs, float* out) const;

 private:
  Index padded_outputs_;
  std::vector<float> paired_weights_;
  std::vector<float> bias_;
};

}  // namespace pcid
