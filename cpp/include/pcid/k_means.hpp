// The clustering that the authors' code uses in place of Algorithm 2.
#pragma once

#include "pcid/context.hpp"

namespace pcid {

/// The random numbers for several k-means++ starts (Arthur and Vassilvitskii 2007).
struct KMeansStarts {
  Indices firsts;  ///< For each start, the point that is its first centre.
  /// A row for each further centre and each start, of an exponential draw for each point. The point
  /// that is taken has the greatest squared distance from the centres so far, over its draw.
  Rows<const double> draws;
};

/// Takes Lloyd's steps from all the starts, until no coordinate moves by `tolerance` or
/// `most_steps` are taken. Writes the centres and the clusters' sizes of the start whose last step
/// had the least squared distances; ties go to the lowest. An empty cluster's centre goes to the
/// origin. Requires a point, a start and a step.
void k_means(const Context& context, Rows<const double> points, KMeansStarts starts,
             double tolerance, Index most_steps, Rows<double> centres, std::span<Index> sizes);

}  // namespace pcid
