#include "pcid/evidence.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <utility>
#include <vector>

namespace pcid {
namespace {

// The logarithm of start × (start + 1) × …, with `steps` factors.
double log_rising(double start, Index steps) {
  int sign;  // std::lgamma keeps it in a global, which threads would share.
  return lgamma_r(start + static_cast<double>(steps), &sign) - lgamma_r(start, &sign);
}

// A cell's Bayes factor, up to a cap that keeps products finite, and the nats beyond that.
struct Factor {
  static Factor of_gain(double gain) {
    constexpr double kOverwhelming = 40;
    const double capped = std::min(gain, kOverwhelming);
    return {std::exp(capped), gain - capped};
  }

  double odds, excess;
};

// The sum of log(1 − share + share × factor) for each share, with one logarithm for many terms.
class Mixture {
 public:
  explicit Mixture(Index cells) : shares_{0.5, 0.1, 0.01, 1 / static_cast<double>(cells + 2)} {}

  void add(Factor factor) {
    const auto [odds, excess] = factor;
    excess_ += excess;
    for (std::size_t k = 0; k < shares_.size(); ++k) products_[k] *= 1 + shares_[k] * (odds - 1);
    if (++terms_ % kTermsBeforeOverflow == 0) take_logs();
  }

  double best() {
    take_logs();
    return std::max(std::ranges::max(logs_) + excess_, 0.0);
  }

 private:
  static constexpr Index kTermsBeforeOverflow = 16;

  void take_logs() {
    for (std::size_t k = 0; k < logs_.size(); ++k) {
      logs_[k] += std::log(std::exchange(products_[k], 1.0));
    }
  }

  Index terms_ = 0;
  double excess_ = 0;
  std::array<double, 4> shares_, products_ = {1, 1, 1, 1}, logs_ = {};
};

// The places of the entries that have each key, which are left out where it is negative.
struct Buckets {
  Buckets(Indices keys, Index count) : starts(count + 2) {
    for (const Index key : keys) starts[std::max<Index>(key, -2) + 2] += key >= 0;
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    places.resize(starts.back());
    for (Index at = 0; at < std::ssize(keys); ++at) {
      if (keys[at] >= 0) places[starts[keys[at] + 1]++] = at;
    }
  }

  Indices operator[](Index key) const {
    return Indices(places).subspan(starts[key], starts[key + 1] - starts[key]);
  }

  std::vector<Index> starts, places;
};

// Counts of outcomes that are cleared in time proportional to those seen.
struct Histogram {
  explicit Histogram(Index outcomes) : counts(outcomes) {}

  void add(Index outcome, Index count) {
    if (counts[outcome] == 0) seen.push_back(outcome);
    counts[outcome] += count;
    total += count;
  }

  void clear() {
    for (const Index outcome : seen) counts[outcome] = 0;
    seen.clear();
    total = 0;
  }

  std::vector<Index> counts, seen;
  Index total = 0;
};

// The likelihood of a cell's outcomes under the prior, over that at its group's shares, less a
// price.
Factor own_factor(const Histogram& cell, const Histogram& group, double price) {
  constexpr Index kFewFactors = 24;
  constexpr double kWithinCap = 1e17;
  const double weight = 1 / static_cast<double>(group.seen.size());
  const auto rarity = [&](Index outcome) {
    return static_cast<double>(group.total) / static_cast<double>(group.counts[outcome]);
  };
  if (cell.total <= kFewFactors) {
    double ratio = 1, drawn = 0, orders = 1;
    for (const Index outcome : cell.seen) {
      const double rare = rarity(outcome);
      for (Index k = 0; k < cell.counts[outcome]; ++k) {
        ratio *= (weight + static_cast<double>(k)) * rare;
        orders *= ++drawn;
      }
    }
    ratio /= orders;
    // Most cells are small, and need no logarithm.
    return !price && ratio < kWithinCap ? Factor{ratio, 0}
                                        : Factor::of_gain(std::log(ratio) - price);
  }
  double gain = -log_rising(1, cell.total);
  for (const Index outcome : cell.seen) {
    const Index count = cell.counts[outcome];
    gain += log_rising(weight, count) + static_cast<double>(count) * std::log(rarity(outcome));
  }
  return Factor::of_gain(gain - price);
}

}  // namespace

void evidence(Rows<const std::int32_t> outcomes, Index n_outcomes, Cells cells, Indices counts,
              Indices parts, double tolerance, Rows<double> gains) {
  const Index n_cells = std::ssize(cells.groups);
  const Index n_groups = n_cells ? std::ranges::max(cells.groups) + 1 : 0;
  const Buckets entries(cells.of_row, n_cells), members(cells.groups, n_groups);
  Histogram all(n_outcomes), own(n_outcomes);
  std::vector<std::vector<Factor>> by_part(gains.cols);
  for (Index question = 0; question < outcomes.rows; ++question) {
    const auto count = [&](Index cell, Histogram& histogram) {
      for (const Index at : entries[cell]) {
        const Index outcome = outcomes[question][at];
        if (outcome >= 0) histogram.add(outcome, counts.empty() ? 1 : counts[at]);
      }
    };
    for (Index group = 0; group < n_groups; ++group) {
      if (members[group].size() < 2) continue;
      all.clear();
      for (const Index cell : members[group]) count(cell, all);
      if (all.seen.size() < 2) continue;
      for (const Index cell : members[group]) {
        own.clear();
        count(cell, own);
        const Index fewer = std::min(own.total, all.total - own.total);
        if (fewer == 0) continue;
        by_part[parts[cell]].push_back(
            own_factor(own, all, tolerance * static_cast<double>(fewer)));
      }
    }
    for (Index part = 0; part < gains.cols; ++part) {
      Mixture mixture(std::ssize(by_part[part]));
      for (const Factor factor : by_part[part]) mixture.add(factor);
      gains[question][part] = mixture.best();
      by_part[part].clear();
    }
  }
}

}  // namespace pcid
