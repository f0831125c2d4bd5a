#include "pcid/classify.hpp"

#include <Eigen/Core>
#include <algorithm>
#include <atomic>
#include <cmath>
#include <limits>

#include "eigen_views.hpp"

namespace pcid {

bool best_two(const Context& context, const Features& table, Indices rows, ConstRows weights,
              std::span<const float> bias, std::span<Index> best, std::span<Index> second,
              std::span<float> leads) {
  // The blocks are the same on any number of threads, and so is their rounding.
  constexpr Index kBlockRows = 192, kBlocksBetweenPolls = 16;
  constexpr float kLowest = -std::numeric_limits<float>::infinity();
  const Index count = std::ssize(rows), blocks = ceil_div(count, kBlockRows);
  std::atomic<bool> finite = true;
  const auto classify_block = [&](Index block) {
    const Index first = block * kBlockRows, size = std::min(kBlockRows, count - first);
    Eigen::MatrixXf inputs(table.cols, size), scores(weights.cols, size);
    const auto gather = [&](auto values) {
      for (Index at = 0; at < size; ++at) {
        std::copy_n(values[rows[first + at]], table.cols, &inputs(0, at));
      }
    };
    std::visit(gather, table.values);
    scores.noalias() = transposed(weights) * inputs;
    for (Index at = 0; at < size; ++at) {
      Index winner = 0, runner_up = 1;
      float highest = kLowest, next = kLowest, nan_unless_finite = 0;
      for (Index k = 0; k < weights.cols; ++k) {
        const float score = scores(k, at) + bias[k];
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
