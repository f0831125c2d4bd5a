#include "pcid/likeliest.hpp"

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

bool likeliest(const Context& context, const Features& table, Indices rows, ConstRows weights,
               std::span<const float> bias, std::span<const float> floors,
               Rows<std::int32_t> classes, Rows<float> best_scores) {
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
      const float* const own = &scores(0, at);
      float* const kept = best_scores[first + at];
      std::int32_t* const names = classes[first + at];
      const Index last = classes.cols - 1;
      std::fill_n(kept, classes.cols, kLowest);
      std::fill_n(names, classes.cols, 0);
      int lost = 0;
      for (Index k = 0; k < weights.cols; ++k) lost += !std::isfinite(own[k]);
      if (lost) finite = false;
      for (Index k = 0; k < weights.cols; ++k) {
        if (!(own[k] > kept[last])) continue;
        Index place = last;
        for (; place > 0 && own[k] > kept[place - 1]; --place) {
          kept[place] = kept[place - 1];
          names[place] = names[place - 1];
        }
        kept[place] = own[k];
        names[place] = static_cast<std::int32_t>(k);
      }
      for (Index k = 0; k <= last; ++k) kept[k] -= floors[names[0]];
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
