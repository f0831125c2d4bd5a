#include "pcid/moments.hpp"

#include <algorithm>
#include <cmath>
#include <vector>

#include "gathering.hpp"

namespace pcid {

void move_sums(const Context& context, const Features& table, Indices rows, Indices sources,
               Indices targets, Rows<double> sums) {
  // Each thread has its own groups and takes the rows in order, so the rounding is the same.
  constexpr Index kFewestValues = 1 << 18;
  const Index shares = std::ssize(rows) * table.cols < kFewestValues ? 1 : context.threads;
  for_each_task(context, shares, [&](Index share) {
    std::vector<float> spare(table.cols);
    const auto is_own = [&](Index group) {
      return group >= 0 && (shares == 1 || group % shares == share);
    };
    for (Index at = 0; at < std::ssize(rows); ++at) {
      const Index source = sources.empty() ? -1 : sources[at], target = targets[at];
      if (source == target || !(is_own(source) || is_own(target))) continue;
      const float* __restrict row = row_as_floats(table, rows, at, spare.data());
      for (const auto& [group, sign] : {std::pair{source, -1.0}, std::pair{target, 1.0}}) {
        if (!is_own(group)) continue;
        double* __restrict sum = sums[group];
        for (Index col = 0; col < table.cols; ++col) sum[col] += sign * row[col];
      }
    }
  });
}

void scaled_residuals(const Features& table, Indices rows, Indices labels, Rows<const double> means,
                      std::span<const double> floors, Rows<float> out, std::span<double> scales) {
  double* const __restrict factors = scales.data();
  std::ranges::fill(scales, 0.0);
  std::vector<float> spare(table.cols);
  for (Index at = 0; at < out.rows; ++at) {
    const float* __restrict row = row_as_floats(table, rows, at, spare.data());
    const double* __restrict mean = means[labels[at]];
    float* __restrict residual = out[at];
    for (Index col = 0; col < out.cols; ++col) {
      const double gap = row[col] - mean[col];
      residual[col] = static_cast<float>(gap);
      factors[col] += gap * gap;
    }
  }
  for (Index col = 0; col < out.cols; ++col) {
    const double variance = factors[col] / static_cast<double>(out.rows) + floors[col];
    factors[col] = variance > 0 ? 1 / std::sqrt(variance) : 0.0;
  }
  for (Index at = out.rows; at-- > 0;) {  // The last rows are still in the cache.
    float* __restrict residual = out[at];
    for (Index col = 0; col < out.cols; ++col) {
      residual[col] = static_cast<float>(residual[col] * factors[col]);
    }
  }
}

}  // namespace pcid
