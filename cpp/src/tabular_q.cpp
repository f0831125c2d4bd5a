#include "pcid/tabular_q.hpp"

#include <algorithm>
#include <cmath>
#include <vector>

namespace pcid {
namespace {

constexpr double kLastEpsilon = 0.01;
constexpr Index kStepsBetweenPolls = 1 << 14;

inline double largest(const double* values, Index count) {
  double best = values[0];
  for (Index index = 1; index < count; ++index) best = std::max(best, values[index]);
  return best;
}

// A uniform choice among the actions whose value is at least `bar`, without a branch to mispredict.
inline Index choose(const double* values, Index count, double bar, std::uint32_t bits) {
  std::uint64_t eligible = 0;
  for (Index action = 0; action < count; ++action) eligible += values[action] >= bar;
  const std::uint64_t rank = (bits * eligible) >> 32;
  Index chosen = 0;
  std::uint64_t seen = 0;
  for (Index action = 0; action + 1 < count; ++action) {
    seen += values[action] >= bar;
    chosen += seen <= rank;
  }
  return chosen;
}

}  // namespace

void q_learning(const Context& context, const LatentMdp& mdp, const QSettings settings, Key key,
                std::span<double> values, std::span<double> returns) {
  const LevelTables tables = mdp.tables;
  const Index n_actions = tables.n_actions, pairs = mdp.width * n_actions;
  const Index levels = std::ssize(values) / pairs;
  const auto horizon = static_cast<double>(levels);
  const Index poll_every = 1 + kStepsBetweenPolls / (levels * n_actions);
  std::vector<double> visits(values.size());
  Index position = 0;
  for (Index episode = 0; episode < std::ssize(returns); ++episode) {
    if (episode % poll_every == 0) context.poll();
    const double progress = static_cast<double>(episode) / settings.exploring_episodes;
    const double epsilon = settings.exploring_episodes > 0
                               ? std::max(kLastEpsilon, 1 - (1 - kLastEpsilon) * progress)
                               : 0;
    const double draw = static_cast<double>(random_word(key, position++) >> 11) * 0x1p-53;
    const Index start =
        std::ranges::count_if(mdp.start_thresholds, [&](double at) { return draw >= at; });
    Index row = start * n_actions;
    double best = largest(&values[row], n_actions), total = 0;
    for (Index level = 0; level < levels; ++level) {
      const std::uint64_t word = random_word(key, position++);
      const bool explores = unit_float(static_cast<std::uint32_t>(word >> 32)) < epsilon;
      const Index pair = row + choose(&values[row], n_actions, explores ? -HUGE_VAL : best,
                                      static_cast<std::uint32_t>(word));
      const Outcome outcome =
          draw_outcome(tables, tables.thresholds.cols, pair, random_word(key, position++));
      row = (level + 1) * pairs + outcome.next_state * n_actions;
      best = level + 1 < levels ? largest(&values[row], n_actions) : 0;
      const double count = ++visits[pair];
      const double rate =
          settings.learning_rate > 0 ? settings.learning_rate : (horizon + 1) / (horizon + count);
      const double target = outcome.reward + best + settings.bonus * std::sqrt(horizon / count);
      values[pair] = std::min(settings.ceiling, values[pair] + rate * (target - values[pair]));
      total += outcome.reward;
    }
    returns[episode] = total;
  }
}

}  // namespace pcid
