#include "pcid/neighbours.hpp"

#include <algorithm>
#include <limits>
#include <map>
#include <vector>

namespace pcid {

void nearest_peers(ConstRows products, Indices groups, Rows<Index> nearest) {
  std::fill(nearest[0], nearest[nearest.rows], -1);
  if (nearest.cols == 0) return;
  std::map<Index, std::vector<Index>> members;
  std::vector<float> squares(products.rows), least(nearest.cols);
  for (Index point = 0; point < products.rows; ++point) {
    members[groups[point]].push_back(point);
    squares[point] = products[point][point];
  }
  for (const auto& [group, peers] : members) {
    for (const Index point : peers) {
      std::ranges::fill(least, std::numeric_limits<float>::infinity());
      Index* const found = nearest[point];
      for (const Index other : peers) {
        // The point's own square would add the same to every distance.
        const float distance = squares[other] - 2 * products[point][other];
        if (!(distance < least.back()) || other == point) continue;
        Index at = nearest.cols - 1;
        for (; at > 0 && distance < least[at - 1]; --at) {
          least[at] = least[at - 1];
          found[at] = found[at - 1];
        }
        least[at] = distance;
        found[at] = other;
      }
    }
  }
}

}  // namespace pcid
