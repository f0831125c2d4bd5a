// Gradient-boosted regression trees (Friedman 2001), on features that are already in bins.
#pragma once

#include "pcid/context.hpp"

namespace pcid {

constexpr int kTreeBins = 32;

/// Fits 15 trees of depth 4 to `targets` by squared error, from their mean and with steps of 0.3,
/// and writes what they predict for each row of `testing`. A split leaves at least 20 rows on each
/// side, and of equal ones takes the first feature and the lowest bin. Requires a target for each
/// row of `training`, at least one, two tables of one width, and bins below `kTreeBins`.
void boosted_trees(const Context& context, ByteRows training, std::span<const double> targets,
                   ByteRows testing, std::span<double> predictions);

}  // namespace pcid
