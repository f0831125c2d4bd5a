// The passes of a cloned hidden Markov model with actions (George et al. 2021).
//
// Each hidden state is a clone of one symbol. A step from one symbol to another under one action
// therefore needs only a small block of the transition matrix: their clones' rows and columns.
#pragma once

#include "pcid/context.hpp"

namespace pcid {

struct ClonedHmm {
  /// The number of clones of each symbol.
  Indices sizes;
  /// The two symbols of each block.
  Indices sources;
  Indices targets;
  /// All blocks end to end, each row-major.
  std::span<const float> moves;
  /// For each row of each block, the chance of each class of reward.
  ConstRows rewards;
};

/// Episodes whose every observation has a few candidate symbols. Each array but the first has a row
/// for each step of each episode. The first step leaves a made-up symbol, in its first clone.
struct Lattice {
  Indices lengths;
  /// The block from each candidate to each of the next observation's, or −1.
  Rows<const std::int32_t> blocks;
  /// The likelihood of each of those next candidates.
  ConstRows weights;
  /// The class of the step's reward, or −1 to ignore it.
  std::span<const std::int8_t> classes;
};

/// The forward and backward passes. Writes the expected counts in the shapes of the model's
/// chances, and returns the log likelihood.
///
/// If `shares` gives each state's share of the visits, `losses` gets a square table for each
/// symbol, end to end. Below the diagonal it has what merging two clones would cost in log
/// likelihood, one visit at a time (Petrov et al. 2006).
double expected_counts(const Context& context, const ClonedHmm& model, const Lattice& lattice,
                       std::span<const float> shares, std::span<float> moves, Rows<float> rewards,
                       std::span<double> losses);

/// Draws each episode's states from their posterior, with one of `uniforms` for each step. States
/// are numbered symbol by symbol, and are −1 past an episode's length.
void sample_paths(const Context& context, const ClonedHmm& model, const Lattice& lattice,
                  ConstRows uniforms, Rows<std::int32_t> states);

}  // namespace pcid
