#include "pcid/cluster.hpp"
#include "pcid/decode.hpp"
#include "pcid/k_means.hpp"
#include "pcid/least_squares.hpp"
#include "support.hpp"

namespace pcid::bindings {
namespace {

py::tuple call_least_squares(const Kernels& kernels, const py::array& features,
                             const Array<float>& targets, bool intercept) {
  const FeatureInput in(features);
  const Features& inputs = in.features;
  const ConstRows outputs = as_rows(targets, "targets");
  require(features.size() > 0 && targets.size() > 0 && inputs.rows == outputs.rows,
          "the features and targets must be non-empty, with the same number of rows");
  const Output<double> weights(inputs.cols, outputs.cols);
  const Output<double> bias(outputs.cols);
  run(kernels, [&](const Context& context) {
    least_squares(context, inputs, outputs, intercept, weights.rows, bias.span);
  });
  return py::make_tuple(weights.array, bias.array);
}

py::array call_threshold_clusters(const Kernels& kernels, const Array<float>& points,
                                  double threshold, Index limit) {
  const ConstRows view = as_rows(points, "points");
  return to_array(run(kernels, [&](const Context& context) {
    return threshold_clusters(context, view, threshold, limit);
  }));
}

py::tuple call_k_means(const Kernels& kernels, const Array<double>& points,
                       const Array<Index>& firsts, const Array<double>& draws, double tolerance,
                       Index most_steps) {
  const auto view = as_rows(points, "points");
  const Indices chosen = as_span(firsts, "firsts");
  require_dimensions(draws, 3, "draws");
  require(!chosen.empty() && most_steps > 0 && draws.shape(1) == std::ssize(chosen) &&
              draws.shape(2) == view.rows,
          "there must be a step and a start, and draws for each start and point");
  require_within(chosen, view.rows, "firsts");
  const KMeansStarts starts{chosen, {draws.data(), draws.shape(0) * draws.shape(1), view.rows}};
  const Output<double> centres(draws.shape(0) + 1, view.cols);
  const Output<Index> sizes(draws.shape(0) + 1);
  run(kernels, [&](const Context& context) {
    k_means(context, view, starts, tolerance, most_steps, centres.rows, sizes.span);
  });
  return py::make_tuple(centres.array, sizes.array);
}

py::array call_embed(const Kernels& kernels, const py::array& features, const Array<float>& weights,
                     const Array<float>& bias) {
  const AffineInputs in(features, weights, bias);
  const Output<float> out(in.features.rows, in.weights.cols);
  run(kernels,
      [&](const Context& context) { embed(context, in.features, in.weights, in.bias, out.rows); });
  return out.array;
}

py::array call_nearest_centre(const Kernels& kernels, const Array<float>& points,
                              const Array<float>& centres, bool euclidean) {
  const ConstRows view = as_rows(points, "points");
  const Centres candidates = as_centres(centres, view.cols, euclidean);
  const Output<Index> nearest(view.rows);
  require_finite(run(kernels, [&](const Context& context) {
    return nearest_centre(context, view, candidates, nearest.span);
  }));
  return nearest.array;
}

py::array call_decode_linear(const Kernels& kernels, const py::array& features,
                             const Array<float>& weights, const Array<float>& bias,
                             const Array<float>& centres, bool euclidean) {
  const AffineInputs in(features, weights, bias);
  const Centres candidates = as_centres(centres, in.weights.cols, euclidean);
  const Output<Index> nearest(in.features.rows);
  require_finite(run(kernels, [&](const Context& context) {
    return decode_linear(context, in.features, in.weights, in.bias, candidates, nearest.span);
  }));
  return nearest.array;
}

py::array call_look_up_actions(const Kernels& kernels, const Array<TableAction>& table,
                               const Array<Index>& policies, const Array<Index>& states) {
  const auto view = as_rows(table, "table");
  const Indices followed = as_span(policies, "policies");
  const Indices current = as_span(states, "states");
  require(followed.size() == current.size(), "there must be one policy for each state");
  require_within(followed, view.rows, "policies");
  require_within(current, view.cols, "states");
  const Output<Index> actions(current.size());
  run(kernels, [&](const Context&) { look_up_actions(view, followed, current, actions.span); });
  return actions.array;
}

}  // namespace

void bind_learning(KernelsClass& kernels) {
  kernels.def("least_squares", call_least_squares)
      .def("threshold_clusters", call_threshold_clusters)
      .def("k_means", call_k_means)
      .def("embed", call_embed)
      .def("nearest_centre", call_nearest_centre, py::arg(), py::arg(),
           py::arg("euclidean") = false)
      .def("decode_linear", call_decode_linear, py::arg(), py::arg(), py::arg(), py::arg(),
           py::arg("euclidean") = false)
      .def("look_up_actions", call_look_up_actions);
}

}  // namespace pcid::bindings
