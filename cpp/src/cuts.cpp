#include "pcid/cuts.hpp"

#include <algorithm>
#include <cmath>
#include <vector>

namespace pcid {
namespace {

constexpr int kBins = 32;
constexpr double kInformativeShares[] = {0.5, 0.1};

// The cut's position, in bins. Across a stretch of empty bins it takes the middle.
float best_position(const std::int32_t* counts, double rows) {
  double total = 0;
  for (int bin = 0; bin < kBins; ++bin) total += static_cast<double>(counts[bin]) * bin;
  double below = 0, moment = 0, best_square = 0, best_size = 1;
  int first = 0;
  for (int bin = 0; bin < kBins; ++bin) {
    below += counts[bin];
    moment += static_cast<double>(counts[bin]) * bin;
    const double gap = moment * rows - total * below, size = std::max(below * (rows - below), 1.0);
    const bool better = gap * gap * best_size > best_square * size;
    first = better ? bin : first;
    best_square = better ? gap * gap : best_square;
    best_size = better ? size : best_size;
  }
  int last = first;
  while (last + 1 < kBins && counts[last + 1] == 0) ++last;
  return static_cast<float>(first + last) / 2 + 1;
}

void choose_thresholds(ConstRows probes, float* __restrict thresholds) {
  const Index width = probes.cols;
  std::vector<float> low(probes[0], probes[1]), high = low, step(width), divisor(width);
  for (Index row = 1; row < probes.rows; ++row) {
    const float* values = probes[row];
    for (Index col = 0; col < width; ++col) {
      low[col] = values[col] < low[col] ? values[col] : low[col];
      high[col] = values[col] > high[col] ? values[col] : high[col];
    }
  }
  for (Index col = 0; col < width; ++col) {
    step[col] = (high[col] - low[col]) / kBins;
    divisor[col] = step[col] > 0 ? step[col] : 1;
  }
  std::vector<std::int32_t> counts(width * kBins), bins(width);
  for (Index row = 0; row < probes.rows; ++row) {
    const float* values = probes[row];
    for (Index col = 0; col < width; ++col) {
      // Written so that a NaN lands in a bin too.
      const float position = (values[col] - low[col]) / divisor[col];
      const float capped = position < kBins - 1 ? position : kBins - 1;
      bins[col] = static_cast<std::int32_t>(capped > 0 ? capped : 0);
    }
    for (Index col = 0; col < width; ++col) ++counts[col * kBins + bins[col]];
  }
  for (Index col = 0; col < width; ++col) {
    const float position = best_position(&counts[col * kBins], static_cast<double>(probes.rows));
    thresholds[col] = low[col] + step[col] * position;
  }
}

// Logarithms of whole numbers, and of the rising products that make up the Beta function.
struct LogTables {
  explicit LogTables(Index largest) : of(largest + 1), halves(largest + 1), wholes(largest + 1) {
    for (Index k = 1; k <= largest; ++k) {
      of[k] = std::log(static_cast<double>(k));
      halves[k] = halves[k - 1] + std::log(static_cast<double>(k) - 0.5);
      wholes[k] = wholes[k - 1] + of[k];
    }
  }

  std::vector<double> of, halves, wholes;
};

// The sum of log(1 − share + share × e^gain), with one logarithm for many terms.
class MixtureSum {
 public:
  void add(double gain) {
    constexpr double kOverwhelming = 40;
    const double odds = std::exp(std::min(gain, kOverwhelming));
    excess_ += std::max(gain - kOverwhelming, 0.0);
    for (int k = 0; k < 2; ++k) {
      products_[k] *= 1 - kInformativeShares[k] + kInformativeShares[k] * odds;
      if (products_[k] > 1e200 || products_[k] < 1e-200) {
        logs_[k] += std::log(products_[k]);
        products_[k] = 1;
      }
    }
  }

  double best() const {
    return excess_ + std::max(logs_[0] + std::log(products_[0]), logs_[1] + std::log(products_[1]));
  }

 private:
  double products_[2] = {1, 1};
  double logs_[2] = {};
  double excess_ = 0;
};

void add_evidence(ConstRows probes, const float* thresholds, Cells cells, const LogTables& logs,
                  std::span<double> evidence) {
  if (cells.groups.empty()) return;
  const Index width = probes.cols, n_cells = std::ssize(cells.groups);
  const Index n_groups = *std::ranges::max_element(cells.groups) + 1;
  // Groups are counted in the rows after the cells.
  std::vector<std::int32_t> above((n_cells + n_groups) * width), sizes(n_cells + n_groups);
  for (Index row = 0; row < probes.rows; ++row) {
    const Index cell = cells.of_row[row];
    if (cell < 0) continue;
    ++sizes[cell];
    std::int32_t* counts = &above[cell * width];
    const float* values = probes[row];
    for (Index col = 0; col < width; ++col) counts[col] += values[col] > thresholds[col];
  }
  for (Index cell = 0; cell < n_cells; ++cell) {
    const Index group = n_cells + cells.groups[cell];
    sizes[group] += sizes[cell];
    for (Index col = 0; col < width; ++col) above[group * width + col] += above[cell * width + col];
  }
  std::vector<MixtureSum> sums(width);
  for (Index cell = 0; cell < n_cells; ++cell) {
    const Index group = n_cells + cells.groups[cell], size = sizes[cell], peers = sizes[group];
    for (Index col = 0; size > 0 && col < width; ++col) {
      const Index own = above[cell * width + col], all = above[group * width + col];
      const double own_rate = logs.halves[own] + logs.halves[size - own] - logs.wholes[size];
      const double group_rate =
          own * logs.of[all] + (size - own) * logs.of[peers - all] - size * logs.of[peers];
      sums[col].add(own_rate - group_rate);
    }
  }
  for (Index col = 0; col < width; ++col) evidence[col] += std::max(sums[col].best(), 0.0);
}

}  // namespace

void score_cuts(const Context& context, ConstRows probes, Cells past, Cells future,
                std::span<float> thresholds, std::span<double> evidence) {
  choose_thresholds(probes, thresholds.data());
  const LogTables logs(probes.rows);
  std::ranges::fill(evidence, 0.0);
  for (const Cells& cells : {past, future}) {
    context.poll();
    add_evidence(probes, thresholds.data(), cells, logs, evidence);
  }
}

}  // namespace pcid
