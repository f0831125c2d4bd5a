#include "pcid/state_merging.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <queue>
#include <unordered_map>
#include <utility>
#include <vector>

namespace pcid {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
// Pairs of nodes that rank the rivals. Only the winner is compared to the end.
constexpr Index kRankingPairs = 256;
// Nats in favour of the state that a step leaves, and of one with a step to that state, since many
// actions do nothing or undo another. Agreement alone favours whichever state has the most data.
constexpr double kStaying = 10, kReturning = 8;
// A merge waits for the others unless it scores so much, and leads the next best by so much.
constexpr double kSure = 10, kClear = 5;
// Nats for each agreement, so that even unsurprising ones break a tie.
constexpr double kAgreeing = 1e-3;

// The logarithm of x (x + 1) ... (x + n - 1).
double log_rising(double x, Index n) {
  int sign = 0;
  return n == 1 ? std::log(x) : lgamma_r(x + static_cast<double>(n), &sign) - lgamma_r(x, &sign);
}

// How much likelier `added` draws of a weight are after `held` such draws.
double reinforcement(double weight, Index held, Index added) {
  if (!held || !added) return 0;
  return log_rising(weight + static_cast<double>(held), added) - log_rising(weight, added);
}

// An edge has the number of the node that it first led to.
struct Edge {
  Index source, target, sibling, low, high;
  Index count() const { return low + high; }
};

class Merger {
 public:
  Merger(const Histories& histories, double bar)
      : tree_(histories),
        bar_(bar),
        size_(std::ssize(histories.parents)),
        edges_(size_),
        first_edge_(size_, -1),
        mass_(size_, 1),
        state_(size_, -1),
        support_(size_, kInfinity),
        runs_(2 * size_) {
    for (Index node = size_ - 1; node > 0; --node) {
      const Index parent = tree_.parents[node];
      edges_[node] = {parent, node, first_edge_[parent], tree_.counts[node][0],
                      tree_.counts[node][1]};
      first_edge_[parent] = node;
      mass_[parent] += mass_[node];
    }
  }

  void merge_all(const Context& context) {
    promote(0);
    while (!waiting_.empty() || !deferred_.empty()) {
      const bool forced = waiting_.empty();
      auto& queue = forced ? deferred_ : waiting_;
      const auto [mass, edge] = queue.top();
      queue.pop();
      const Index node = edges_[edge].target;
      if (state_[node] >= 0 || mass != mass_[node]) continue;
      context.poll();
      if (settle(edge, forced)) continue;
      rivals_[tree_.symbols[node]].push_back(node);
      promote(node);
    }
  }

  void label(std::span<Index> states, std::span<double> supports) const {
    std::vector<Index> homes(size_, 0);
    states[0] = 0;
    supports[0] = kInfinity;
    for (Index node = 1; node < size_; ++node) {
      const Index edge = matching(homes[tree_.parents[node]], node).first;
      homes[node] = edge < 0 ? 0 : edges_[edge].target;
      states[node] = state_[homes[node]];
      supports[node] = edge < 0 ? 0 : support_[edge];
    }
  }

 private:
  void promote(Index node) {
    state_[node] = n_states_++;
    for (Index edge = first_edge_[node]; edge >= 0; edge = edges_[edge].sibling) offer(edge);
  }

  void offer(Index edge) {
    const Edge& own = edges_[edge];
    if (state_[own.source] >= 0 && state_[own.target] < 0) waiting_.push({mass_[own.target], edge});
  }

  // Joins the edge's node to the best state that allows it, or defers that. False if none does.
  bool settle(Index edge, bool forced) {
    std::vector<std::pair<double, Index>> ranked;
    for (const Index rival : rivals_[tree_.symbols[edge]]) {
      const double score = merge(edge, rival, kRankingPairs);
      undo();
      if (score > -kInfinity) {
        ranked.push_back({-score - nearness(edge, rival), rival});
      }
    }
    std::ranges::sort(ranked);
    const bool close = ranked.size() > 1 && ranked[1].first - ranked[0].first < kClear;
    if (!forced && !ranked.empty() && (close || -ranked[0].first < kSure)) {
      deferred_.push({mass_[edges_[edge].target], edge});
      return true;
    }
    for (const auto& [rank, rival] : ranked) {
      support_[edge] = merge(edge, rival, size_);
      if (support_[edge] > -kInfinity) {
        for (const auto& [kept, joined] : pairs_) mass_[kept] += mass_[joined];
        for (const Index each : touched_) offer(each);
        changes_.clear();
        return true;
      }
      undo();
    }
    support_[edge] = kInfinity;
    return false;
  }

  double nearness(Index edge, Index rival) const {
    const Index source = edges_[edge].source;
    if (rival == source) return kStaying;
    for (Index own = first_edge_[rival]; own >= 0; own = edges_[own].sibling) {
      if (edges_[own].target == source) return kReturning;
    }
    return 0;
  }

  // Lays the tree behind an edge over a state, breadth first. Returns their agreement.
  double merge(Index edge, Index rival, Index most_pairs) {
    pairs_.assign(1, {rival, edges_[edge].target});
    touched_.clear();
    change(edges_[edge].target, rival);
    ++trial_;
    comparisons_ = 0;
    double score = 0;
    for (Index at = 0; at < std::min(std::ssize(pairs_), most_pairs) && score > -kInfinity; ++at) {
      const auto [kept, joined] = pairs_[at];
      moving_.clear();
      for (Index own = first_edge_[joined]; own >= 0; own = edges_[own].sibling) {
        moving_.push_back(own);
      }
      std::ranges::sort(moving_, {}, [&](Index own) { return std::pair(tree_.actions[own], own); });
      for (auto begin = moving_.begin(); begin != moving_.end();) {
        const auto end = std::find_if(begin, moving_.end(), [&](Index own) {
          return tree_.actions[own] != tree_.actions[*begin];
        });
        score += absorb(kept, {begin, end});
        begin = end;
      }
    }
    return score;
  }

  // Gives a node some edges of one action, and returns how well they agree with its own.
  double absorb(Index node, Indices arriving) {
    const Index held = matching(node, arriving[0]).second, kind = tree_.kinds[arriving[0]];
    const double weight = tree_.concentrations[arriving[0]][0];
    double of_symbols = 0, of_rewards = 0;
    Index added = 0;
    for (const Index edge : arriving) {
      const Index twin = matching(node, edge).first;
      const double share = tree_.shares[edge][0];
      Edge& own = edges_[edge];
      added += own.count();
      touched_.push_back(twin < 0 ? edge : twin);
      if (twin < 0) {
        if (held && !weight) return -kInfinity;
        change(own.source, node);
        change(own.sibling, first_edge_[node]);
        change(first_edge_[node], edge);
        continue;
      }
      Edge& other = edges_[twin];
      of_symbols +=
          weight ? reinforcement(weight * share, other.count(), own.count()) : -std::log(share);
      of_rewards += reward_agreement(edge, other);
      change(other.low, other.low + own.low);
      change(other.high, other.high + own.high);
      pairs_.push_back({other.target, own.target});
    }
    if (!held) return 0;
    if (weight) of_symbols -= reinforcement(weight, held, added);
    ++comparisons_;
    if (refutes(2 * kind, of_symbols) || refutes(2 * kind + 1, of_rewards)) return -kInfinity;
    return of_symbols + of_rewards + kAgreeing;
  }

  double reward_agreement(Index edge, const Edge& other) const {
    const Edge& own = edges_[edge];
    const double weight = tree_.concentrations[edge][1];
    const double low = tree_.shares[edge][1], high = tree_.shares[edge][2];
    if (!low || !high) return 0;
    if (!weight) return !own.high == !other.high ? -std::log(own.high ? high : low) : -kInfinity;
    return reinforcement(weight * low, other.low, own.low) +
           reinforcement(weight * high, other.high, own.high) -
           reinforcement(weight, other.count(), own.count());
  }

  // Page's test: earlier agreement cannot pay for a later run of disagreement.
  bool refutes(Index question, double agreement) {
    auto& [trial, run] = runs_[question];
    run = std::min((trial == trial_ ? run : 0) + agreement, 0.0);
    trial = trial_;
    return run < -bar_ && run < -bar_ - std::log(static_cast<double>(comparisons_));
  }

  // A node's edge with the action and the symbol of another, or -1, and its tries of that action.
  std::pair<Index, Index> matching(Index node, Index other) const {
    std::pair<Index, Index> found{-1, 0};
    for (Index edge = first_edge_[node]; edge >= 0; edge = edges_[edge].sibling) {
      if (tree_.actions[edge] != tree_.actions[other]) continue;
      found.second += edges_[edge].count();
      if (tree_.symbols[edge] == tree_.symbols[other]) found.first = edge;
    }
    return found;
  }

  void change(Index& place, Index value) {
    changes_.push_back({&place, std::exchange(place, value)});
  }

  void undo() {
    for (; !changes_.empty(); changes_.pop_back()) *changes_.back().first = changes_.back().second;
  }

  const Histories& tree_;
  const double bar_;
  const Index size_;
  std::vector<Edge> edges_;
  std::vector<Index> first_edge_, mass_, state_;
  std::vector<double> support_;
  std::vector<std::pair<Index, double>> runs_;
  std::unordered_map<Index, std::vector<Index>> rivals_;
  std::priority_queue<std::pair<Index, Index>> waiting_, deferred_;
  std::vector<std::pair<Index, Index>> pairs_;
  std::vector<std::pair<Index*, Index>> changes_;
  std::vector<Index> touched_, moving_;
  Index n_states_ = 0, trial_ = 0, comparisons_ = 0;
};

}  // namespace

void merge_states(const Context& context, const Histories& histories, double bar,
                  std::span<Index> states, std::span<double> supports) {
  Merger merger(histories, bar);
  merger.merge_all(context);
  merger.label(states, supports);
}

}  // namespace pcid
