// Algorithm 2 of Du et al. (2019), and the k-means that their code uses instead.
#pragma once

#include <vector>

#include "pcid/context.hpp"

namespace pcid {

/// Rows of `points` such that every point lies within `threshold` of one of them in L1 distance.
/// Each is the uncovered point with the most uncovered neighbours; ties go to the one closest to
/// those neighbours, then to the lowest index. Stops early once it has `limit` centres.
std::vector<Index> threshold_clusters(const Context& context, ConstRows points, double threshold,
                                      Index limit);

/// Lloyd's steps on several sets of `k` centres at once, in place, until no coordinate moves by
/// `tolerance` or `most_steps` are taken. Writes the size of each cluster, and the centres from
/// which the last step began. An empty cluster's centre goes to the origin.
void k_means_steps(const Context& context, Rows<const double> points, Index k, double tolerance,
                   Index most_steps, Rows<double> centres, std::span<Index> sizes,
                   std::span<double> previous);

}  // namespace pcid
