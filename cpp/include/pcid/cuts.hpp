// The test of whether observations say anything about their past or their future.
#pragma once

#include "pcid/context.hpp"

namespace pcid {

/// Puts each row in a numbered cell, or in none if the number is negative. A cell is compared with
/// the others of its group. Requires cells below `groups.size()`, and groups that are not negative.
struct Cells {
  Indices of_row;
  Indices groups;
};

/// Cuts each column of `probes` where that best separates its values (Otsu 1979, on 32 bins).
/// Its evidence is the sum, over the past and the future, of the positive part of a log Bayes
/// factor: that some cells (a half or a tenth of them) have their own rate of rows above the cut,
/// with a Beta(½, ½) prior, against every cell having its group's rate. Requires at least one row.
void score_cuts(const Context& context, ConstRows probes, Cells past, Cells future,
                std::span<float> thresholds, std::span<double> evidence);

}  // namespace pcid
