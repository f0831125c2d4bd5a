// Directions in which observations vary.
#pragma once

#include "pcid/context.hpp"

namespace pcid {

/// Each centred row's coordinates along the leading principal axes, the largest first. They are
/// approximated by four steps of subspace iteration from `directions` (features × axes). Requires
/// no more axes than features.
void principal_scores(const Context& context, ConstRows centred, ConstRows directions,
                      Rows<float> scores);

}  // namespace pcid
