#include <algorithm>

#include "pcid/beliefs.hpp"
#include "pcid/cuts.hpp"
#include "pcid/labels.hpp"
#include "pcid/projections.hpp"
#include "pcid/ridge.hpp"
#include "support.hpp"

namespace pcid::bindings {
namespace {

constexpr Index kMaxCells = 1 << 22;
constexpr Index kMaxProbes = 1 << 25;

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
    return act_on_beliefs(context, AffineMap(in.features, in.weights, in.bias), in.features.cols,
                          leads, tables, followed, states.span, actions.span);
  }));
  return py::make_tuple(states.array, actions.array);
}

py::tuple call_standardise(const Kernels& kernels, const py::array& features) {
  const FeatureInput in(features);
  require(in.features.rows > 0, "there must be at least one row");
  const Output<float> out(in.features.rows, in.features.cols);
  const Output<double> means(in.features.cols), scales(in.features.cols);
  run(kernels,
      [&](const Context&) { standardise(in.features, out.rows, means.span, scales.span); });
  return py::make_tuple(out.array, means.array, scales.array);
}

py::array call_principal_scores(const Kernels& kernels, const Array<float>& features,
                                const Array<float>& directions) {
  const ConstRows centred = as_rows(features, "features");
  const ConstRows start = as_rows(directions, "directions");
  require(
      centred.rows > 0 && start.rows == centred.cols && start.cols > 0 && start.cols <= start.rows,
      "the features and directions do not agree in shape");
  const Output<float> scores(centred.rows, start.cols);
  run(kernels,
      [&](const Context& context) { principal_scores(context, centred, start, scores.rows); });
  return scores.array;
}

py::tuple call_ridge_path(const Kernels& kernels, const Array<float>& features,
                          const Array<float>& targets, const Array<double>& penalties) {
  const ConstRows inputs = as_rows(features, "features");
  const ConstRows outputs = as_rows(targets, "targets");
  const auto path = as_span(penalties, "penalties");
  require(inputs.rows > 1 && inputs.cols > 0 && outputs.cols > 0 && outputs.rows == inputs.rows,
          "the features and targets must have the same number of rows, and at least two");
  const Output<float> weights(path.size(), inputs.cols, outputs.cols);
  const Output<float> held_out(path.size(), inputs.rows, outputs.cols);
  run(kernels, [&](const Context& context) {
    ridge_path(context, inputs, outputs, path, weights.span, held_out.span);
  });
  return py::make_tuple(weights.array, held_out.array);
}

py::array call_cross_fit(const Kernels& kernels, const Array<float>& features,
                         const Array<float>& targets, const Array<Index>& folds, double penalty) {
  const ConstRows inputs = as_rows(features, "features");
  const ConstRows outputs = as_rows(targets, "targets");
  const Indices fold = as_span(folds, "folds");
  require(inputs.rows > 0 && inputs.cols > 0 && outputs.cols > 0 && outputs.rows == inputs.rows &&
              std::ssize(fold) == inputs.rows,
          "there must be rows, with features, targets and a fold for each");
  require_within(fold, inputs.rows, "folds");
  const Output<float> predictions(outputs.rows, outputs.cols);
  run(kernels, [&](const Context& context) {
    cross_fit(context, inputs, outputs, fold, std::ranges::max(fold) + 1, penalty,
              predictions.rows);
  });
  return predictions.array;
}

struct Contexts {
  Contexts(Index rows, const Array<Index>& past_cells, const Array<Index>& future_cells,
           const Array<Index>& future_groups)
      : past{as_span(past_cells, "past"), {}},
        future{as_span(future_cells, "future"), as_span(future_groups, "future_groups")} {
    require(rows > 0 && std::ssize(past.of_row) == rows && std::ssize(future.of_row) == rows,
            "there must be rows, and a past and a future for each");
    const Index last_past = std::max<Index>(*std::ranges::max_element(past.of_row), -1);
    require(last_past < kMaxCells &&
                *std::ranges::max_element(future.of_row) < std::ssize(future.groups),
            "a cell is out of range");
    require_within(future.groups, kMaxCells, "future_groups");
    one_group.resize(last_past + 1);
    past.groups = one_group;
  }

  Cells past;
  Cells future;
  std::vector<Index> one_group;
};

py::tuple call_score_cuts(const Kernels& kernels, const Array<float>& probes,
                          const Array<Index>& past, const Array<Index>& future,
                          const Array<Index>& future_groups) {
  const ConstRows values = as_rows(probes, "probes");
  require(values.cols > 0 && values.cols <= kMaxProbes, "there must be probes, and not too many");
  const Contexts cells(values.rows, past, future, future_groups);
  const Output<float> thresholds(values.cols);
  const Output<double> evidence(values.cols);
  run(kernels, [&](const Context& context) {
    score_cuts(context, values, cells.past, cells.future, thresholds.span, evidence.span);
  });
  return py::make_tuple(thresholds.array, evidence.array);
}

py::array call_squared_distances(const Kernels& kernels, const Array<double>& points,
                                 const Array<double>& centres) {
  const auto from = as_rows(points, "points"), to = as_rows(centres, "centres");
  require(from.cols == to.cols, "the centres must be as wide as the points");
  const Output<double> out(from.rows, to.rows);
  run(kernels, [&](const Context&) { squared_distances(from, to, out.rows); });
  return out.array;
}

py::array call_informed_labels(const Kernels& kernels, const Array<double>& distances,
                               const Array<Index>& past, const Array<Index>& future,
                               const Array<Index>& future_groups, double trust) {
  const auto table = as_rows(distances, "distances");
  require(table.cols > 0, "there must be a class");
  const Contexts cells(table.rows, past, future, future_groups);
  const Output<Index> labels(table.rows);
  run(kernels, [&](const Context&) {
    informed_labels(table, cells.past, cells.future, trust, labels.span);
  });
  return labels.array;
}

}  // namespace

void bind_discovery(KernelsClass& kernels) {
  kernels.def("act_on_beliefs", call_act_on_beliefs)
      .def("standardise", call_standardise)
      .def("principal_scores", call_principal_scores)
      .def("ridge_path", call_ridge_path)
      .def("cross_fit", call_cross_fit)
      .def("score_cuts", call_score_cuts)
      .def("squared_distances", call_squared_distances)
      .def("informed_labels", call_informed_labels);
}

}  // namespace pcid::bindings
