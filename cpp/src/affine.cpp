// Each vector holds two neighbouring inputs' weights for kLanes / 2 outputs. Twelve outputs then
// fill three AVX registers exactly, where one input at a time would leave a quarter of two empty.
#include "pcid/affine.hpp"

#include <algorithm>
#include <memory>

#include "pcid/simd.hpp"

namespace pcid {
namespace {

static_assert(kLanes == 4 || kLanes == 8, "the shuffles are written for these widths");

constexpr Index kOutputsPerVector = kLanes / 2;
constexpr Index kTileVectors = 3;

using Pairs = double __attribute__((vector_size(4 * kLanes)));

inline Floats repeat_pair(const float* pair) {
  const double both = load<double>(pair);
#ifdef __AVX2__
  return Floats(Pairs{both, both, both, both});
#else
  return Floats(Pairs{both, both});
#endif
}

inline void store_pair_sums(Floats sums, const float* bias, float* out) {
#ifdef __AVX2__
  const Quad low = __builtin_shufflevector(sums, sums, 0, 1, 2, 3);
  const Quad high = __builtin_shufflevector(sums, sums, 4, 5, 6, 7);
  store(out, __builtin_shufflevector(low, high, 0, 2, 4, 6) +
                 __builtin_shufflevector(low, high, 1, 3, 5, 7) + load<Quad>(bias));
#else
  out[0] = sums[0] + sums[1] + bias[0];
  out[1] = sums[2] + sums[3] + bias[1];
#endif
}

struct Panel {
  const float* weights;
  const float* bias;
  Index outputs;
};

template <int kRows, int kVectors>
inline void apply_tile(const float* inputs, Index width, Panel panel, float* out) {
  Floats sums[kRows][kVectors] = {};
  const float* weights = panel.weights;
  for (Index col = 0; col + 1 < width; col += 2, weights += 2 * panel.outputs) {
#pragma GCC unroll 8
    for (int row = 0; row < kRows; ++row) {
      const Floats pair = repeat_pair(inputs + row * width + col);
#pragma GCC unroll 3
      for (int vector = 0; vector < kVectors; ++vector) {
        sums[row][vector] += pair * load<Floats>(weights + vector * kLanes);
      }
    }
  }
#pragma GCC unroll 8
  for (int row = 0; row < kRows; ++row) {
#pragma GCC unroll 3
    for (int vector = 0; vector < kVectors; ++vector) {
      Floats total = sums[row][vector];
      if (width % 2)
        total += inputs[(row + 1) * width - 1] * load<Floats>(weights + vector * kLanes);
      const Index output = vector * kOutputsPerVector;
      store_pair_sums(total, panel.bias + output, out + row * panel.outputs + output);
    }
  }
}

template <int kRows, int kVectors>
void apply_panel(ConstRows inputs, Panel panel, float* out) {
  Index row = 0;
  for (; row + kRows <= inputs.rows; row += kRows) {
    apply_tile<kRows, kVectors>(inputs[row], inputs.cols, panel, out + row * panel.outputs);
  }
  for (; row < inputs.rows; ++row) {
    apply_tile<1, kVectors>(inputs[row], inputs.cols, panel, out + row * panel.outputs);
  }
}

}  // namespace

AffineMap::AffineMap(ConstRows weights, std::span<const float> bias)
    : outputs_(weights.cols),
      padded_outputs_(4 * ceil_div(weights.cols, 4)),
      // Never empty, since panels point into it even when there are no inputs.
      paired_weights_(2 * std::max<Index>(1, ceil_div(weights.rows, 2)) * padded_outputs_),
      bias_(padded_outputs_) {
  std::ranges::copy(bias, bias_.begin());
  for (Index input = 0; input < weights.rows; input += 2) {
    float* const paired = paired_weights_.data() + input * padded_outputs_;
    const bool alone = input + 1 == weights.rows;
    Index output = 0;
    for (; !alone && output + 4 <= weights.cols; output += 4) {
      const Quad even = load<Quad>(weights[input] + output);
      const Quad odd = load<Quad>(weights[input + 1] + output);
      store(paired + 2 * output, __builtin_shufflevector(even, odd, 0, 4, 1, 5));
      store(paired + 2 * output + 4, __builtin_shufflevector(even, odd, 2, 6, 3, 7));
    }
    for (; output < weights.cols; ++output) {
      paired[2 * output] = weights[input][output];
      paired[2 * output + 1] = alone ? 0 : weights[input + 1][output];
    }
  }
}

void AffineMap::apply(ByteRows inputs, float* out) const {
  const auto widened = std::make_unique_for_overwrite<float[]>(inputs.rows * inputs.cols);
  std::copy(inputs[0], inputs[inputs.rows], widened.get());
  apply(ConstRows{widened.get(), inputs.rows, inputs.cols}, out);
}

void AffineMap::apply(ConstRows inputs, float* out) const {
  for (Index first = 0; first < padded_outputs_; first += kTileVectors * kOutputsPerVector) {
    const Panel panel{paired_weights_.data() + 2 * first, bias_.data() + first, padded_outputs_};
    const Index vectors = (padded_outputs_ - first) / kOutputsPerVector;
    if (vectors >= kTileVectors) {
      apply_panel<4, kTileVectors>(inputs, panel, out + first);
    } else if (vectors == 2) {
      apply_panel<4, 2>(inputs, panel, out + first);
    } else {
      apply_panel<8, 1>(inputs, panel, out + first);
    }
  }
}

}  // namespace pcid
