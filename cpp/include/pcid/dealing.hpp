// Which actions to try.
#pragma once

#include "pcid/arrays.hpp"

namespace pcid {

/// Diverts as many of each state's episodes from their `planned` action as its row of `needs` adds
/// up to, the first ones first. It deals them the actions in proportion to that row and to within
/// one episode (systematic sampling from `offset`, a draw from [0, 1)). A negative state keeps its
/// plan. The states that have no row are dealt equal shares. Requires an action.
void deal_actions(Indices states, Indices planned, Rows<const double> needs, double offset,
                  std::span<Index> actions);

}  // namespace pcid
