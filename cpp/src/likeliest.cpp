#include "pcid/likeliest.hpp"

#include <Eigen/Core>
#include <algorithm>
#include <atomic>
#include <cmath>
#include <limits>
#include <vector>

#include "eigen_views.hpp"
#include "gathering.hpp"
#include "pcid/simd.hpp"

namespace pcid {
namespace {

constexpr float kLowest = -std::numeric_limits<float>::infinity();

// The products of one row with `kCount` consecutive rows of weights.
template <int kCount>
void dots(const float* row, const float* weights, Index width, float* out) {
  Floats sums[kCount][2] = {};
  Index at = 0;
  const auto add = [&](int half) {
    const Floats values = load<Floats>(row + at);
#pragma GCC unroll 4
    for (int k = 0; k < kCount; ++k)
      sums[k][half] += values * load<Floats>(weights + k * width + at);
    at += kLanes;
  };
  while (at + 2 * kLanes <= width) add(0), add(1);
  if (at + kLanes <= width) add(0);
#pragma GCC unroll 4
  for (int k = 0; k < kCount; ++k) {
    const Floats both = sums[k][0] + sums[k][1];
    Quad quad = load<Quad>(&both);
    if constexpr (kLanes > 4) quad += load<Quad>(reinterpret_cast<const float*>(&both) + 4);
    float total = (quad[0] + quad[2]) + (quad[1] + quad[3]);
    for (Index rest = at; rest < width; ++rest) total += row[rest] * weights[k * width + rest];
    out[k] = total;
  }
}

void all_dots(const float* row, ConstRows weights, float* out) {
  Index k = 0;
  for (; k + 3 <= weights.rows; k += 3) dots<3>(row, weights[k], weights.cols, out + k);
  for (; k < weights.rows; ++k) dots<1>(row, weights[k], weights.cols, out + k);
}

// From a row's products with every class. Returns whether they are finite.
bool keep_best(const Classifier& classifier, float* values, Index count, std::int32_t* names,
               float* kept) {
  const Index n_classes = classifier.weights.rows, last = count - 1;
  int lost = 0;
  for (Index k = 0; k < n_classes; ++k) {
    values[k] += classifier.bias[k];
    lost += !std::isfinite(values[k]);
  }
  for (Index place = 0; place < count; ++place) kept[place] = kLowest, names[place] = 0;
  for (Index k = 0; k < n_classes; ++k) {
    const float rank = values[k] + classifier.priors[k];
    if (!(rank > kept[last])) continue;
    Index place = last;
    for (; place > 0 && rank > kept[place - 1]; --place) {
      kept[place] = kept[place - 1];
      names[place] = names[place - 1];
    }
    kept[place] = rank;
    names[place] = static_cast<std::int32_t>(k);
  }
  for (Index k = 0; k < count; ++k) kept[k] = values[names[k]] - classifier.floors[names[0]];
  return !lost;
}

bool proves(const Classifier& classifier, const float* row, Index guess, Index count,
            std::int32_t* names, float* kept) {
  if (guess < 0 || guess >= classifier.weights.rows) return false;
  float value;
  dots<1>(row, classifier.weights[guess], classifier.weights.cols, &value);
  value += classifier.bias[guess];
  if (!(value > classifier.proofs[guess] && std::isfinite(value))) return false;
  std::fill_n(names, count, static_cast<std::int32_t>(guess));
  std::fill_n(kept, count, kLowest);
  kept[0] = value - classifier.floors[guess];
  return true;
}

}  // namespace

bool likeliest(const Context& context, const Features& table, Indices rows,
               const Classifier& classifier, Indices guesses, Rows<std::int32_t> classes,
               Rows<float> scores) {
  // The blocks are the same on any number of threads, and so is their rounding.
  constexpr Index kBlockRows = 384, kBlocksBetweenPolls = 8;
  // A matrix product pays for packing its operands only with so many classes and rows.
  constexpr Index kFewClasses = 24, kFewRows = 6;
  const ConstRows weights = classifier.weights;
  const Index count = std::ssize(rows), blocks = ceil_div(count, kBlockRows), width = classes.cols;
  std::atomic<bool> finite = true;
  const auto classify_block = [&](Index block) {
    std::vector<float> spare(table.cols), values(weights.rows);
    std::vector<Index> waiting;
    const auto rank = [&](Index at, float* own) {
      if (!keep_best(classifier, own, width, classes[at], scores[at])) finite = false;
    };
    const auto classify = [&](Index at, const float* row) {
      all_dots(row, weights, values.data());
      rank(at, values.data());
    };
    const auto read = [&](Index at) { return row_as_floats(table, rows, at, spare.data()); };
    for (Index at = block * kBlockRows; at < std::min(count, (block + 1) * kBlockRows); ++at) {
      if (weights.rows < kFewClasses && guesses.empty()) {
        classify(at, read(at));
      } else if (guesses.empty() ||
                 !proves(classifier, read(at), guesses[at], width, classes[at], scores[at])) {
        waiting.push_back(at);
      }
    }
    if (std::ssize(waiting) < kFewRows) {
      for (const Index at : waiting) classify(at, read(at));
      return;
    }
    Eigen::MatrixXf inputs(table.cols, std::ssize(waiting));
    for (Index k = 0; k < inputs.cols(); ++k)
      std::copy_n(read(waiting[k]), table.cols, &inputs(0, k));
    Eigen::MatrixXf products = transposed(weights).transpose() * inputs;
    for (Index k = 0; k < inputs.cols(); ++k) rank(waiting[k], &products(0, k));
  };
  for (Index first = 0; first < blocks; first += kBlocksBetweenPolls) {
    context.poll();
    for_each_task(context, std::min(kBlocksBetweenPolls, blocks - first),
                  [&](Index task) { classify_block(first + task); });
  }
  return finite;
}

}  // namespace pcid
