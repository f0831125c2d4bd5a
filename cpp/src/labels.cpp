#include "pcid/labels.hpp"

#include <algorithm>
#include <cmath>
#include <vector>

namespace pcid {

void squared_distances(Rows<const double> points, Rows<const double> centres, Rows<double> out) {
  // The sums of many points run side by side.
  constexpr Index kTile = 16;
  std::vector<double> columns(points.cols * kTile);
  for (Index first = 0; first < points.rows; first += kTile) {
    const Index rows = std::min(kTile, points.rows - first);
    for (Index row = 0; row < rows; ++row) {
      for (Index col = 0; col < points.cols; ++col)
        columns[col * kTile + row] = points[first + row][col];
    }
    for (Index centre = 0; centre < centres.rows; ++centre) {
      double sums[kTile] = {};
      for (Index col = 0; col < points.cols; ++col) {
        for (Index row = 0; row < kTile; ++row) {
          const double gap = columns[col * kTile + row] - centres[centre][col];
          sums[row] += gap * gap;
        }
      }
      for (Index row = 0; row < rows; ++row) out[first + row][centre] = sums[row];
    }
  }
}

void informed_labels(Rows<const double> distances, Cells past, Cells future, double trust,
                     std::span<Index> labels) {
  const Index classes = distances.cols;
  const Index n_groups = future.groups.empty() ? 0 : *std::ranges::max_element(future.groups) + 1;
  std::vector<double> overall(classes, 1e-3), by_past((past.groups.size() + 1) * classes),
      by_future(future.groups.size() * classes), by_group(n_groups * classes);
  const auto past_of = [&](Index row) {
    return std::max<Index>(past.of_row[row] + 1, 0) * classes;
  };
  for (Index row = 0; row < distances.rows; ++row) {
    const Index nearest = std::min_element(distances[row], distances[row + 1]) - distances[row];
    labels[row] = nearest;
    overall[nearest] += 1 / static_cast<double>(distances.rows);
    ++by_past[past_of(row) + nearest];
    if (const Index cell = future.of_row[row]; cell >= 0) {
      ++by_future[cell * classes + nearest];
      ++by_group[future.groups[cell] * classes + nearest];
    }
  }
  for (Index row = 0; row < distances.rows; ++row) {
    const Index nearest = labels[row], cell = future.of_row[row];
    double best = 0;
    for (Index k = 0; k < classes; ++k) {
      const double others = overall[k] - (k == nearest);
      double weight = by_past[past_of(row) + k] + others;
      if (cell >= 0) {
        weight *= (by_future[cell * classes + k] + others) /
                  (by_group[future.groups[cell] * classes + k] + others);
      }
      const double behind =
          std::min({(distances[row][k] - distances[row][nearest]) / 2, trust, 700.0});
      if (k != nearest) weight *= std::exp(-behind);
      if (weight > best) {
        best = weight;
        labels[row] = k;
      }
    }
  }
}

}  // namespace pcid
