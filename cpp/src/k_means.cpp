#include "pcid/k_means.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <vector>

#include "pcid/simd.hpp"

namespace pcid {
namespace {

using Doubles = double __attribute__((vector_size(4 * kLanes)));

constexpr Index kDoubleLanes = kLanes / 2, kTileVectors = 5, kTile = kTileVectors * kDoubleLanes;

// Starts that reach the same clusters differ by less than this share, through rounding alone.
constexpr double kTieTolerance = 1e-12;

// Finds each point's nearest centre. The search runs across points, with its sums in registers.
class Search {
 public:
  explicit Search(Rows<const double> points)
      : squares(kTile * ceil_div(points.rows, kTile)),
        nearest(squares.size()),
        tiles_(squares.size() * points.cols) {
    for (Index row = 0; row < points.rows; ++row) {
      for (Index col = 0; col < points.cols; ++col)
        tiles_[(row / kTile * points.cols + col) * kTile + row % kTile] = points[row][col];
    }
  }

  void among(const Rows<const double> centres) {
    for (Index first = 0; first < std::ssize(squares); first += kTile) {
      const double* const tile = tiles_.data() + first * centres.cols;
      Doubles least[kTileVectors], winners[kTileVectors] = {};
      std::ranges::fill(least, Doubles{} + std::numeric_limits<double>::infinity());
      for (Index centre = 0; centre < centres.rows; ++centre) {
        Doubles sums[kTileVectors] = {};
        for (Index col = 0; col < centres.cols; ++col) {
#pragma GCC unroll 5
          for (Index k = 0; k < kTileVectors; ++k) {
            const Doubles gap =
                centres[centre][col] - load<Doubles>(tile + col * kTile + k * kDoubleLanes);
            sums[k] += gap * gap;
          }
        }
#pragma GCC unroll 5
        for (Index k = 0; k < kTileVectors; ++k) {
          winners[k] = sums[k] < least[k] ? Doubles{} + static_cast<double>(centre) : winners[k];
          least[k] = sums[k] < least[k] ? sums[k] : least[k];
        }
      }
#pragma GCC unroll 5
      for (Index k = 0; k < kTileVectors; ++k) {
        store(&squares[first + k * kDoubleLanes], least[k]);
        store(&nearest[first + k * kDoubleLanes], winners[k]);
      }
    }
  }

  std::vector<double> squares, nearest;

 private:
  std::vector<double> tiles_;
};

// One start, as far as it has got.
class Attempt {
 public:
  Attempt(Rows<const double> points, Index k)
      : centres(k * points.cols),
        sizes(k),
        points_(points),
        sums_(centres),
        owners_(points.rows, -1) {}

  void begin(Search& search, KMeansStarts starts, Index number) {
    Index chosen = starts.firsts[number];
    for (Index count = 1;; ++count) {
      std::copy_n(points_[chosen], points_.cols, centres.data() + (count - 1) * points_.cols);
      if (count == std::ssize(sizes)) return;
      search.among({centres.data(), count, points_.cols});
      const double* const draws = starts.draws[(count - 1) * std::ssize(starts.firsts) + number];
      const auto claims = std::span(search.squares).first(points_.rows);
      for (Index row = 0; row < points_.rows; ++row) claims[row] /= draws[row];
      chosen = std::ranges::max_element(claims) - claims.begin();
    }
  }

  // Only the points that change cluster change the sums.
  void step(Search& search) {
    search.among({centres.data(), std::ssize(sizes), points_.cols});
    cost = std::reduce(search.squares.begin(), search.squares.begin() + points_.rows);
    for (Index row = 0; row < points_.rows; ++row) {
      if (search.nearest[row] == owners_[row]) continue;
      if (owners_[row] >= 0) include(row, -1);
      owners_[row] = search.nearest[row];
      include(row, 1);
    }
    move = 0;
    for (Index centre = 0, at = 0; centre < std::ssize(sizes); ++centre) {
      for (Index col = 0; col < points_.cols; ++col, ++at) {
        const double mean = sizes[centre] ? sums_[at] / static_cast<double>(sizes[centre]) : 0;
        move = std::max(move, std::abs(mean - centres[at]));
        centres[at] = mean;
      }
    }
  }

  std::vector<double> centres;
  std::vector<Index> sizes;
  double cost = 0, move = 1;

 private:
  void include(Index row, int sign) {
    const auto owner = static_cast<Index>(owners_[row]);
    double* const __restrict sum = sums_.data() + owner * points_.cols;
    for (Index col = 0; col < points_.cols; ++col) sum[col] += sign * points_[row][col];
    sizes[owner] += sign;
  }

  Rows<const double> points_;
  std::vector<double> sums_, owners_;
};

}  // namespace

void k_means(const Context& context, Rows<const double> points, KMeansStarts starts,
             double tolerance, Index most_steps, Rows<double> centres, std::span<Index> sizes) {
  Search search(points);
  std::vector<Attempt> attempts(starts.firsts.size(), Attempt(points, centres.rows));
  for (Index number = 0; number < std::ssize(attempts); ++number) {
    context.poll();
    attempts[number].begin(search, starts, number);
  }
  for (Index step = 0; step < most_steps; ++step) {
    for (Attempt& attempt : attempts) {
      if (attempt.move == 0) continue;
      context.poll();
      attempt.step(search);
    }
    if (std::ranges::all_of(attempts, [&](const Attempt& each) { return each.move < tolerance; }))
      break;
  }
  const Attempt* best = &attempts.front();
  for (const Attempt& attempt : attempts) {
    if (attempt.cost < best->cost * (1 - kTieTolerance)) best = &attempt;
  }
  std::ranges::copy(best->centres, centres.data);
  std::ranges::copy(best->sizes, sizes.begin());
}

}  // namespace pcid
