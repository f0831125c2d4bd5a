#include "pcid/sharing.hpp"

#include <vector>

namespace pcid {

void share_actions(Indices states, Rows<const double> weights, std::span<const double> offsets,
                   std::span<Index> actions) {
  struct Deal {
    Index episodes = 0, dealt = 0, action = 0;
    double total = 0, passed = 0;
  };
  const auto row_of = [&](Index state) {
    return state < 0 || state > weights.rows ? weights.rows : state;
  };
  const auto weight = [&](Index row, Index action) {
    return (row < weights.rows ? weights[row][action] : 0) + 1e-9;
  };
  std::vector<Deal> deals(weights.rows + 1);
  for (const Index state : states) ++deals[row_of(state)].episodes;
  for (std::size_t episode = 0; episode < states.size(); ++episode) {
    const Index row = row_of(states[episode]);
    Deal& deal = deals[row];
    if (deal.dealt == 0) {
      for (Index action = 0; action < weights.cols; ++action) deal.total += weight(row, action);
      deal.passed = weight(row, 0);
    }
    const double position = (deal.dealt++ + offsets[row]) / deal.episodes * deal.total;
    while (deal.action + 1 < weights.cols && deal.passed < position) {
      deal.passed += weight(row, ++deal.action);
    }
    actions[episode] = deal.action;
  }
}

}  // namespace pcid
