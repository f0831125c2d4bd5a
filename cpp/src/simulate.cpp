#include "pcid/simulate.hpp"

namespace pcid {
namespace {

// `kThresholds` fixes the inner loop's length for the commonest tables; −1 reads it at run time.
template <int kThresholds>
void advance_all(const LevelTables tables, Indices states, Indices actions, Key key,
                 Index* __restrict next_states, double* __restrict rewards) {
  const Index thresholds = kThresholds < 0 ? tables.thresholds.cols : kThresholds;
  for (Index episode = 0; episode < std::ssize(states); ++episode) {
    const Index pair = states[episode] * tables.n_actions + actions[episode];
    const Outcome outcome = draw_outcome(tables, thresholds, pair, random_word(key, episode));
    next_states[episode] = outcome.next_state;
    rewards[episode] = outcome.reward;
  }
}

}  // namespace

void advance(const LevelTables& tables, Indices states, Indices actions, Key key,
             std::span<Index> next_states, std::span<double> rewards) {
  const auto kernel = tables.thresholds.cols == 0   ? advance_all<0>
                      : tables.thresholds.cols == 1 ? advance_all<1>
                                                    : advance_all<-1>;
  kernel(tables, states, actions, key, next_states.data(), rewards.data());
}

}  // namespace pcid
