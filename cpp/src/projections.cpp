#include "pcid/projections.hpp"

#include <Eigen/Cholesky>
#include <Eigen/Core>
#include <Eigen/Eigenvalues>
#include <algorithm>
#include <cmath>
#include <vector>

#include "eigen_views.hpp"
#include "pcid/decode.hpp"

namespace pcid {
namespace {

using Matrix = Eigen::MatrixXd;
using Singles = Eigen::MatrixXf;
using RowSingles = Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

constexpr int kPowerSteps = 4;

template <class T>
void standardise_rows(Rows<const T> rows, Rows<float> out, double* __restrict means,
                      double* __restrict scales) {
  const Index width = rows.cols;
  const auto count = static_cast<double>(rows.rows);
  std::fill_n(means, width, 0.0);
  std::fill_n(scales, width, 0.0);
  for (Index row = 0; row < rows.rows; ++row) {
    for (Index col = 0; col < width; ++col) means[col] += rows[row][col];
  }
  for (Index col = 0; col < width; ++col) means[col] /= count;
  for (Index row = 0; row < rows.rows; ++row) {
    for (Index col = 0; col < width; ++col) {
      const double gap = rows[row][col] - means[col];
      scales[col] += gap * gap;
    }
  }
  for (Index col = 0; col < width; ++col) {
    scales[col] = scales[col] > 0 ? 1 / std::sqrt(scales[col] / count) : 0.0;
  }
  for (Index row = 0; row < rows.rows; ++row) {
    float* __restrict scaled = out[row];
    for (Index col = 0; col < width; ++col) {
      scaled[col] = static_cast<float>((rows[row][col] - means[col]) * scales[col]);
    }
  }
}

// Gram-Schmidt, twice, which keeps a column orthogonal even when rounding is all that is left of
// it.
Singles orthonormalised(Singles columns) {
  for (Index k = 0; k < columns.cols(); ++k) {
    for (int pass = 0; pass < 2; ++pass) {
      for (Index earlier = 0; earlier < k; ++earlier) {
        columns.col(k) -= columns.col(earlier).dot(columns.col(k)) * columns.col(earlier);
      }
      const float norm = columns.col(k).norm();
      columns.col(k) *= norm > 1e-18f ? 1 / norm : 0.0f;
    }
  }
  return columns;
}

}  // namespace

void standardise(const Features& features, Rows<float> out, std::span<double> means,
                 std::span<double> scales) {
  std::visit([&](auto rows) { standardise_rows(rows, out, means.data(), scales.data()); },
             features.values);
}

void principal_scores(const Context& context, ConstRows centred, ConstRows directions,
                      Rows<float> scores) {
  // The products are too narrow for Eigen's tiles, so each is an affine map of rows.
  const Singles flipped = transposed(centred).transpose();
  const ConstRows columns{flipped.data(), centred.cols, centred.rows};
  const std::vector<float> no_bias(directions.cols);
  const auto multiply = [&](ConstRows rows, const RowSingles& by, RowSingles& product) {
    product.resize(rows.rows, by.cols());
    embed(context, rows, {by.data(), by.rows(), by.cols()}, no_bias,
          {product.data(), rows.rows, by.cols()});
  };
  RowSingles axes = transposed(directions).transpose(), along;
  for (int step = 0; step < kPowerSteps; ++step) {
    context.poll();
    multiply(centred, axes, along);
    multiply(columns, along, axes);
    axes = orthonormalised(axes);
  }
  multiply(centred, axes, along);
  const Matrix precise = along.cast<double>();
  const Eigen::SelfAdjointEigenSolver<Matrix> solver(precise.transpose() * precise);
  const Singles rotation = solver.eigenvectors().rowwise().reverse().cast<float>();
  Eigen::Map<Singles>(scores.data, scores.cols, scores.rows) =
      rotation.transpose() * along.transpose();
}

void ridge_path(const Context& context, ConstRows features, ConstRows targets,
                std::span<const double> penalties, std::span<float> weights,
                std::span<float> held_out) {
  const Index rows = features.rows, width = features.cols, outputs = targets.cols;
  const auto count = static_cast<double>(rows);
  const bool tall = rows > width;
  const Index size = tall ? width : rows;
  const Matrix inputs = transposed(features).cast<double>();
  const Matrix wanted = transposed(targets).cast<double>().transpose();
  Matrix gram = Matrix::Zero(size, size);
  if (tall) {
    gram.selfadjointView<Eigen::Lower>().rankUpdate(inputs);
  } else {
    gram.selfadjointView<Eigen::Lower>().rankUpdate(inputs.transpose());
  }
  const Matrix right = tall ? Matrix(inputs * wanted) : wanted;
  Matrix solved, solution, residuals;
  Eigen::ArrayXd slack;
  for (Index k = 0; k < std::ssize(penalties); ++k) {
    context.poll();
    const Eigen::LLT<Matrix> factors(gram + penalties[k] * Matrix::Identity(size, size));
    const Matrix inverse_root = factors.matrixL().solve(Matrix::Identity(size, size));
    const Matrix combination = inverse_root.transpose() * (inverse_root * right);
    if (tall) {
      solved.noalias() = inverse_root.triangularView<Eigen::Lower>() * inputs;
      slack = 1 - solved.colwise().squaredNorm().array();
      solution = combination;
      residuals = wanted - inputs.transpose() * solution;
    } else {
      slack = penalties[k] * inverse_root.colwise().squaredNorm().array();
      solution.noalias() = inputs * combination;
      residuals = penalties[k] * combination;
    }
    slack = (slack - 1 / count).max(1e-12);
    Eigen::Map<Singles>(weights.data() + k * width * outputs, outputs, width) =
        solution.transpose().cast<float>();
    Eigen::Map<Singles>(held_out.data() + k * rows * outputs, outputs, rows) =
        (wanted.array() * (count / (count - 1)) - residuals.array().colwise() / slack)
            .transpose()
            .cast<float>();
  }
}

}  // namespace pcid
