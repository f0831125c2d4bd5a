#include "pcid/point_based.hpp"

#include <algorithm>
#include <map>
#include <utility>
#include <vector>

namespace pcid {
namespace {

using Groups = std::map<Index, std::vector<Index>>;

// The column of `vectors` that is worth most to each of the weights that `ahead` gives `states`.
std::vector<int> best_columns(const std::vector<Index>& states, Rows<float> ahead,
                              ConstRows vectors) {
  std::vector<int> best(ahead.cols);
  std::vector<float> most(ahead.cols), worth(ahead.cols);
  for (int column = 0; column < vectors.cols; ++column) {
    // A symbol with few beliefs repeats its last one.
    const auto repeats = [&](Index s) { return vectors[s][column] == vectors[s][column - 1]; };
    if (column > 0 && std::ranges::all_of(states, repeats)) continue;
    std::ranges::fill(worth, 0.0f);
    for (const Index state : states) {
      const float value = vectors[state][column], *const weights = ahead[state];
      for (Index point = 0; point < ahead.cols; ++point) worth[point] += weights[point] * value;
    }
    for (Index point = 0; point < ahead.cols; ++point) {
      const bool better = column == 0 || worth[point] > most[point];
      most[point] = better ? worth[point] : most[point];
      best[point] = better ? column : best[point];
    }
  }
  return best;
}

}  // namespace

void back_up_beliefs(const Context& context, const BeliefLevel& level, ConstRows points,
                     ConstRows vectors, Rows<float> values) {
  const Index n_actions = level.rewards.cols, n_points = points.cols;
  Groups clones;
  for (Index state = 0; state < points.rows; ++state) clones[level.shown[state]].push_back(state);
  std::vector<float> buffer(vectors.rows * n_points);
  std::vector<char> reached(vectors.rows);
  const Rows<float> ahead{buffer.data(), vectors.rows, n_points};
  for (const auto& [symbol, states] : clones) {
    context.poll();
    for (Index action = 0; action < n_actions; ++action) {
      const auto for_each_move = [&, &own = states](const auto& visit) {
        for (const Index state : own) {
          const Index row = state * n_actions + action;
          for (Index at = level.row_starts[row]; at < level.row_starts[row + 1]; ++at) {
            visit(state, level.successors[at], static_cast<float>(level.chances[at]));
          }
        }
      };
      Groups outcomes;
      for_each_move([&](Index state, Index next, float chance) {
        if (!std::exchange(reached[next], 1)) {
          outcomes[level.shown_next[next]].push_back(next);
          std::fill_n(ahead[next], n_points, 0.0f);
        }
        for (Index at = 0; at < n_points; ++at) ahead[next][at] += chance * points[state][at];
      });
      // From here on `ahead` has each next state's value under the chosen columns.
      for (const auto& [seen, nexts] : outcomes) {
        const std::vector<int> best = best_columns(nexts, ahead, vectors);
        for (const Index next : nexts) {
          reached[next] = 0;
          for (Index at = 0; at < n_points; ++at) ahead[next][at] = vectors[next][best[at]];
        }
      }
      for (const Index state : states) {
        const auto paid = static_cast<float>(level.rewards[state][action]);
        std::fill_n(values[state] + action * n_points, n_points, paid);
      }
      for_each_move([&](Index state, Index next, float chance) {
        float* const own = values[state] + action * n_points;
        for (Index at = 0; at < n_points; ++at) own[at] += chance * ahead[next][at];
      });
    }
  }
}

}  // namespace pcid
