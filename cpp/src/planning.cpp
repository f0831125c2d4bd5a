#include "pcid/planning.hpp"

#include <algorithm>
#include <cmath>
#include <type_traits>
#include <vector>

namespace pcid {
namespace {

// Tasks are the innermost index throughout, so that one pass over a sparse row serves them all.
// `Count` is their number, as a constant where there is one task and those loops can vanish.
template <class Count>
class Induction {
 public:
  Induction(const SparseDynamics& dynamics, std::span<const double> rewards,
            Rows<const double> terminal_values, const Solution& solution, Count tasks)
      : dynamics_(dynamics),
        rewards_(rewards),
        solution_(solution),
        tasks_(tasks),
        values_(dynamics.width * tasks_),
        later_values_(values_.size()),
        action_values_(dynamics.n_actions * tasks_),
        shortfalls_(solution.advantages.empty() ? 0 : values_.size() * dynamics.n_actions) {
    for (Index task = 0; task < tasks_; ++task) {
      for (Index state = 0; state < dynamics.width; ++state) {
        values_[state * tasks_ + task] = terminal_values[task][state];
      }
    }
  }

  void step_back_to(Index level) {
    values_.swap(later_values_);
    for (Index state = 0; state < dynamics_.width; ++state) {
      value_actions(level, state);
      choose_actions(level, state);
    }
    if (!shortfalls_.empty()) write_advantages(level);
  }

  void write_values() const {
    for (Index task = 0; task < tasks_; ++task) {
      for (Index state = 0; state < dynamics_.width; ++state) {
        solution_.values[task][state] = values_[state * tasks_ + task];
      }
    }
  }

 private:
  void value_actions(Index level, Index state) {
    for (Index action = 0; action < dynamics_.n_actions; ++action) {
      const Index pair = (level * dynamics_.width + state) * dynamics_.n_actions + action;
      double* expected = action_values_.data() + action * tasks_;
      const double reward = rewards_.empty() ? 0.0 : rewards_[pair];
      for (Index task = 0; task < tasks_; ++task) expected[task] = reward;
      for (Index k = dynamics_.row_starts[pair]; k < dynamics_.row_starts[pair + 1]; ++k) {
        const double probability = dynamics_.probabilities[k];
        const double* later = later_values_.data() + dynamics_.successors[k] * tasks_;
        for (Index task = 0; task < tasks_; ++task) expected[task] += probability * later[task];
      }
    }
  }

  void choose_actions(Index level, Index state) {
    const Index n_actions = dynamics_.n_actions;
    for (Index task = 0; task < tasks_; ++task) {
      const auto value = [&](Index action) { return action_values_[action * tasks_ + task]; };
      double best = value(0);
      for (Index action = 1; action < n_actions; ++action) best = std::max(best, value(action));
      const double good_enough = best - kTieTolerance * std::abs(best);
      Index chosen = 0;
      while (chosen + 1 < n_actions && value(chosen) < good_enough) ++chosen;
      values_[state * tasks_ + task] = best;
      solution_.actions[(level * tasks_ + task) * dynamics_.width + state] =
          static_cast<TableAction>(chosen);
      if (shortfalls_.empty()) continue;
      for (Index action = 0; action < n_actions; ++action) {
        shortfalls_[(task * dynamics_.width + state) * n_actions + action] =
            value(action) < good_enough ? best - value(action) : 0.0;
      }
    }
  }

  void write_advantages(Index level) const {
    const Index pairs = dynamics_.width * dynamics_.n_actions;
    for (Index task = 0; task < tasks_; ++task) {
      const double* shortfall = shortfalls_.data() + task * pairs;
      const double worst = *std::max_element(shortfall, shortfall + pairs);
      float* out = solution_.advantages.data() + (level * tasks_ + task) * pairs;
      const double scale = worst > 0 ? worst : 1;
      for (Index pair = 0; pair < pairs; ++pair) {
        out[pair] = static_cast<float>(-shortfall[pair] / scale);
      }
    }
  }

  const SparseDynamics& dynamics_;
  std::span<const double> rewards_;
  const Solution& solution_;
  Count tasks_;
  std::vector<double> values_;
  std::vector<double> later_values_;
  std::vector<double> action_values_;
  std::vector<double> shortfalls_;
};

}  // namespace

void backward_induction(const Context& context, const SparseDynamics& dynamics,
                        std::span<const double> rewards, Rows<const double> terminal_values,
                        const Solution& solution) {
  const auto solve = [&](auto tasks) {
    Induction induction(dynamics, rewards, terminal_values, solution, tasks);
    for (Index level = dynamics.levels - 1; level >= 0; --level) {
      context.poll();
      induction.step_back_to(level);
    }
    induction.write_values();
  };
  if (terminal_values.rows == 1) return solve(std::integral_constant<Index, 1>());
  solve(terminal_values.rows);
}

}  // namespace pcid
