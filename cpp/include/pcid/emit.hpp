// Observations of latent states. Each kernel writes one row of `out` for each of `states`, and
// requires that those index the rows of its table.
#pragma once

#include "pcid/context.hpp"
#include "pcid/random.hpp"

namespace pcid {

/// The state's row of `means`, padded with zeros to the width of `out`, plus independent
/// N(0, noise²) on every coordinate.
void emit_gaussian(const Context& context, Indices states, ConstRows means, float noise, Key key,
                   Rows<float> out);

/// Independent zeros and ones, with the state's row of `probabilities`.
void emit_bernoulli(const Context& context, Indices states, ConstRows probabilities, Key key,
                    Rows<std::uint8_t> out);

/// The case of `emit_bernoulli` in which every probability is 0, ½ or 1, at one random bit for each
/// coordinate. The masks mark the ones and the halves, 64 coordinates to a word, lowest bit first.
void emit_coins(const Context& context, Indices states, Rows<const std::uint64_t> ones,
                Rows<const std::uint64_t> halves, Key key, Rows<std::uint8_t> out);

/// Pads each row with zeros to the width of `out`, a power of two and at least 4, and multiplies it
/// by Sylvester's Hadamard matrix.
void hadamard_mix(const Context& context, ConstRows rows, Rows<float> out);

}  // namespace pcid
