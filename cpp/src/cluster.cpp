#include "pcid/cluster.hpp"

#include <algorithm>
#include <cmath>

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

}  // namespace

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
