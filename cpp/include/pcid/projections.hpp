// Directions in which observations vary, or along which they predict something.
#pragma once

#include "pcid/context.hpp"

namespace pcid {

/// `(features − means) × scales`, with unit variance in every column. A constant has scale zero.
/// Requires at least one row.
void standardise(const Features& features, Rows<float> out, std::span<double> means,
                 std::span<double> scales);

/// Each centred row's coordinates along the leading principal axes, the largest first. They are
/// approximated by four steps of subspace iteration from `directions` (features × axes). Requires
/// no more axes than features.
void principal_scores(const Context& context, ConstRows centred, ConstRows directions,
                      Rows<float> scores);

/// Ridge regression of centred targets on centred features, for each of `penalties`. Writes its
/// weights (penalties × features × outputs), and each row's prediction by a fit to all the other
/// rows, less those rows' mean target (penalties × rows × outputs). Requires at least two rows.
void ridge_path(const Context& context, ConstRows features, ConstRows targets,
                std::span<const double> penalties, std::span<float> weights,
                std::span<float> held_out);

}  // namespace pcid
