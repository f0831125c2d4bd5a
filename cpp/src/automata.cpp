#include "pcid/automata.hpp"

#include <algorithm>
#include <functional>
#include <limits>
#include <queue>
#include <utility>

namespace pcid {

PrefixTree prefix_tree(Rows<const Index> symbols, Rows<const TableAction> actions,
                       Rows<Index> nodes) {
  struct Visit {
    Index node, action, symbol, episode;
  };
  const auto step = [](const Visit& visit) { return std::pair(visit.action, visit.symbol); };
  std::fill_n(nodes.data, nodes.rows * nodes.cols, -1);
  // They stay in the order of their nodes, so only those that share one are ever sorted.
  std::vector<Visit> visits;
  for (Index episode = 0; episode < symbols.rows; ++episode) visits.push_back({0, 0, 0, episode});
  PrefixTree tree;
  for (Index level = 0; level < symbols.cols; ++level) {
    for (Visit& each : visits) {
      each.action = level ? actions[each.episode][level - 1] : 0;
      each.symbol = symbols[each.episode][level];
    }
    std::erase_if(visits, [](const Visit& each) { return each.symbol < 0; });
    for (auto begin = visits.begin(), end = begin; begin != visits.end(); begin = end) {
      const Index parent = begin->node;
      end = std::find_if(begin, visits.end(), [&](const Visit& e) { return e.node != parent; });
      std::ranges::sort(begin, end, {}, step);
      for (auto each = begin; each != end; ++each) {
        if (each == begin || step(*each) != step(each[-1])) {
          tree.parents.push_back(parent);
          tree.actions.push_back(each->action);
          tree.symbols.push_back(each->symbol);
          tree.levels.push_back(level);
        }
        nodes[each->episode][level] = each->node = std::ssize(tree.parents) - 1;
      }
    }
  }
  return tree;
}

void shortest_paths(Indices sources, Indices targets, std::span<const double> costs,
                    std::span<double> totals, std::span<Index> last_steps) {
  std::ranges::fill(totals, std::numeric_limits<double>::infinity());
  std::ranges::fill(last_steps, -1);
  using Entry = std::pair<double, Index>;
  std::priority_queue<Entry, std::vector<Entry>, std::greater<>> waiting;
  // The steps out of each state, as a linked list.
  std::vector<Index> first(totals.size(), -1), next(sources.size());
  for (Index step = std::ssize(sources); step-- > 0;) {
    if (sources[step] >= 0) {
      next[step] = std::exchange(first[sources[step]], step);
    } else {
      waiting.emplace(totals[targets[step]] = 0, targets[step]);
    }
  }
  while (!waiting.empty()) {
    const auto [total, state] = waiting.top();
    waiting.pop();
    if (total > totals[state]) continue;
    for (Index step = first[state]; step >= 0; step = next[step]) {
      const Index target = targets[step];
      if (total + costs[step] >= totals[target]) continue;
      last_steps[target] = step;
      waiting.emplace(totals[target] = total + costs[step], target);
    }
  }
}

void best_walks(const Walks& walks, Indices states, double enough, Rows<Index> actions) {
  const auto& [targets, gains, discounts] = walks;
  std::vector<TableAction> choices(actions.cols * targets.rows);
  // The first of these stands for the end of a walk.
  std::vector<double> values(targets.rows + 1), later(values.size());
  for (Index level = actions.cols; level-- > 0;) {
    values.swap(later);
    for (Index state = 0; state < targets.rows; ++state) {
      double best = -std::numeric_limits<double>::infinity();
      Index chosen = 0;
      for (Index action = 0; action < targets.cols; ++action) {
        const double onward = later[std::max<Index>(targets[state][action], -1) + 1];
        const double worth = gains[state][action] + discounts[state][action] * onward;
        chosen = worth > best ? action : chosen;
        best = std::max(best, worth);
      }
      values[state + 1] = best;
      choices[level * targets.rows + state] = static_cast<TableAction>(chosen);
    }
  }
  for (Index row = 0; row < actions.rows; ++row) {
    double gained = 0;
    Index state = states[row];
    for (Index level = 0; level < actions.cols && state >= 0 && gained < enough; ++level) {
      if (actions[row][level] >= 0) continue;
      const Index action = actions[row][level] = choices[level * targets.rows + state];
      gained += gains[state][action];
      state = targets[state][action];
    }
  }
}

}  // namespace pcid
