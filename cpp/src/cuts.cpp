#include "pcid/cuts.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <utility>
#include <vector>

namespace pcid {
namespace {

constexpr int kBins = 32;

// Logarithms of whole numbers.
struct LogTables {
  std::vector<double> of{0};

  static const LogTables& up_to(Index largest) {
    thread_local LogTables tables;
    for (Index k = std::ssize(tables.of); k <= largest; ++k) {
      tables.of.push_back(std::log(static_cast<double>(k)));
    }
    return tables;
  }

  // The log likelihood of `hits` among `size`, at the rate of `all_hits` among `all`.
  double at_rate(Index hits, Index size, Index all_hits, Index all) const {
    return static_cast<double>(hits) * of[all_hits] +
           static_cast<double>(size - hits) * of[all - all_hits] -
           static_cast<double>(size) * of[all];
  }
};

// Both cuts of one histogram, in bins. Across a stretch of empty bins each takes the middle.
std::array<float, 2> best_positions(const Index* counts, Index rows, const LogTables& logs) {
  const auto n = static_cast<double>(rows);
  double total = 0, squares = 0;
  for (int bin = 0; bin < kBins; ++bin) {
    total += static_cast<double>(counts[bin] * bin);
    squares += static_cast<double>(counts[bin] * bin * bin);
  }
  const double spread = squares - total * total / n + n / 12;  // A bin has width too.
  std::array<double, 2> best;
  best.fill(-std::numeric_limits<double>::infinity());
  std::array<int, 2> first = {0, 0};
  Index below = 0;
  double moment = 0;
  for (int bin = 0; bin < kBins; ++bin) {
    below += counts[bin];
    moment += static_cast<double>(counts[bin] * bin);
    if (counts[bin] == 0 || below == rows) continue;
    const double gap = moment * n - total * static_cast<double>(below);
    const double between = gap * gap / static_cast<double>(below * (rows - below)) / n;
    const std::array merits = {
        between, logs.at_rate(below, rows, below, rows) - n / 2 * std::log(spread - between)};
    for (int k = 0; k < 2; ++k) {
      if (merits[k] > best[k]) best[k] = merits[k], first[k] = bin;
    }
  }
  std::array<float, 2> positions;
  for (int k = 0; k < 2; ++k) {
    int last = first[k];
    while (last + 1 < kBins && counts[last + 1] == 0) ++last;
    positions[k] = static_cast<float>(first[k] + last) / 2 + 1;
  }
  return positions;
}

}  // namespace

std::vector<float> cell_contrasts(ConstRows values, Cells cells, Index fewest) {
  if (cells.groups.empty()) return {};
  const Index width = values.cols, n_cells = std::ssize(cells.groups);
  const Index n_groups = std::ranges::max(cells.groups) + 1;
  std::vector<Index> sizes(n_cells), peers(n_groups), useful;
  for (const Index cell : cells.of_row) {
    if (cell >= 0) ++sizes[cell], ++peers[cells.groups[cell]];
  }
  // The other cells are summed straight into their groups, whose rows come first.
  std::vector<Index> sum_of(cells.groups.begin(), cells.groups.end());
  for (Index cell = 0; cell < n_cells; ++cell) {
    if (sizes[cell] < std::max<Index>(fewest, 1) || sizes[cell] == peers[cells.groups[cell]])
      continue;
    sum_of[cell] = n_groups + std::ssize(useful);
    useful.push_back(cell);
  }
  if (useful.empty()) return {};
  std::vector<double> sums((n_groups + useful.size()) * width);
  const auto add = [&](const auto* __restrict from, Index to) {
    double* const __restrict sum = sums.data() + to * width;
    for (Index col = 0; col < width; ++col) sum[col] += from[col];
  };
  for (Index row = 0; row < values.rows; ++row) {
    if (cells.of_row[row] >= 0) add(values[row], sum_of[cells.of_row[row]]);
  }
  for (const Index cell : useful) add(sums.data() + sum_of[cell] * width, cells.groups[cell]);
  std::vector<float> contrasts(useful.size() * width);
  float* out = contrasts.data();
  for (const Index cell : useful) {
    const Index group = cells.groups[cell];
    const auto size = static_cast<double>(sizes[cell]);
    const double share = size / static_cast<double>(peers[group]);
    const double scale = 1 / std::sqrt(size * (1 - share));
    const double *const own = sums.data() + sum_of[cell] * width, *const all =
                                                                      sums.data() + group * width;
    for (Index col = 0; col < width; ++col)
      *out++ = static_cast<float>((own[col] - share * all[col]) * scale);
  }
  return contrasts;
}

void cut_points(ConstRows probes, Rows<float> thresholds) {
  const Index width = probes.cols;
  std::vector<float> low(probes[0], probes[1]), high = low, step(width);
  for (Index row = 1; row < probes.rows; ++row) {
    for (Index col = 0; col < width; ++col) {
      low[col] = std::min(low[col], probes[row][col]);
      high[col] = std::max(high[col], probes[row][col]);
    }
  }
  for (Index col = 0; col < width; ++col) step[col] = (high[col] - low[col]) / kBins;
  std::vector<Index> counts(width * kBins);
  for (Index row = 0; row < probes.rows; ++row) {
    for (Index col = 0; col < width; ++col) {
      // Written so that a NaN lands in a bin too.
      const float position = (probes[row][col] - low[col]) / (step[col] > 0 ? step[col] : 1);
      const float capped = position < kBins - 1 ? position : kBins - 1;
      ++counts[col * kBins + static_cast<Index>(capped > 0 ? capped : 0)];
    }
  }
  const LogTables& logs = LogTables::up_to(probes.rows);
  for (Index col = 0; col < width; ++col) {
    const auto positions = best_positions(&counts[col * kBins], probes.rows, logs);
    for (int k = 0; k < 2; ++k) thresholds[k][col] = low[col] + step[col] * positions[k];
  }
}

}  // namespace pcid
