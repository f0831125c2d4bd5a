// Rows of zeros and ones, packed 64 to a word with the lowest bit first. Bits beyond a row's
// width can be anything.
#pragma once

#include "pcid/arrays.hpp"

namespace pcid {

using BitRows = Rows<const std::uint64_t>;

constexpr Index words_for(Index bits) { return ceil_div(bits, 64); }

/// Writes each bit as a byte.
void spread_bits(BitRows bits, Rows<std::uint8_t> out);

/// The inverse. Returns false, and leaves nothing of use, if a byte is above 1.
bool pack_bits(ByteRows bytes, Rows<std::uint64_t> out);

}  // namespace pcid
