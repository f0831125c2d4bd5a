#include "pcid/least_squares.hpp"

#include <Eigen/Cholesky>
#include <Eigen/Core>
#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <functional>
#include <numeric>
#include <type_traits>
#include <vector>

#include "eigen_views.hpp"

namespace pcid {
namespace {

using Matrix = Eigen::MatrixXd;
using Vector = Eigen::VectorXd;
using RowMatrix = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

constexpr Index kBlock = 256;
constexpr Index kParts = 4;
constexpr Index kWidestShared = 1024;            // Each part has its own Gram matrix.
constexpr Index kFewestValuesToShare = 1 << 16;  // Less is done before another thread wakes.

template <class T>
Vector column_means(Rows<const T> rows) {
  // A block of bytes has exact sums in 16 bits, of which a vector holds many more.
  using Partial = std::conditional_t<std::is_integral_v<T>, std::uint16_t, double>;
  const Index block = std::is_integral_v<T> ? kBlock : rows.rows;
  Vector sums = Vector::Zero(rows.cols);
  for (Index first = 0; first < rows.rows; first += block) {
    std::vector<Partial> partial(rows.cols);
    Partial* const __restrict own = partial.data();
    for (Index row = first; row < std::min(first + block, rows.rows); ++row) {
      for (Index col = 0; col < rows.cols; ++col) own[col] += rows[row][col];
    }
    for (Index col = 0; col < rows.cols; ++col) sums[col] += own[col];
  }
  return sums / static_cast<double>(rows.rows);
}

// A constant feature gets scale zero, and so no weight.
Vector inverse_roots(const Vector& squares) {
  return squares.unaryExpr([](double square) { return square > 0 ? 1 / std::sqrt(square) : 0.0; });
}

// Cholesky factorisation with diagonal pivoting, in the lower triangle. Returns the rank. Eigen's
// own LDLT pivots on the original diagonal, so it does not reveal the rank, and cannot be polled.
Index factorise(const Context& context, Matrix& gram,
                Eigen::Transpositions<Eigen::Dynamic>& swaps) {
  const Index size = gram.rows();
  Vector remaining = gram.diagonal();
  const double cutoff = kRankCutoff * remaining.maxCoeff();
  swaps.setIdentity();
  for (Index k = 0; k < size; ++k) {
    context.poll();
    Eigen::Index pivot = 0;
    if (!(remaining.tail(size - k).maxCoeff(&pivot) > cutoff)) return k;
    pivot += k;
    swaps[k] = static_cast<int>(pivot);
    gram.row(k).swap(gram.row(pivot));
    gram.col(k).swap(gram.col(pivot));
    std::swap(remaining[k], remaining[pivot]);
    const Index below = size - k - 1;
    gram(k, k) = std::sqrt(remaining[k]);
    auto column = gram.col(k).tail(below);
    column.noalias() -= gram.bottomLeftCorner(below, k) * gram.row(k).head(k).transpose();
    column /= gram(k, k);
    remaining.tail(below) -= column.cwiseAbs2();
  }
  return size;
}

// The pseudo-inverse of `gram`, whose lower triangle is filled, times `right`.
Matrix solve_minimum_norm(const Context& context, Matrix gram, Matrix right) {
  gram.triangularView<Eigen::StrictlyUpper>() = gram.transpose();
  Eigen::Transpositions<Eigen::Dynamic> swaps(gram.rows());
  const Index rank = factorise(context, gram, swaps);
  if (rank == 0) return Matrix::Zero(right.rows(), right.cols());
  const Index nullity = gram.rows() - rank;
  const Matrix factor = gram.topLeftCorner(rank, rank);
  const auto lower = factor.triangularView<Eigen::Lower>();

  Matrix null_space(gram.rows(), nullity);
  Eigen::LLT<Matrix> null_solver;
  if (nullity > 0) {
    Matrix dependence = -gram.bottomLeftCorner(nullity, rank).transpose();
    lower.transpose().solveInPlace(dependence);
    null_space << dependence, Matrix::Identity(nullity, nullity);
    context.poll();
    null_solver.compute(null_space.transpose() * null_space);
  }
  const auto remove_null_part = [&] {
    if (nullity > 0) right -= null_space * null_solver.solve(null_space.transpose() * right);
  };

  right = swaps * right;
  remove_null_part();
  Matrix basic = right.topRows(rank);
  lower.solveInPlace(basic);
  lower.transpose().solveInPlace(basic);
  right.topRows(rank) = basic;
  right.bottomRows(nullity).setZero();
  remove_null_part();
  return swaps.transpose() * right;
}

template <class T>
struct Problem {
  Rows<const T> features;
  ConstRows targets;
  Vector feature_means;
  Vector target_means;
  bool standardise;
};

struct Sums {
  Matrix gram;  // Its lower triangle.
  Matrix right;
};

// Adds a block of rows, centred.
void accumulate(const Problem<float>& problem, Index first, Index last, Sums& sums) {
  const Matrix features = transposed(problem.features.slice(first, last)).cast<double>().colwise() -
                          problem.feature_means;
  const Matrix targets = transposed(problem.targets.slice(first, last)).cast<double>().colwise() -
                         problem.target_means;
  sums.gram.selfadjointView<Eigen::Lower>().rankUpdate(features);
  sums.right.noalias() += features * targets.transpose();
}

using BitColumn = std::array<std::uint64_t, kBlock / 64>;

// Each column of a block of zeros and ones.
std::vector<BitColumn> as_bits(const ByteRows block) {
  const Index width = block.cols;
  std::vector<BitColumn> columns(width);
  std::vector<std::uint16_t> some_rows(width);
  for (Index first = 0; first < block.rows; first += 16) {
    std::uint16_t* const __restrict packed = some_rows.data();
    std::fill_n(packed, width, 0);
    for (Index row = first; row < std::min(first + 16, block.rows); ++row) {
      const std::uint8_t* const bits = block[row];
      for (Index col = 0; col < width; ++col) packed[col] = 2 * packed[col] + bits[col];
    }
    for (Index col = 0; col < width; ++col)
      columns[col][first / 64] |= std::uint64_t{packed[col]} << first % 64;
  }
  return columns;
}

// Among zeros and ones, a product of two columns is the number of bits that they have in common.
void add_products(const BitColumn own, std::span<const BitColumn> others, double* sums) {
  for (const BitColumn& other : others) {
    int common = 0;
    for (std::size_t word = 0; word < own.size(); ++word)
      common += std::popcount(own[word] & other[word]);
    *sums++ += common;
  }
}

// False, with nothing added, unless every target is 0 or 1.
bool add_products_with_targets(std::span<const BitColumn> columns, ConstRows targets,
                               Matrix& right) {
  std::vector<std::uint8_t> ones(targets.rows * targets.cols);
  std::uint8_t* const __restrict is_one = ones.data();
  int others = 0;
  for (Index at = 0, count = std::ssize(ones); at < count; ++at) {
    is_one[at] = targets.data[at] == 1;
    others |= (targets.data[at] != 1) & (targets.data[at] != 0);
  }
  if (others) return false;
  const auto outputs = as_bits({ones.data(), targets.rows, targets.cols});
  for (Index output = 0; output < targets.cols; ++output)
    add_products(outputs[output], columns, &right(0, output));
  return true;
}

// Adds a block of rows, not centred: their products are then exact in single precision, which is
// twice as fast.
void accumulate(const Problem<std::uint8_t>& problem, Index first, Index last, Sums& sums) {
  static_assert(kBlock * 255 * 255 < 1 << 24);
  const ByteRows block = problem.features.slice(first, last);
  const Index width = block.cols;
  if (std::accumulate(block[0], block[block.rows], std::uint8_t{0}, std::bit_or<std::uint8_t>{}) <=
      1) {
    const auto columns = as_bits(block);
    for (Index col = 0; col < width; ++col)
      add_products(columns[col], std::span(columns).subspan(col), &sums.gram(col, col));
    if (add_products_with_targets(columns, problem.targets.slice(first, last), sums.right)) return;
  } else {
    Eigen::MatrixXf features(width, block.rows), products = Eigen::MatrixXf::Zero(width, width);
    std::copy(block[0], block[block.rows], features.data());
    products.selfadjointView<Eigen::Lower>().rankUpdate(features);
    sums.gram += products.cast<double>();
  }
  // Targets are mostly zeros. Listing the others first avoids a branch that cannot be predicted.
  std::vector<Index> outputs(sums.right.cols());
  for (Index row = first; row < last; ++row) {
    const float* const targets = problem.targets[row];
    Index count = 0;
    for (Index output = 0; output < sums.right.cols(); ++output) {
      outputs[count] = output;
      count += targets[output] != 0;
    }
    const std::uint8_t* const values = problem.features[row];
    for (const Index output : std::span(outputs).first(count)) {
      double* const __restrict right = &sums.right(0, output);
      const double target = targets[output];
      for (Index col = 0; col < width; ++col) right[col] += target * values[col];
    }
  }
}

// With at least as many rows as features: the normal equations.
template <class T>
Matrix solve_tall(const Context& context, const Problem<T>& problem) {
  const Index rows = problem.features.rows, width = problem.features.cols;
  // The blocks are dealt out the same way for any number of threads, and so round the same way.
  const Index n_parts = width > kWidestShared ? 1 : std::min(kParts, ceil_div(rows, kBlock));
  std::vector<Sums> parts(n_parts,
                          {Matrix::Zero(width, width), Matrix::Zero(width, problem.targets.cols)});
  const Context sharing{rows * width < kFewestValuesToShare ? 1 : context.threads};
  for (Index round = 0; round < rows; round += n_parts * kBlock) {
    context.poll();
    const Index count = std::min(n_parts * kBlock, rows - round);
    for_each_task(sharing, n_parts, [&](Index part) {
      const Index first = round + count * part / n_parts,
                  last = round + count * (part + 1) / n_parts;
      if (first < last) accumulate(problem, first, last, parts[part]);
    });
  }
  Matrix& gram = parts[0].gram;
  Matrix& right = parts[0].right;
  for (Index part = 1; part < n_parts; ++part) {
    gram += parts[part].gram;
    right += parts[part].right;
  }
  if constexpr (std::is_same_v<T, std::uint8_t>) {
    const Vector totals = problem.feature_means * static_cast<double>(rows);
    gram.noalias() -= totals * problem.feature_means.transpose();
    right.noalias() -= totals * problem.target_means.transpose();
  }
  const Vector scale = problem.standardise ? inverse_roots(gram.diagonal()) : Vector::Ones(width);
  gram = scale.asDiagonal() * gram * scale.asDiagonal();
  return scale.asDiagonal() *
         solve_minimum_norm(context, std::move(gram), scale.asDiagonal() * right);
}

// With more features than rows: the same solution through the smaller Gram matrix of the rows.
template <class T>
Matrix solve_wide(const Context& context, const Problem<T>& problem) {
  const Index rows = problem.features.rows;
  const Index width = problem.features.cols;
  Matrix features =
      transposed(problem.features).template cast<double>().colwise() - problem.feature_means;
  const Vector scale =
      problem.standardise ? inverse_roots(features.rowwise().squaredNorm()) : Vector::Ones(width);
  features = scale.asDiagonal() * features;
  Matrix gram = Matrix::Zero(rows, rows);
  for (Index first = 0; first < width; first += kBlock) {
    context.poll();
    const Matrix block = features.middleRows(first, std::min(kBlock, width - first)).transpose();
    gram.selfadjointView<Eigen::Lower>().rankUpdate(block);
  }
  Matrix right =
      (transposed(problem.targets).template cast<double>().colwise() - problem.target_means)
          .transpose();
  const Matrix combination = solve_minimum_norm(context, std::move(gram), std::move(right));
  return scale.asDiagonal() * Matrix(features * combination);
}

template <class T>
void solve(const Context& context, Rows<const T> features, ConstRows targets, bool intercept,
           Rows<double> weights, std::span<double> bias) {
  const auto centre = [&](auto rows) {
    return intercept ? column_means(rows) : Vector::Zero(rows.cols);
  };
  const Problem<T> problem{features, targets, centre(features), centre(targets), intercept};
  const Matrix solution =
      features.rows >= features.cols ? solve_tall(context, problem) : solve_wide(context, problem);
  Eigen::Map<RowMatrix>(weights.data, weights.rows, weights.cols) = solution;
  Eigen::Map<Vector>(bias.data(), std::ssize(bias)) =
      problem.target_means - solution.transpose() * problem.feature_means;
}

}  // namespace

void least_squares(const Context& context, const Features& features, ConstRows targets,
                   bool intercept, Rows<double> weights, std::span<double> bias) {
  std::visit([&](auto rows) { solve(context, rows, targets, intercept, weights, bias); },
             features.values);
}

}  // namespace pcid
