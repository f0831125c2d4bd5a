// Which actions to try.
#pragma once

#include "pcid/arrays.hpp"

namespace pcid {

/// Deals the actions out among each state's episodes, in proportion to the state's row of `weights`
/// and to within one episode (systematic sampling). `offsets` has a draw from [0, 1) for each row,
/// and a last one for all the states that have no row, which are dealt equal shares. Requires an
/// action.
void share_actions(Indices states, Rows<const double> weights, std::span<const double> offsets,
                   std::span<Index> actions);

}  // namespace pcid
