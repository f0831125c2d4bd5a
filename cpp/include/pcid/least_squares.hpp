// Multi-output linear regression.
#pragma once

#include "pcid/context.hpp"

namespace pcid {

/// Directions with less than this share of the largest variance count as absent.
constexpr double kRankCutoff = 1e-10;

/// The `weights` (features × outputs) and `bias` that minimise the squared error, and of those the
/// weights of least norm. With `intercept`, that norm is taken on standardised features, so their
/// units do not matter. Without it the bias is zero. Requires at least one row.
void least_squares(const Context& context, const Features& features, ConstRows targets,
                   bool intercept, Rows<double> weights, std::span<double> bias);

}  // namespace pcid
