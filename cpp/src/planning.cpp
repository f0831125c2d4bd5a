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
  Induction(const SparseDynamics& dynamics, Rows<const double> rewards,
            Rows<const double> terminal_values, const Solution& solution, Count tasks)
      : dynamics_(dynamics),
        rewards_(rewards),
        solution_(solution),
        tasks_(tasks),
        values_(dynamics.width * tasks_),
        later_values_(values_.size()),
        action_values_(dynamics.n_actions * tasks_),
        worst_(tasks_),
        chosen_(tasks_),
        shortfalls_(values_.size() * dynamics.n_actions) {
    for (Index task = 0; task < tasks_; ++task) {
      for (Index state = 0; state < dynamics.width; ++state) {
        values_[state * tasks_ + task] = terminal_values[task][state];
      }
    }
  }

  void step_back_to(Index level) {
    values_.swap(later_values_);
    std::ranges::fill(worst_, 0.0);
    for (Index state = 0; state < dynamics_.width; ++state) {
      value_actions(level, state);
      choose_actions(level, state);
    }
    if (!solution_.advantages.empty()) write_advantages(level);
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
      double* __restrict expected = action_values_.data() + action * tasks_;
      if (rewards_.cols == tasks_) {
        for (Index task = 0; task < tasks_; ++task) expected[task] = rewards_[pair][task];
      } else {
        std::fill_n(expected, Index{tasks_}, rewards_.cols ? *rewards_[pair] : 0.0);
      }
      for (Index k = dynamics_.row_starts[pair]; k < dynamics_.row_starts[pair + 1]; ++k) {
        const double probability = dynamics_.probabilities[k];
        const double* later = later_values_.data() + dynamics_.successors[k] * tasks_;
        for (Index task = 0; task < tasks_; ++task) expected[task] += probability * later[task];
      }
    }
  }

  // Without branches, since the best action is as good as random to the processor.
  void choose_actions(Index level, Index state) {
    const Index n_actions = dynamics_.n_actions, tasks = tasks_;
    double* const __restrict best = values_.data() + state * tasks;
    double* const __restrict worst = worst_.data();
    Index* const __restrict chosen = chosen_.data();
    for (Index task = 0; task < tasks; ++task) best[task] = action_values_[task], chosen[task] = 0;
    for (Index action = 1; action < n_actions; ++action) {
      const double* const __restrict value = action_values_.data() + action * tasks;
      for (Index task = 0; task < tasks; ++task) best[task] = std::max(best[task], value[task]);
    }
    for (Index action = n_actions; action-- > 0;) {
      double* const __restrict value = action_values_.data() + action * tasks;
      double* const __restrict shortfall =
          shortfalls_.data() + (state * n_actions + action) * tasks;
      for (Index task = 0; task < tasks; ++task) {
        const bool worse = value[task] < best[task] - kTieTolerance * std::abs(best[task]);
        chosen[task] = worse ? chosen[task] : action;
        shortfall[task] = worse ? best[task] - value[task] : 0.0;
        worst[task] = std::max(worst[task], shortfall[task]);
      }
    }
    for (Index task = 0; task < tasks; ++task) {
      solution_.actions[(level * tasks + task) * dynamics_.width + state] =
          static_cast<TableAction>(chosen[task]);
    }
  }

  void write_advantages(Index level) const {
    const Index pairs = dynamics_.width * dynamics_.n_actions;
    for (Index task = 0; task < tasks_; ++task) {
      float* out = solution_.advantages.data() + (level * tasks_ + task) * pairs;
      const double scale = worst_[task] > 0 ? worst_[task] : 1;
      for (Index pair = 0; pair < pairs; ++pair) {
        out[pair] = static_cast<float>(-shortfalls_[pair * tasks_ + task] / scale);
      }
    }
  }

  const SparseDynamics& dynamics_;
  Rows<const double> rewards_;
  const Solution& solution_;
  Count tasks_;
  std::vector<double> values_;
  std::vector<double> later_values_;
  std::vector<double> action_values_;
  std::vector<double> worst_;
  std::vector<Index> chosen_;
  std::vector<double> shortfalls_;
};

}  // namespace

void backward_induction(const Context& context, const SparseDynamics& dynamics,
                        Rows<const double> rewards, Rows<const double> terminal_values,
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

void likeliest_paths(const SparseDynamics& dynamics, Rows<double> chances) {
  for (Index level = 0; level < dynamics.levels; ++level) {
    for (Index state = 0; state < dynamics.width; ++state) {
      const Index pair = (level * dynamics.width + state) * dynamics.n_actions;
      const Index end = dynamics.row_starts[pair + dynamics.n_actions];
      for (Index k = dynamics.row_starts[pair]; k < end; ++k) {
        double& next = chances[level + 1][dynamics.successors[k]];
        next = std::max(next, chances[level][state] * dynamics.probabilities[k]);
      }
    }
  }
}

}  // namespace pcid
