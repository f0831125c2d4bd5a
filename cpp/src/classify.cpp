#include "pcid/classify.hpp"

#include <Eigen/Core>
#include <algorithm>
#include <atomic>
#include <cmath>
#include <limits>
#include <optional>

#include "eigen_views.hpp"
#include "gathering.hpp"
#include "pcid/affine.hpp"

namespace pcid {

bool best_two(const Context& context, const Features& table, Indices rows, ConstRows weights,
              std::span<const float> bias, std::span<Index> best, std::span<Index> second,
              std::span<float> leads) {
  // The blocks are the same on any number of threads, and so is their rounding.
  constexpr Index kBlockRows = 192, kBlocksBetweenPolls = 16;
  constexpr float kLowest = -std::numeric_limits<float>::infinity();
  const Index count = std::ssize(rows), blocks = ceil_div(count, kBlockRows);
  // Eigen's tiles are this many classes tall, and slow with fewer.
  constexpr Index kFewClasses = 24;
  std::optional<AffineMap> few;
  if (weights.cols < kFewClasses) few.emplace(weights, bias);
  std::atomic<bool> finite = true;
  const auto classify_block = [&](Index block) {
    const Index first = block * kBlockRows, size = std::min(kBlockRows, count - first);
    Eigen::MatrixXf inputs(table.cols, size),
        scores(few ? few->padded_outputs() : weights.cols, size);
    for (Index at = 0; at < size; ++at) {
      float* const to = &inputs(0, at);
      const float* const row = row_as_floats(table, rows, first + at, to);
      if (row != to) std::copy_n(row, table.cols, to);
    }
    if (few) {
      few->apply(ConstRows{inputs.data(), size, table.cols}, scores.data());
    } else {
      scores.noalias() = transposed(weights) * inputs;
      scores.colwise() += Eigen::Map<const Eigen::VectorXf>(bias.data(), weights.cols);
    }
    for (Index at = 0; at < size; ++at) {
      Index winner = 0, runner_up = 1;
      float highest = kLowest, next = kLowest, nan_unless_finite = 0;
      for (Index k = 0; k < weights.cols; ++k) {
        const float score = scores(k, at);
        nan_unless_finite += score - score;
        if (!(score > next)) continue;
        runner_up = score > highest ? winner : k;
        winner = score > highest ? k : winner;
        next = std::min(score, highest);
        highest = std::max(score, highest);
      }
      if (std::isnan(nan_unless_finite)) finite = false;
      best[first + at] = winner;
      second[first + at] = runner_up;
      leads[first + at] = highest - next;
    }
  };
  for (Index first = 0; first < blocks; first += kBlocksBetweenPolls) {
    context.poll();
    for_each_task(context, std::min(kBlocksBetweenPolls, blocks - first),
                  [&](Index task) { classify_block(first + task); });
  }
  return finite;
}

}  // namespace pcid
