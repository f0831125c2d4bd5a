// Ridge regression that says what it would predict for rows that it had not seen.
#pragma once

#include "pcid/context.hpp"

namespace pcid {

/// Ridge regression of centred targets on centred features, for each of `penalties`. Writes its
/// weights (penalties × features × outputs), and each row's prediction by a fit to all the other
/// rows, less those rows' mean target (penalties × rows × outputs). Requires at least two rows.
void ridge_path(const Context& context, ConstRows features, ConstRows targets,
                std::span<const double> penalties, std::span<float> weights,
                std::span<float> held_out);

/// Predicts each fold's rows by a fit to the other folds, with an intercept that bears no penalty.
/// Requires each row's fold to be from 0 to `n_folds` − 1.
void cross_fit(const Context& context, ConstRows features, ConstRows targets, Indices folds,
               Index n_folds, double penalty, Rows<float> predictions);

}  // namespace pcid
