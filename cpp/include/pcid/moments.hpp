// Sums over chosen rows of a table of observations, from which states and noise are estimated.
// Each requires `rows` within the table, and one group or label for each of them.
#pragma once

#include "pcid/context.hpp"

namespace pcid {

/// Running sums: takes each row from the sum of its source, and adds it to that of its target. A
/// negative group is none, as is every source if there are none. Requires groups below `sums.rows`.
void move_sums(const Context& context, const Features& table, Indices rows, Indices sources,
               Indices targets, Rows<double> sums);

/// Each row less its label's mean, with every column divided by the root of its own mean square
/// plus its entry of `floors`. Writes those factors to `scales`; a column of zeros has scale zero.
/// Requires labels below `means.rows`.
void scaled_residuals(const Features& table, Indices rows, Indices labels, Rows<const double> means,
                      std::span<const double> floors, Rows<float> out, std::span<double> scales);

}  // namespace pcid
