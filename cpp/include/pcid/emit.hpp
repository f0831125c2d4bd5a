// Observations of latent states. Each function writes one row of `out` for each of `states`, and
// requires that those index the rows of its table.
#pragma once

#include "pcid/bits.hpp"
#include "pcid/context.hpp"
#include "pcid/random.hpp"

namespace pcid {

/// The state's row of `means`, padded with zeros, plus independent N(0, noise²) on every
/// coordinate.
struct GaussianTable {
  ConstRows means;
  float noise;
};

/// Independent zeros and ones, with the state's row of `probabilities`.
struct BernoulliTable {
  ConstRows probabilities;
};

/// The case in which every probability is 0, ½ or 1, at one random bit for each coordinate. The
/// masks mark the ones and the halves.
struct CoinTable {
  BitRows ones, halves;
};

/// The observations of the episodes of a batch from number `first` on, which must be a multiple of
/// `kRangeAlignment`. They are the same however the batch is divided.
void draw(const GaussianTable& table, Indices states, Key key, Index first, Rows<float> out);
void draw(const BernoulliTable& table, Indices states, Key key, Index first,
          Rows<std::uint64_t> out);
void draw(const CoinTable& table, Indices states, Key key, Index first, Rows<std::uint64_t> out);

/// The observations of a whole batch.
void emit(const Context& context, const GaussianTable& table, Indices states, Key key,
          Rows<float> out);
void emit(const Context& context, const BernoulliTable& table, Indices states, Key key,
          Rows<std::uint8_t> out);
void emit(const Context& context, const CoinTable& table, Indices states, Key key,
          Rows<std::uint8_t> out);

/// Pads each row with zeros to the width of `out`, a power of two and at least 4, and multiplies it
/// by Sylvester's Hadamard matrix.
void hadamard_mix(const Context& context, ConstRows rows, Rows<float> out);

}  // namespace pcid
