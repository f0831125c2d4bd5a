#include "pcid/sampling.hpp"

#include <algorithm>
#include <numeric>
#include <vector>

#include "pcid/counting.hpp"

namespace pcid {
namespace {

struct Entry {
  double value;
  Index place;

  bool operator<(const Entry& other) const {
    return value < other.value || (value == other.value && place < other.place);
  }
};

// Priorities are random, so dealing them into as many buckets leaves only a few in each.
std::vector<Entry> sorted(std::span<const double> priorities) {
  const Index count = std::ssize(priorities);
  const auto [low, high] = std::ranges::minmax(priorities);
  const double last = static_cast<double>(count - 1), scale = last / (high - low);
  const auto bucket = [&, low = low](double value) {
    const double position = (value - low) * scale;
    return static_cast<Index>(position < last ? position : last);  // NaN goes last too.
  };
  std::vector<Index> ends(count + 1);
  for (const double value : priorities) ++ends[bucket(value) + 1];
  std::partial_sum(ends.begin(), ends.end(), ends.begin());
  std::vector<Entry> entries(count);
  for (Index place = 0; place < count; ++place)
    entries[ends[bucket(priorities[place])]++] = {priorities[place], place};
  for (Index at = 0, begin = 0; at < count; begin = ends[at++]) {
    if (ends[at] - begin > 1) std::sort(entries.begin() + begin, entries.begin() + ends[at]);
  }
  return entries;
}

}  // namespace

void ranks_within(Indices keys, std::span<Index> ranks) {
  std::vector<Index> seen(number_distinct(keys, ranks).size() + 1);
  for (Index& rank : ranks) rank = seen[rank + 1]++;
}

void spread_evenly(Rows<const Index> kinds, Index n_kinds, std::span<const double> priorities,
                   std::span<const double> draws, std::span<Index> chosen) {
  if (chosen.empty()) return;
  std::vector<Index> ranks(kinds.cols), seen(kinds.rows * n_kinds), with_rank(kinds.cols);
  for (const auto& [priority, place] : sorted(priorities)) {
    Index best = kinds.cols;
    for (Index row = 0; row < kinds.rows; ++row)
      best = std::min(best, seen[row * n_kinds + kinds[row][place]]++);
    ++with_rank[ranks[place] = best];
  }
  Index last_rank = 0, wanted = std::ssize(chosen);
  for (; with_rank[last_rank] < wanted; ++last_rank) wanted -= with_rank[last_rank];
  std::vector<Entry> equals;
  for (Index place = 0; place < kinds.cols; ++place) {
    if (ranks[place] == last_rank) equals.push_back({draws[place], place});
  }
  std::nth_element(equals.begin(), equals.begin() + wanted, equals.end());
  for (const Entry& entry : std::span(equals).first(wanted)) ranks[entry.place] = -1;
  for (Index place = 0, count = 0; count < std::ssize(chosen); ++place) {
    chosen[count] = place;
    count += ranks[place] < last_rank;
  }
}

}  // namespace pcid
