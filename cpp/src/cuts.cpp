#include "pcid/cuts.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>
#include <utility>
#include <vector>

namespace pcid {
namespace {

constexpr int kBins = 32;
constexpr double kInformativeShares[] = {0.5, 0.1};

// Each column's cut, in bins, from `counts` (bins × columns). Across a stretch of empty bins it
// takes the middle. The columns are the inner loop, which then vectorises.
std::vector<float> best_positions(Rows<const std::int32_t> counts, double rows) {
  const Index width = counts.cols;
  std::vector<double> scratch(5 * width);
  double* const __restrict total = scratch.data();
  double* const __restrict below = total + width;
  double* const __restrict moment = below + width;
  double* const __restrict best = moment + width;
  double* const __restrict first = best + width;
  for (int bin = 0; bin < kBins; ++bin) {
    for (Index col = 0; col < width; ++col)
      total[col] += static_cast<double>(counts[bin][col]) * bin;
  }
  for (int bin = 0; bin < kBins; ++bin) {
    const std::int32_t* const own = counts[bin];
    const double position = bin;
    for (Index col = 0; col < width; ++col) {
      below[col] += own[col];
      moment[col] += own[col] * position;
      const double gap = moment[col] * rows - total[col] * below[col];
      const double between = gap * gap / std::max(below[col] * (rows - below[col]), 1.0);
      const double old_best = best[col], old_first = first[col];
      first[col] = between > old_best ? position : old_first;
      best[col] = between > old_best ? between : old_best;
    }
  }
  std::vector<float> positions(width);
  for (Index col = 0; col < width; ++col) {
    auto last = static_cast<int>(first[col]);
    while (last + 1 < kBins && counts[last + 1][col] == 0) ++last;
    positions[col] = static_cast<float>(first[col] + last) / 2 + 1;
  }
  return positions;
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
      bins[col] =
          static_cast<std::int32_t>(capped > 0 ? capped : 0) * static_cast<std::int32_t>(width) +
          static_cast<std::int32_t>(col);
    }
#pragma GCC unroll 4
    for (Index col = 0; col < width; ++col) ++counts[bins[col]];
  }
  const std::vector<float> positions =
      best_positions({counts.data(), kBins, width}, static_cast<double>(probes.rows));
  for (Index col = 0; col < width; ++col) thresholds[col] = low[col] + step[col] * positions[col];
}

// Logarithms of whole numbers, and of the rising products that make up the Beta function.
struct LogTables {
  std::vector<double> of{0}, halves{0}, wholes{0};

  static const LogTables& up_to(Index largest) {
    thread_local LogTables tables;
    for (Index k = std::ssize(tables.wholes); k <= largest; ++k) {
      tables.of.push_back(std::log(static_cast<double>(k)));
      tables.halves.push_back(tables.halves.back() + std::log(static_cast<double>(k) - 0.5));
      tables.wholes.push_back(tables.wholes.back() + tables.of.back());
    }
    return tables;
  }
};

// e^x for |x| < 700, to 1 part in 10⁸, in a form that vectorises.
inline double exponential(double x) {
  constexpr double kRounder = 0x1.8p52;
  const double shifted = x * std::numbers::log2e + kRounder;
  const double rest = x - (shifted - kRounder) * std::numbers::ln2;
  double series = 1;
#pragma GCC unroll 7
  for (int order = 7; order > 0; --order) series = 1 + series * (rest * (1.0 / order));
  return series * std::bit_cast<double>((std::bit_cast<std::uint64_t>(shifted) + 1023) << 52);
}

// For each column, the sum of log(1 − share + share × e^gain), with one logarithm for many terms.
class MixtureSums {
 public:
  explicit MixtureSums(Index width) : width_(width), products_(2 * width, 1.0), logs_(2 * width) {}

  void add(const double* __restrict gains) {
    const Index width = width_;
    double* const __restrict products = products_.data();
    double* const __restrict logs = logs_.data();
    for (Index col = 0; col < width; ++col) {
      const double gain = gains[col], capped = gain < kOverwhelming ? gain : kOverwhelming;
      const double odds = exponential(capped > -kOverwhelming ? capped : -kOverwhelming);
      for (int k = 0; k < 2; ++k) {
        products[k * width + col] *= 1 - kInformativeShares[k] + kInformativeShares[k] * odds;
        logs[k * width + col] += gain - capped;
      }
    }
    if (++terms_ % kTermsBeforeOverflow == 0) take_logs();
  }

  void add_best_to(std::span<double> evidence) const {
    for (Index col = 0; col < width_; ++col) {
      const auto total = [&](Index at) {
        // Most sums are plainly negative, and need no logarithm.
        return products_[at] <= 1 && logs_[at] <= 0 ? 0 : logs_[at] + std::log(products_[at]);
      };
      evidence[col] += std::max({total(col), total(width_ + col), 0.0});
    }
  }

 private:
  static constexpr double kOverwhelming = 21;
  static constexpr Index kTermsBeforeOverflow = 32;

  void take_logs() {
    for (Index at = 0; at < 2 * width_; ++at)
      logs_[at] += std::log(std::exchange(products_[at], 1.0));
  }

  Index width_;
  Index terms_ = 0;
  std::vector<double> products_, logs_;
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
  MixtureSums sums(width);
  std::vector<double> gains(width);
  for (Index cell = 0; cell < n_cells; ++cell) {
    const Index group = n_cells + cells.groups[cell], size = sizes[cell], peers = sizes[group];
    if (size == 0) continue;
    for (Index col = 0; col < width; ++col) {
      const Index own = above[cell * width + col], all = above[group * width + col];
      const double own_rate = logs.halves[own] + logs.halves[size - own] - logs.wholes[size];
      const double group_rate =
          own * logs.of[all] + (size - own) * logs.of[peers - all] - size * logs.of[peers];
      gains[col] = own_rate - group_rate;
    }
    sums.add(gains.data());
  }
  sums.add_best_to(evidence);
}

}  // namespace

void score_cuts(const Context& context, ConstRows probes, Cells past, Cells future,
                std::span<float> thresholds, std::span<double> evidence) {
  choose_thresholds(probes, thresholds.data());
  const LogTables& logs = LogTables::up_to(probes.rows);
  std::ranges::fill(evidence, 0.0);
  for (const Cells& cells : {past, future}) {
    context.poll();
    add_evidence(probes, thresholds.data(), cells, logs, evidence);
  }
}

}  // namespace pcid
