#include "pcid/projections.hpp"

#include <Eigen/Core>
#include <Eigen/Eigenvalues>
#include <algorithm>
#include <cmath>
#include <vector>

#include "eigen_views.hpp"
#include "pcid/simd.hpp"

namespace pcid {
namespace {

using Matrix = Eigen::MatrixXd;
using Singles = Eigen::MatrixXf;

constexpr int kPowerSteps = 5;

// Gram-Schmidt, twice, which keeps a column orthogonal even when rounding is all that is left of
// it.
void orthonormalise(Singles& columns) {
  for (Index k = 0; k < columns.cols(); ++k) {
    for (int pass = 0; pass < 2; ++pass) {
      for (Index earlier = 0; earlier < k; ++earlier) {
        columns.col(k) -= columns.col(earlier).dot(columns.col(k)) * columns.col(earlier);
      }
      const float norm = columns.col(k).norm();
      columns.col(k) *= norm > 1e-18f ? 1 / norm : 0.0f;
    }
  }
}

// A few axes are too few for Eigen's tiles. These products take `kAxes` axes at a time, and
// matrices whose columns, the observations among them, are padded with zeros to whole tiles.
constexpr Index kAxes = 3, kTile = 4;

// So many values are padded at a time, and stay in the cache for both products of a step.
constexpr Index kBlockValues = 4096, kFewestBlockRows = 32;

Quad lane_sums(const Floats (&vectors)[kTile]) {
  static_assert(kLanes == 4 || kLanes == 8);
  Quad quads[kTile];
  for (int k = 0; k < kTile; ++k) {
    quads[k] = load<Quad>(&vectors[k]);
    if constexpr (kLanes > 4)
      quads[k] += load<Quad>(reinterpret_cast<const float*>(&vectors[k]) + 4);
  }
  const auto pair_sums = [](Quad first, Quad second) {
    return __builtin_shufflevector(first, second, 0, 2, 4, 6) +
           __builtin_shufflevector(first, second, 1, 3, 5, 7);
  };
  return pair_sums(pair_sums(quads[0], quads[1]), pair_sums(quads[2], quads[3]));
}

// along = pointsᵀ × axes.
void project(const Singles& points, const Singles& axes, Singles& along) {
  const Index width = points.rows();
  for (Index point = 0; point < points.cols(); point += kTile) {
    for (Index axis = 0; axis < axes.cols(); axis += kAxes) {
      const float *values = &points(0, point), *weights = &axes(0, axis);
      Floats sums[kAxes][kTile] = {};
      for (Index at = 0; at < width; at += kLanes) {
#pragma GCC unroll 4
        for (int k = 0; k < kTile; ++k) {
          const Floats value = load<Floats>(values + k * width + at);
#pragma GCC unroll 3
          for (int a = 0; a < kAxes; ++a)
            sums[a][k] += value * load<Floats>(weights + a * width + at);
        }
      }
#pragma GCC unroll 3
      for (int a = 0; a < kAxes; ++a) store(&along(point, axis + a), lane_sums(sums[a]));
    }
  }
}

// `kVectors` vectors of axes += points × along, from coordinate `at` on.
template <int kVectors>
void combine_tile(const Singles& points, const Singles& along, Index at, Index axis,
                  Singles& axes) {
  const Index width = points.rows(), count = points.cols();
  const float *values = &points(at, 0), *weights = &along(0, axis);
  Floats sums[kAxes][kVectors] = {};
  for (Index point = 0; point < count; ++point, values += width) {
#pragma GCC unroll 4
    for (int k = 0; k < kVectors; ++k) {
      const Floats value = load<Floats>(values + k * kLanes);
#pragma GCC unroll 3
      for (int a = 0; a < kAxes; ++a) sums[a][k] += value * weights[a * count + point];
    }
  }
#pragma GCC unroll 3
  for (int a = 0; a < kAxes; ++a) {
#pragma GCC unroll 4
    for (int k = 0; k < kVectors; ++k) {
      float* const to = &axes(at + k * kLanes, axis + a);
      store(to, load<Floats>(to) + sums[a][k]);
    }
  }
}

void combine(const Singles& points, const Singles& along, Singles& axes) {
  for (Index axis = 0; axis < axes.cols(); axis += kAxes) {
    Index at = 0;
    for (; at + kTile * kLanes <= points.rows(); at += kTile * kLanes) {
      combine_tile<kTile>(points, along, at, axis, axes);
    }
    for (; at < points.rows(); at += kLanes) combine_tile<1>(points, along, at, axis, axes);
  }
}

}  // namespace

void principal_axes(const Context& context, ConstRows centred, ConstRows directions,
                    Rows<float> out) {
  const Index rows = centred.rows, width = centred.cols, n_axes = directions.cols;
  const Index most = std::min(rows, std::max(kBlockValues / width, kFewestBlockRows));
  const Index block = kTile * ceil_div(most, kTile);
  Singles points = Singles::Zero(kLanes * ceil_div(width, kLanes), block);
  Singles axes = Singles::Zero(points.rows(), kAxes * ceil_div(n_axes, kAxes));
  axes.topLeftCorner(width, n_axes) = transposed(directions).transpose();
  Singles along(block, axes.cols()), next(axes.rows(), axes.cols());
  for (int step = 0; step < kPowerSteps; ++step) {
    if (step > 0) {
      axes = next;
      orthonormalise(axes);
    }
    context.poll();
    next.setZero();
    for (Index first = 0; first < rows; first += block) {
      const Index count = std::min(block, rows - first);
      for (Index row = 0; row < count; ++row)
        std::copy_n(centred[first + row], width, &points(0, row));
      points.rightCols(block - count).setZero();
      project(points, axes, along);
      combine(points, along, next);
    }
  }
  // Within the subspace, turn to the axes along which the rows' coordinates are uncorrelated.
  const Matrix from = axes.topLeftCorner(width, n_axes).cast<double>();
  const Matrix to = next.topLeftCorner(width, n_axes).cast<double>();
  const Eigen::SelfAdjointEigenSolver<Matrix> solver(from.transpose().lazyProduct(to));
  const Matrix turned = to.lazyProduct(solver.eigenvectors());
  for (Index axis = 0; axis < n_axes; ++axis) {
    const auto column = turned.col(n_axes - 1 - axis);
    const double length = column.norm();
    for (Index at = 0; at < width; ++at)
      out[at][axis] = length > 0 ? static_cast<float>(column[at] / length) : 0.0f;
  }
}

}  // namespace pcid
