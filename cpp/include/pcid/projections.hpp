// Directions in which observations vary.
#pragma once

#include "pcid/context.hpp"

namespace pcid {

/// The leading principal axes of some centred rows, as columns of unit length or of zeros, the
/// largest first. They are approximated by five steps of subspace iteration from `directions`
/// (features × axes). Requires no more axes than features.
void principal_axes(const Context& context, ConstRows centred, ConstRows directions,
                    Rows<float> out);

}  // namespace pcid
