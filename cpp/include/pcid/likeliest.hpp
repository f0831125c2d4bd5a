// The few states that each observation could be.
#pragma once

#include "pcid/context.hpp"

namespace pcid {

/// For each chosen row of `table`, the classes with the highest `row × weights + bias`, the best
/// first, as many as `classes` has columns. Ties go to the lowest class. Each of `scores` is that
/// value less the best class's entry of `floors`. Returns false if any value is not finite.
/// Requires `rows` within the table, and at least as many classes as columns.
bool likeliest(const Context& context, const Features& table, Indices rows, ConstRows weights,
               std::span<const float> bias, std::span<const float> floors,
               Rows<std::int32_t> classes, Rows<float> scores);

}  // namespace pcid
