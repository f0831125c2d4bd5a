// Which actions to try.
#pragma once

#include "pcid/arrays.hpp"

namespace pcid {

/// Diverts as many of each state's episodes from their planned `actions` as its needs add up to,
/// in the given `order`. A pair's need is the larger of its entries in `needs` and `pool`. It deals
/// the actions in proportion to those and to within one episode (systematic sampling from `offset`,
/// a draw from [0, 1)). A negative state keeps its plan, and those that have no row are dealt equal
/// shares. Then it takes every episode's action from the pool, down to zero. Requires an action, a
/// pool of the needs' shape, and an order of the episodes.
void deal_actions(Indices states, Rows<const double> needs, Indices order, double offset,
                  Rows<double> pool, std::span<Index> actions);

}  // namespace pcid
