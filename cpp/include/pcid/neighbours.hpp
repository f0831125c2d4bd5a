// Nearest neighbours, for the check that no state was missed.
#pragma once

#include "pcid/arrays.hpp"

namespace pcid {

/// From the points' inner `products`, the other points of the same group that are nearest to each,
/// the nearest first; ties go to the lowest. Where a group is too small, −1 fills the row.
void nearest_peers(ConstRows products, Indices groups, Rows<Index> nearest);

}  // namespace pcid
