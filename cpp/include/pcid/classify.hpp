// Decoding among many states.
#pragma once

#include "pcid/context.hpp"

namespace pcid {

/// Scores the chosen rows of a table by `row × weights + bias`. Writes the highest-scoring class,
/// the runner-up, and the lead of one over the other; ties go to the lowest. Returns whether every
/// score was finite. Requires `rows` within the table, and at least two classes.
bool best_two(const Context& context, const Features& table, Indices rows, ConstRows weights,
              std::span<const float> bias, std::span<Index> best, std::span<Index> second,
              std::span<float> leads);

}  // namespace pcid
