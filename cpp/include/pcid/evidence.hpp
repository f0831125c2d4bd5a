// The log Bayes factor by which every change of states is tested.
#pragma once

#include "pcid/cuts.hpp"

namespace pcid {

/// The positive part of a log Bayes factor: that some cells (a half, a tenth, a hundredth, or about
/// one) have their own distribution of outcomes, against every cell having its group's. That has a
/// Dirichlet prior of total weight one, spread evenly over the outcomes that the group has shown.
///
/// Each row of `outcomes` is a separate question, with a column for each entry of `cells.of_row`,
/// which stands for `counts` observations, or for one if that is empty. A negative outcome is left
/// out. A cell gives up `tolerance` nats for each observation of its own or of the rest of its
/// group, whichever are fewer. `gains` has a row for each question and a column for each part of
/// the cells. Requires outcomes below `n_outcomes`, positive counts, and `parts` within the
/// columns.
void evidence(Rows<const std::int32_t> outcomes, Index n_outcomes, Cells cells, Indices counts,
              Indices parts, double tolerance, Rows<double> gains);

}  // namespace pcid
