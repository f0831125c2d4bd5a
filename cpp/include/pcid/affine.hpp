// An affine map with few outputs, where a general matrix product would waste its tiles.
#pragma once

#include <vector>

#include "pcid/arrays.hpp"

namespace pcid {

class AffineMap {
 public:
  /// `features × weights + bias`.
  AffineMap(ConstRows weights, std::span<const float> bias);

  Index outputs() const { return outputs_; }

  /// The width of a row of results: the outputs, then zeros up to a multiple of four.
  Index padded_outputs() const { return padded_outputs_; }

  /// A NaN or an infinity anywhere in a row of features leaves none of its results finite.
  void apply(ConstRows inputs, float* out) const;
  void apply(ByteRows inputs, float* out) const;

  /// For rows [first, last).
  void apply(const Features& features, Index first, Index last, float* out) const {
    std::visit([&](auto rows) { apply(rows.slice(first, last), out); }, features.values);
  }

 private:
  Index outputs_;
  Index padded_outputs_;
  std::vector<float> paired_weights_;
  std::vector<float> bias_;
};

}  // namespace pcid
