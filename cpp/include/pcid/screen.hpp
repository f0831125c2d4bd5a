// A shortcut for decoding zeros and ones.
#pragma once

#include "pcid/context.hpp"

namespace pcid {

constexpr Index kUndecided = -1;

/// Does `decode_linear` in small integers. It keeps only the answers that rounding cannot have
/// changed, and leaves `kUndecided` for the rest, among them any row with a value above 1.
/// Returns false, with nothing written, where the shortcut does not apply or would not pay.
bool screen_bits(const Context& context, ByteRows features, ConstRows weights,
                 std::span<const float> bias, ConstRows centres, std::span<Index> nearest);

}  // namespace pcid
