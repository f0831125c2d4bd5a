#include "pcid/trees.hpp"

#include <algorithm>
#include <numeric>
#include <vector>

namespace pcid {
namespace {

// A few shallow trees find a cue that matters. They need not use it well.
constexpr int kTrees = 15, kDepth = 4;
constexpr double kStep = 0.3, kFewestInLeaf = 20;
// A later split must gain this much more, so that rounding does not choose between equal ones.
constexpr double kClearlyMore = 1 + 1e-9;

// The sum of some residuals and their count, which one instruction adds.
using Total = double __attribute__((vector_size(16)));
// Those totals for each feature and bin.
using Histogram = std::vector<Total>;
using Members = std::span<Index>;

struct Split {
  Index feature = -1, last_bin = 0;
};

class Booster {
 public:
  Booster(ByteRows training, std::vector<double> residuals, ByteRows testing,
          std::span<double> predictions)
      : training_(training),
        testing_(testing),
        residuals_(std::move(residuals)),
        predictions_(predictions),
        histograms_(kDepth, Histogram(training.cols * kTreeBins)) {}

  void add_tree() {
    std::vector<Index> own(training_.rows), tested(testing_.rows);
    std::iota(own.begin(), own.end(), 0);
    std::iota(tested.begin(), tested.end(), 0);
    count(own, histograms_[0]);
    grow(own, tested, 0, histograms_[0]);
  }

 private:
  void grow(Members own, Members tested, int depth, Histogram& histogram) {
    Total all = {0, static_cast<double>(own.size())};
    for (const Index row : own) all[0] += residuals_[row];
    const Split split = depth < kDepth ? best_split(histogram, all) : Split();
    if (split.feature < 0) {
      const double step = kStep * all[0] / all[1];
      for (const Index row : own) residuals_[row] -= step;
      for (const Index row : tested) predictions_[row] += step;
      return;
    }
    const auto divided = [&](Members rows, ByteRows table) {
      const auto is_low = [&](Index row) { return table[row][split.feature] <= split.last_bin; };
      const auto low = std::stable_partition(rows.begin(), rows.end(), is_low) - rows.begin();
      return std::pair(rows.first(low), rows.subspan(low));
    };
    auto [few, many] = divided(own, training_);
    auto [few_tested, many_tested] = divided(tested, testing_);
    if (few.size() > many.size()) std::swap(few, many), std::swap(few_tested, many_tested);
    // Only the smaller side is counted. What that leaves of the histogram is the other's.
    Histogram& smaller = histograms_[std::min(depth + 1, kDepth - 1)];
    if (depth + 1 < kDepth) {
      count(few, smaller);
      for (std::size_t at = 0; at < smaller.size(); ++at) histogram[at] -= smaller[at];
    }
    grow(few, few_tested, depth + 1, smaller);
    grow(many, many_tested, depth + 1, histogram);
  }

  void count(Members rows, Histogram& histogram) const {
    constexpr Index kFeaturesInCache = 32;
    std::ranges::fill(histogram, Total{});
    for (Index first = 0; first < training_.cols; first += kFeaturesInCache) {
      const Index width = std::min(kFeaturesInCache, training_.cols - first);
      Total* const totals = &histogram[first * kTreeBins];
      for (const Index row : rows) {
        const std::uint8_t* const bins = training_[row] + first;
        const Total one = {residuals_[row], 1};
#pragma GCC unroll 8
        for (Index k = 0; k < width; ++k) totals[k * kTreeBins + bins[k]] += one;
      }
    }
  }

  Split best_split(const Histogram& histogram, Total all) const {
    Split best;
    const double mean = all[0] / all[1];
    double most = 0;
    for (Index feature = 0; feature < training_.cols; ++feature) {
      Total low = {};
      for (Index bin = 0; bin < kTreeBins; ++bin) {
        low += histogram[feature * kTreeBins + bin];
        const double excess = low[0] - low[1] * mean, high = all[1] - low[1];
        if (excess * excess > most * low[1] * high && std::min(low[1], high) >= kFewestInLeaf) {
          most = kClearlyMore * excess * excess / (low[1] * high);
          best = {feature, bin};
        }
      }
    }
    return best;
  }

  ByteRows training_, testing_;
  std::vector<double> residuals_;
  std::span<double> predictions_;
  std::vector<Histogram> histograms_;
};

}  // namespace

void boosted_trees(const Context& context, ByteRows training, std::span<const double> targets,
                   ByteRows testing, std::span<double> predictions) {
  const double mean =
      std::accumulate(targets.begin(), targets.end(), 0.0) / static_cast<double>(targets.size());
  std::vector<double> residuals(targets.begin(), targets.end());
  for (double& each : residuals) each -= mean;
  std::ranges::fill(predictions, mean);
  Booster booster(training, std::move(residuals), testing, predictions);
  for (int tree = 0; tree < kTrees; ++tree) {
    context.poll();
    booster.add_tree();
  }
}

}  // namespace pcid
