// Algorithm 2 of Du et al. (2019).
#pragma once

#include <vector>

#include "pcid/context.hpp"

namespace pcid {

/// Rows of `points` such that every point lies within `threshold` of one of them in L1 distance.
/// Each is the uncovered point with the most uncovered neighbours; ties go to the one closest to
/// those neighbours, then to the lowest index. Stops early once it has `limit` centres.
std::vector<Index> threshold_clusters(const Context& context, ConstRows points, double threshold,
                                      Index limit);

}  // namespace pcid
