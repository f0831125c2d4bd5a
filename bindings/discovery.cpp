#include <algorithm>
#include <cmath>

#include "pcid/beliefs.hpp"
#include "pcid/counting.hpp"
#include "pcid/cuts.hpp"
#include "pcid/evidence.hpp"
#include "pcid/moments.hpp"
#include "pcid/neighbours.hpp"
#include "pcid/projections.hpp"
#include "pcid/trees.hpp"
#include "support.hpp"

namespace pcid::bindings {
namespace {

constexpr Index kMaxCells = 1 << 22;

py::tuple call_act_on_beliefs(const Kernels& kernels, const py::array& features,
                              const Array<float>& weights, const Array<float>& bias,
                              const Array<float>& margins, const Array<float>& advantages,
                              const Array<Index>& tasks) {
  const AffineInputs in(features, weights, bias);
  const auto leads = as_span(margins, "margins");
  const Indices followed = as_span(tasks, "tasks");
  require_dimensions(advantages, 3, "advantages");
  require(leads.size() == in.bias.size() && advantages.shape(1) >= in.weights.cols &&
              advantages.shape(2) > 0 && std::ssize(followed) == in.features.rows,
          "the scores, margins, advantages and tasks do not agree in shape");
  require_within(followed, advantages.shape(0), "tasks");
  const AdvantageTables tables{
      {advantages.data(), advantages.shape(0), advantages.shape(1) * advantages.shape(2)},
      advantages.shape(2)};
  const Output<Index> states(followed.size()), actions(followed.size());
  require_finite(run(kernels, [&](const Context& context) {
    return act_on_beliefs(context, in.features, AffineMap(in.weights, in.bias), leads, tables,
                          followed, states.span, actions.span);
  }));
  return py::make_tuple(states.array, actions.array);
}

py::array call_principal_axes(const Kernels& kernels, const Array<float>& features,
                              const Array<float>& directions) {
  const ConstRows centred = as_rows(features, "features");
  const ConstRows start = as_rows(directions, "directions");
  require(
      centred.rows > 0 && start.rows == centred.cols && start.cols > 0 && start.cols <= start.rows,
      "the features and directions do not agree in shape");
  const Output<float> axes(start.rows, start.cols);
  run(kernels, [&](const Context& context) { principal_axes(context, centred, start, axes.rows); });
  return axes.array;
}

Indices chosen_rows(const Array<Index>& rows, Index table_rows) {
  const Indices chosen = as_span(rows, "rows");
  require_within(chosen, table_rows, "rows");
  return chosen;
}

Indices groups_of(const Array<Index>& groups, Indices rows, Index n_groups) {
  const Indices view = as_span(groups, "groups");
  require(n_groups >= 0 && n_groups <= kMaxCells && view.size() == rows.size() &&
              std::ranges::all_of(view, [&](Index each) { return each < n_groups; }),
          "there must be a group for each row, below the number of groups");
  return view;
}

py::array call_group_sums(const Kernels& kernels, const py::array& table, const Array<Index>& rows,
                          const Array<Index>& groups, Index n_groups) {
  const FeatureInput in(table);
  const Indices chosen = chosen_rows(rows, in.features.rows);
  const Indices targets = groups_of(groups, chosen, n_groups);
  const Output<double> sums(n_groups, in.features.cols);
  run(kernels, [&](const Context& context) {
    std::ranges::fill(sums.span, 0.0);
    move_sums(context, in.features, chosen, {}, targets, sums.rows);
  });
  return sums.array;
}

py::array call_move_sums(const Kernels& kernels, const Array<double>& sums, const py::array& table,
                         const Array<Index>& rows, const Array<Index>& sources,
                         const Array<Index>& targets) {
  const FeatureInput in(table);
  const auto before = as_rows(sums, "sums");
  require(before.cols == in.features.cols, "the sums must be as wide as the table");
  const Indices chosen = chosen_rows(rows, in.features.rows);
  const Indices from = groups_of(sources, chosen, before.rows);
  const Indices to = groups_of(targets, chosen, before.rows);
  const Output<double> after(before.rows, before.cols);
  run(kernels, [&](const Context& context) {
    std::copy_n(before.data, after.span.size(), after.span.data());
    move_sums(context, in.features, chosen, from, to, after.rows);
  });
  return after.array;
}

py::tuple call_scaled_residuals(const Kernels& kernels, const py::array& table,
                                const Array<Index>& rows, const Array<Index>& labels,
                                const Array<double>& means, const Array<double>& floors) {
  const FeatureInput in(table);
  const Indices chosen = chosen_rows(rows, in.features.rows), label = as_span(labels, "labels");
  const auto centres = as_rows(means, "means");
  const auto least = as_span(floors, "floors");
  require(!chosen.empty() && label.size() == chosen.size() && centres.cols == in.features.cols &&
              std::ssize(least) == centres.cols,
          "there must be rows, a label for each, and means and floors as wide as the table");
  require_within(label, centres.rows, "labels");
  const Output<float> out(chosen.size(), centres.cols);
  const Output<double> scales(centres.cols);
  run(kernels, [&](const Context&) {
    scaled_residuals(in.features, chosen, label, centres, least, out.rows, scales.span);
  });
  return py::make_tuple(out.array, scales.array);
}

py::array call_cut_points(const Kernels& kernels, const Array<float>& probes) {
  const ConstRows values = as_rows(probes, "probes");
  require(values.rows > 0, "there must be at least one row");
  const Output<float> thresholds(2, values.cols);
  run(kernels, [&](const Context&) { cut_points(values, thresholds.rows); });
  return thresholds.array;
}

Cells as_cells(const Array<Index>& cells, const Array<Index>& groups, Index rows) {
  const Cells view{as_span(cells, "cells"), as_span(groups, "groups")};
  const auto exists = [&](Index cell) { return cell < std::ssize(view.groups); };
  require(std::ssize(view.of_row) == rows && std::ranges::all_of(view.of_row, exists),
          "there must be a cell for each row, and a group for each cell");
  require_within(view.groups, kMaxCells, "groups");
  return view;
}

py::array call_cell_contrasts(const Kernels& kernels, const Array<float>& values,
                              const Array<Index>& cells, const Array<Index>& groups, Index fewest) {
  const ConstRows table = as_rows(values, "values");
  require(table.cols > 0, "the values must have a column");
  const Cells context = as_cells(cells, groups, table.rows);
  const auto contrasts =
      run(kernels, [&](const Context&) { return cell_contrasts(table, context, fewest); });
  return to_array(contrasts).reshape({std::ssize(contrasts) / table.cols, table.cols});
}

py::array call_evidence(const Kernels& kernels, const Array<std::int32_t>& outcomes,
                        const Array<Index>& cells, const Array<Index>& groups,
                        const Array<Index>& counts, const Array<Index>& parts, double tolerance) {
  constexpr Index kMaxCount = Index{1} << 36;
  const auto questions = as_rows(outcomes, "outcomes");
  const auto all = as_span(outcomes, "outcomes", 2);
  const Cells context = as_cells(cells, groups, questions.cols);
  const Indices weights = as_span(counts, "counts"), part = as_span(parts, "parts");
  const Index n_outcomes = all.empty() ? 0 : std::max(std::ranges::max(all), 0) + Index{1};
  const auto fits = [](Index count) { return count > 0 && count < kMaxCount; };
  require(n_outcomes <= kMaxCells && part.size() == context.groups.size() &&
              (weights.empty() || std::ssize(weights) == questions.cols) &&
              std::ranges::all_of(weights, fits),
          "there must be a part for each cell, and a positive count for each entry or for none");
  require_within(part, kMaxCells, "parts");
  const Output<double> gains(questions.rows, part.empty() ? 1 : std::ranges::max(part) + 1);
  run(kernels, [&](const Context&) {
    evidence(questions, n_outcomes, context, weights, part, tolerance, gains.rows);
  });
  return gains.array;
}

py::array call_ranks_within(const Kernels& kernels, const Array<Index>& keys) {
  const Indices view = as_span(keys, "keys");
  const Output<Index> ranks(view.size());
  run(kernels, [&](const Context&) { ranks_within(view, ranks.span); });
  return ranks.array;
}

py::array call_nearest_peers(const Kernels& kernels, const Array<float>& products,
                             const Array<Index>& groups, Index count) {
  const ConstRows table = as_rows(products, "products");
  const Indices group = as_span(groups, "groups");
  require(table.rows == table.cols && std::ssize(group) == table.rows && count >= 0 &&
              count <= kMaxCells,
          "the products must be square, with a group for each row");
  const Output<Index> nearest(table.rows, count);
  run(kernels, [&](const Context&) { nearest_peers(table, group, nearest.rows); });
  return nearest.array;
}

py::array call_boosted_trees(const Kernels& kernels, const Array<std::uint8_t>& training,
                             const Array<double>& targets, const Array<std::uint8_t>& testing) {
  const ByteRows own = as_rows(training, "training"), other = as_rows(testing, "testing");
  const auto wanted = as_span(targets, "targets");
  const auto bins = as_span(training, "training", 2);
  require(!bins.empty() && own.rows == std::ssize(wanted) && own.cols == other.cols &&
              std::ranges::max(bins) < kTreeBins,
          "there must be a target for each row, tables of one width, and bins below 32");
  const Output<double> predictions(other.rows);
  run(kernels, [&](const Context& context) {
    boosted_trees(context, own, wanted, other, predictions.span);
  });
  return predictions.array;
}

}  // namespace

void bind_discovery(KernelsClass& kernels) {
  kernels.def("act_on_beliefs", call_act_on_beliefs)
      .def("principal_axes", call_principal_axes)
      .def("group_sums", call_group_sums)
      .def("scaled_residuals", call_scaled_residuals)
      .def("move_sums", call_move_sums)
      .def("cell_contrasts", call_cell_contrasts)
      .def("cut_points", call_cut_points)
      .def("evidence", call_evidence)
      .def("ranks_within", call_ranks_within)
      .def("nearest_peers", call_nearest_peers)
      .def("boosted_trees", call_boosted_trees);
}

}  // namespace pcid::bindings
