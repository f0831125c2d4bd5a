#include "pcid/beliefs.hpp"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <vector>

namespace pcid {
namespace {

Index first_largest(const float* values, Index count) {
  Index best = 0;
  float largest = values[0];
  for (Index index = 1; index < count; ++index) {
    best = values[index] > largest ? index : best;
    largest = std::max(largest, values[index]);
  }
  return best;
}

}  // namespace

bool act_on_beliefs(const Context& context, const Features& features, const AffineMap& scores,
                    std::span<const float> margins, AdvantageTables advantages, Indices tasks,
                    std::span<Index> states, std::span<Index> actions) {
  const Index n_states = scores.outputs(), n_actions = advantages.n_actions;
  std::atomic<bool> finite = true;
  for_each_range(context, std::ssize(tasks), features.cols, [&](Index begin, Index end) {
    std::vector<float> scratch(n_actions + kRangeAlignment * scores.padded_outputs());
    float* const expected = scratch.data();
    const Rows<float> tile{expected + n_actions, kRangeAlignment, scores.padded_outputs()};
    for (Index row = begin; row < end; ++row) {
      if (row % kRangeAlignment == 0)
        scores.apply(features, row, std::min(row + kRangeAlignment, end), tile.data);
      const float* score = tile[row % kRangeAlignment];
      const Index best = first_largest(score, n_states);
      const float* table = advantages.tables[tasks[row]];
      std::copy_n(table + best * n_actions, n_actions, expected);
      const float least_heard = score[best] - kBeliefRange,
                  least_rival = score[best] - margins[best];
      int heard = 0, rivals = 0, lost = 0;
      for (Index state = 0; state < n_states; ++state) {
        heard += score[state] > least_heard;
        rivals += score[state] > least_rival;
        lost += !std::isfinite(score[state]);
      }
      for (Index state = 0; heard > 1 && state < n_states; ++state) {
        if (state == best || !(score[state] > least_heard)) continue;
        const float belief = std::exp(score[state] - score[best]);
        for (Index action = 0; action < n_actions; ++action) {
          expected[action] += belief * table[state * n_actions + action];
        }
      }
      if (lost) finite = false;
      states[row] = rivals > 1 ? -1 : best;
      actions[row] = first_largest(expected, n_actions);
    }
  });
  return finite;
}

}  // namespace pcid
