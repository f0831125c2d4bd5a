#include "pcid/dealing.hpp"

#include <algorithm>
#include <vector>

namespace pcid {

void deal_actions(Indices states, Rows<const double> needs, Indices order, double offset,
                  Rows<double> pool, std::span<Index> actions) {
  struct Deal {
    Index episodes = 0, dealt = 0, action = 0;
    double total = 0, passed = 0;
  };
  const auto need = [&](Index row, Index action) {
    return row < needs.rows ? std::max(needs[row][action], pool[row][action])
                            : static_cast<double>(states.size());
  };
  std::vector<Deal> deals(needs.rows + 1);
  for (const Index state : states) {
    if (state >= 0) ++deals[std::min(state, needs.rows)].episodes;
  }
  for (const Index episode : order) {
    if (states[episode] < 0) continue;
    const Index row = std::min(states[episode], needs.rows);
    Deal& deal = deals[row];
    if (deal.dealt == 0) {
      for (Index action = 0; action < needs.cols; ++action) deal.total += need(row, action);
      deal.passed = need(row, 0);
    }
    const double diverted = std::min(deal.total, static_cast<double>(deal.episodes));
    const auto rank = static_cast<double>(deal.dealt++);
    if (!(rank < diverted)) continue;
    const double position = (rank + offset) / diverted * deal.total;
    while (deal.action + 1 < needs.cols && deal.passed <= position) {
      deal.passed += need(row, ++deal.action);
    }
    actions[episode] = deal.action;
  }
  for (Index episode = 0; episode < std::ssize(states); ++episode) {
    const Index state = states[episode], action = actions[episode];
    if (state < 0 || state >= pool.rows || action < 0 || action >= pool.cols) continue;
    pool[state][action] = std::max(pool[state][action] - 1, 0.0);
  }
}

}  // namespace pcid
