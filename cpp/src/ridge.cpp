#include "pcid/ridge.hpp"

#include <Eigen/Cholesky>
#include <Eigen/Core>
#include <algorithm>
#include <vector>

#include "eigen_views.hpp"

namespace pcid {
namespace {

using Matrix = Eigen::MatrixXd;
using Singles = Eigen::MatrixXf;

struct Fold {
  std::vector<Index> rows;
  Singles inputs;  // A column for each row, which ends with a 1 for the intercept.
  Matrix gram;     // Its lower triangle.
  Matrix right;    // Outputs × inputs.

  void sum_up(ConstRows features, ConstRows targets) {
    inputs.resize(features.cols + 1, std::ssize(rows));
    Matrix wanted(targets.cols, std::ssize(rows));
    for (Index own = 0; own < std::ssize(rows); ++own) {
      inputs.col(own) << transposed(features).col(rows[own]), 1.0f;
      wanted.col(own) = transposed(targets).col(rows[own]).cast<double>();
    }
    const Matrix precise = inputs.cast<double>();
    gram.setZero(inputs.rows(), inputs.rows());
    gram.selfadjointView<Eigen::Lower>().rankUpdate(precise);
    right.noalias() = wanted * precise.transpose();
  }
};

}  // namespace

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
  Singles solved;
  Matrix solution, residuals;
  Eigen::ArrayXd slack;
  for (Index k = 0; k < std::ssize(penalties); ++k) {
    context.poll();
    const Eigen::LLT<Matrix> factors(gram + penalties[k] * Matrix::Identity(size, size));
    const Matrix inverse_root = factors.matrixL().solve(Matrix::Identity(size, size));
    const Matrix combination = inverse_root.transpose() * (inverse_root * right);
    if (tall) {
      // The largest product, and single precision is enough for it.
      const Singles single_root = inverse_root.cast<float>();
      solved.noalias() = single_root.triangularView<Eigen::Lower>() * transposed(features);
      slack = 1 - solved.colwise().squaredNorm().cast<double>().array();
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

void cross_fit(const Context& context, ConstRows features, ConstRows targets, Indices folds,
               Index n_folds, double penalty, Rows<float> predictions) {
  const Index width = features.cols;
  std::vector<Fold> parts(n_folds);
  for (Index row = 0; row < features.rows; ++row) parts[folds[row]].rows.push_back(row);
  std::erase_if(parts, [](const Fold& part) { return part.rows.empty(); });
  for_each_task(context, std::ssize(parts),
                [&](Index part) { parts[part].sum_up(features, targets); });
  context.poll();
  for_each_task(context, std::ssize(parts), [&](Index part) {
    const Fold& held = parts[part];
    Matrix gram = Matrix::Zero(width + 1, width + 1),
           weights = Matrix::Zero(targets.cols, width + 1);
    for (const Fold& other : parts) {
      if (&other == &held) continue;
      gram.triangularView<Eigen::Lower>() += other.gram;
      weights += other.right;
    }
    gram.diagonal().head(width).array() += penalty;
    const Eigen::LLT<Eigen::Ref<Matrix>> factors(gram);
    factors.matrixU().solveInPlace<Eigen::OnTheRight>(weights);
    factors.matrixL().solveInPlace<Eigen::OnTheRight>(weights);
    const Singles predicted = Singles(weights.cast<float>()) * held.inputs;
    for (Index own = 0; own < std::ssize(held.rows); ++own) {
      std::copy_n(&predicted(0, own), targets.cols, predictions[held.rows[own]]);
    }
  });
}

}  // namespace pcid
