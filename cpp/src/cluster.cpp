#include "pcid/cluster.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

namespace pcid {
namespace {

// Summed distances closer than this share of the threshold are a tie.
constexpr double kSpreadTolerance = 1e-6;

class Neighbourhoods {
 public:
  Neighbourhoods(ConstRows points, double threshold)
      : count(points.rows),
        spread(points.rows),
        distances(points.rows),
        points_(points),
        threshold_(threshold),
        columns_(points.rows * points.cols) {
    for (Index row = 0; row < points.rows; ++row) {
      for (Index col = 0; col < points.cols; ++col) {
        columns_[col * points.rows + row] = points[row][col];
      }
    }
  }

  // Fills `distances` from `point`.
  void measure(Index point) {
    std::ranges::fill(distances, 0.0);
    for (Index col = 0; col < points_.cols; ++col) {
      const double own = points_[point][col];
      const double* column = &columns_[col * points_.rows];
      for (Index row = 0; row < points_.rows; ++row) distances[row] += std::abs(column[row] - own);
    }
  }

  // Adds `point` to the neighbourhoods that it lies in, or with a `sign` of −1 takes it out.
  void include(Index point, double sign) {
    measure(point);
    for (Index row = 0; row < points_.rows; ++row) {
      const double weight = distances[row] <= threshold_ ? sign : 0.0;
      count[row] += weight;
      spread[row] += weight * distances[row];
    }
  }

  std::vector<double> count;
  std::vector<double> spread;
  std::vector<double> distances;

 private:
  ConstRows points_;
  double threshold_;
  std::vector<double> columns_;
};

Index most_central(const Neighbourhoods& around, const std::vector<Index>& uncovered,
                   double tolerance) {
  Index best = uncovered.front();
  for (const Index point : uncovered) {
    if (around.count[point] > around.count[best] ||
        (around.count[point] == around.count[best] && around.spread[point] < around.spread[best])) {
      best = point;
    }
  }
  for (const Index point : uncovered) {
    if (around.count[point] == around.count[best] &&
        around.spread[point] <= around.spread[best] + tolerance) {
      return point;
    }
  }
  return best;
}

// Their squared distances stay in registers.
constexpr Index kRowsAtOnce = 16;

// One of Lloyd's steps. `columns` is the points' transpose, padded. Returns the largest move.
double move_centres(Rows<const double> points, const std::vector<double>& columns,
                    Rows<double> centres, std::span<Index> sizes) {
  const Index n = points.rows;
  std::vector<double> least(n, std::numeric_limits<double>::infinity()), squares(n + kRowsAtOnce);
  std::vector<Index> nearest(n);
  for (Index centre = 0; centre < centres.rows; ++centre) {
    for (Index first = 0; first < n; first += kRowsAtOnce) {
      double sums[kRowsAtOnce] = {};
      for (Index col = 0; col < points.cols; ++col) {
        const double own = centres[centre][col], *const column = &columns[col * n + first];
#pragma GCC unroll 16
        for (Index row = 0; row < kRowsAtOnce; ++row)
          sums[row] += (column[row] - own) * (column[row] - own);
      }
      std::ranges::copy(sums, squares.begin() + first);
    }
    for (Index row = 0; row < n; ++row) {
      nearest[row] = squares[row] < least[row] ? centre : nearest[row];
      least[row] = std::min(least[row], squares[row]);
    }
  }
  std::vector<double> sums(centres.rows * points.cols);
  std::ranges::fill(sizes, 0);
  for (Index row = 0; row < n; ++row) {
    double* const __restrict sum = sums.data() + nearest[row] * points.cols;
    for (Index col = 0; col < points.cols; ++col) sum[col] += points[row][col];
    ++sizes[nearest[row]];
  }
  double largest = 0;
  for (Index at = 0; at < std::ssize(sums); ++at) {
    const double mean = sums[at] / static_cast<double>(std::max<Index>(sizes[at / points.cols], 1));
    largest = std::max(largest, std::abs(mean - centres.data[at]));
    centres.data[at] = mean;
  }
  return largest;
}

}  // namespace

void k_means_steps(const Context& context, Rows<const double> points, Index k, double tolerance,
                   Index most_steps, Rows<double> centres, std::span<Index> sizes,
                   std::span<double> previous) {
  std::vector<double> columns(points.rows * points.cols + kRowsAtOnce),
      moves(centres.rows / k, 1.0);
  for (Index row = 0; row < points.rows; ++row) {
    for (Index col = 0; col < points.cols; ++col)
      columns[col * points.rows + row] = points[row][col];
  }
  for (Index step = 0; step < most_steps; ++step) {
    std::copy(centres[0], centres[centres.rows], previous.begin());
    for (Index set = 0; set < std::ssize(moves); ++set) {
      context.poll();
      if (moves[set] == 0) continue;
      moves[set] = move_centres(points, columns, centres.slice(set * k, (set + 1) * k),
                                sizes.subspan(set * k, k));
    }
    if (std::ranges::max(moves) < tolerance) return;
  }
}

std::vector<Index> threshold_clusters(const Context& context, ConstRows points, double threshold,
                                      Index limit) {
  Neighbourhoods around(points, threshold);
  std::vector<Index> uncovered, covered, centres;
  for (Index point = 0; point < points.rows; ++point) {
    context.poll();
    around.include(point, 1);
    uncovered.push_back(point);
  }
  while (!uncovered.empty() && std::ssize(centres) < limit) {
    const Index centre = most_central(around, uncovered, kSpreadTolerance * threshold);
    centres.push_back(centre);
    around.measure(centre);
    covered.clear();
    std::erase_if(uncovered, [&](Index point) {
      // Naming the centre keeps the loop finite even when its distance to itself is NaN.
      const bool inside = point == centre || around.distances[point] <= threshold;
      if (inside) covered.push_back(point);
      return inside;
    });
    for (const Index point : covered) {
      context.poll();
      around.include(point, -1);
    }
  }
  return centres;
}

}  // namespace pcid
