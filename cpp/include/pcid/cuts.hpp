// Where to cut a state's observations in two.
#pragma once

#include <vector>

#include "pcid/arrays.hpp"

namespace pcid {

/// Puts each row in a numbered cell, or in none if the number is negative. A cell is compared with
/// the others of its group. Requires cells below `groups.size()`, and groups that are not negative.
struct Cells {
  Indices of_row;
  Indices groups;
};

/// How far each cell's mean is from its group's, in standard errors of a unit variance. Returns a
/// row as wide as `values` for each cell that has `fewest` rows and is not alone in its group, in
/// order.
std::vector<float> cell_contrasts(ConstRows values, Cells cells, Index fewest);

/// Two places to cut each column of `probes`, from 32 bins. The first row of `thresholds` has the
/// most variance between the sides (Otsu 1979). The second has the likeliest two Gaussians of one
/// spread, which can set a rare cluster apart. Requires at least one row.
void cut_points(ConstRows probes, Rows<float> thresholds);

}  // namespace pcid
