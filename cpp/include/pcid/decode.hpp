// From observations to states, and from states to actions.
#pragma once

#include "pcid/context.hpp"

namespace pcid {

/// `features × weights + bias`.
void embed(const Context& context, const Features& features, ConstRows weights,
           std::span<const float> bias, Rows<float> out);

/// Index of the centre nearest to each row of `points` in L1 distance; ties go to the lowest index.
/// Returns whether every distance was finite. Requires at least one centre, as wide as the points.
bool nearest_centre(const Context& context, ConstRows points, ConstRows centres,
                    std::span<Index> nearest);

/// `nearest_centre` of `embed`, without the embeddings leaving the cache.
bool decode_linear(const Context& context, const Features& features, ConstRows weights,
                   std::span<const float> bias, ConstRows centres, std::span<Index> nearest);

/// `table[policies[i]][states[i]]` for each episode i. Requires indices within the table.
void look_up_actions(Rows<const TableAction> table, Indices policies, Indices states,
                     std::span<Index> actions);

}  // namespace pcid
