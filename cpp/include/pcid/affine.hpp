// An affine map with few outputs, where a general matrix product would waste its tiles.
#pragma once

#include <vector>

#include "pcid/arrays.hpp"

namespace pcid {

class AffineMap {
 public:
  /// `features × weights + bias`.
  AffineMap(const Features& features, ConstRows weights, std::span<const float> bias);

  Index outputs() const { return outputs_; }

  /// The width of a row of results: the outputs, then zeros up to a multiple of four.
  Index padded_outputs() const { return padded_outputs_; }

  /// Writes the results for rows [first, last). A NaN or an infinity anywhere in a row of features
  /// leaves none of its results finite.
  void apply(Index first, Index last, float* out) const;

 private:
  void apply_to_floats(ConstRows inputs, float* out) const;

  Features features_;
  Index outputs_;
  Index padded_outputs_;
  std::vector<float> paired_weights_;
  std::vector<float> bias_;
};

}  // namespace pcid
