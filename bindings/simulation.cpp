#include <algorithm>
#include <array>
#include <bit>
#include <numeric>

#include "pcid/emit.hpp"
#include "pcid/simulate.hpp"
#include "pcid/tabular_q.hpp"
#include "support.hpp"

namespace pcid::bindings {
namespace {

constexpr Index kMaxWidth = 1 << 24;

Indices as_states(const Array<Index>& states, Index n_states) {
  const Indices view = as_span(states, "states");
  require_within(view, n_states, "states");
  return view;
}

LevelTables as_tables(Index n_actions, const Array<Index>& successors,
                      const Array<float>& thresholds, const Array<double>& payouts) {
  const LevelTables tables{n_actions, as_rows(successors, "successors"),
                           as_rows(thresholds, "thresholds"), as_rows(payouts, "payouts")};
  const Index pairs = tables.successors.rows;
  require(n_actions > 0 && n_actions <= pairs && tables.thresholds.rows == pairs &&
              tables.payouts.rows == pairs &&
              tables.successors.cols == tables.thresholds.cols + 1 && tables.payouts.cols == 2,
          "the tables' shapes do not agree");
  return tables;
}

py::tuple call_q_learning(const Kernels& kernels, const Array<double>& start, Index n_actions,
                          const Array<Index>& successors, const Array<float>& thresholds,
                          const Array<double>& payouts, double initial_value,
                          const std::array<double, 4>& settings, Index episodes, Stream& stream) {
  const LevelTables tables = as_tables(n_actions, successors, thresholds, payouts);
  const auto chances = as_span(start, "start");
  const Index width = std::ssize(chances);
  require(width > 0 && tables.successors.rows % (width * n_actions) == 0 && episodes >= 0,
          "there must be a row for each level, state and action");
  require_within(as_span(successors, "successors", 2), width, "successors");
  std::vector<double> bounds(width - 1);
  std::partial_sum(chances.begin(), chances.end() - 1, bounds.begin());
  const Output<double> values(tables.successors.rows / (width * n_actions), width, n_actions);
  const Output<double> returns(episodes);
  std::ranges::fill(values.span, initial_value);
  run(kernels, [&, key = stream.next()](const Context& context) {
    q_learning(context, {width, tables, bounds},
               {settings[0], settings[1], settings[2], settings[3]}, key, values.span,
               returns.span);
  });
  return py::make_tuple(values.array, returns.array);
}

py::tuple call_advance(const Kernels& kernels, const Array<Index>& states,
                       const Array<Index>& actions, Index n_actions, const Array<Index>& successors,
                       const Array<float>& thresholds, const Array<double>& payouts,
                       Stream& stream) {
  const LevelTables tables = as_tables(n_actions, successors, thresholds, payouts);
  const Index pairs = tables.successors.rows;
  const Indices from = as_states(states, pairs / n_actions);
  const Indices taken = as_span(actions, "actions");
  require(taken.size() == from.size(), "there must be one action for each state");
  require_within(taken, n_actions, "actions");
  const Output<Index> next_states(from.size());
  const Output<double> rewards(from.size());
  run(kernels, [&, key = stream.next()](const Context&) {
    advance(tables, from, taken, key, next_states.span, rewards.span);
  });
  return py::make_tuple(next_states.array, rewards.array);
}

py::array call_emit_gaussian(const Kernels& kernels, const Array<Index>& states,
                             const Array<float>& means, Index width, float noise, Stream& stream) {
  const ConstRows table = as_rows(means, "means");
  require(table.cols <= width && width <= kMaxWidth,
          "the width must cover the means, and not be absurd");
  const Indices view = as_states(states, table.rows);
  const Output<float> out(view.size(), width);
  run(kernels, [&, key = stream.next()](const Context& context) {
    emit_gaussian(context, view, table, noise, key, out.rows);
  });
  return out.array;
}

py::array call_emit_bernoulli(const Kernels& kernels, const Array<Index>& states,
                              const Array<float>& probabilities, Stream& stream) {
  const ConstRows table = as_rows(probabilities, "probabilities");
  const Indices view = as_states(states, table.rows);
  const Output<std::uint8_t> out(view.size(), table.cols);
  run(kernels, [&, key = stream.next()](const Context& context) {
    emit_bernoulli(context, view, table, key, out.rows);
  });
  return out.array;
}

py::array call_emit_coins(const Kernels& kernels, const Array<Index>& states,
                          const Array<std::uint64_t>& ones, const Array<std::uint64_t>& halves,
                          Index width, Stream& stream) {
  const auto one = as_rows(ones, "ones");
  const auto half = as_rows(halves, "halves");
  require(width > 0 && one.cols == (width - 1) / 64 + 1 && half.cols == one.cols &&
              half.rows == one.rows,
          "the masks do not match the width");
  const Indices view = as_states(states, one.rows);
  const Output<std::uint8_t> out(view.size(), width);
  run(kernels, [&, key = stream.next()](const Context& context) {
    emit_coins(context, view, one, half, key, out.rows);
  });
  return out.array;
}

py::array call_hadamard_mix(const Kernels& kernels, const Array<float>& rows) {
  const ConstRows view = as_rows(rows, "rows");
  require(view.cols > 2, "rows must be at least 3 wide");
  const Output<float> out(view.rows, std::bit_ceil(static_cast<std::uint64_t>(view.cols)));
  run(kernels, [&](const Context& context) { hadamard_mix(context, view, out.rows); });
  return out.array;
}

}  // namespace

void bind_simulation(py::module_& module, KernelsClass& kernels) {
  py::class_<Stream>(module, "Stream", py::module_local())
      .def(py::pickle([](const Stream& stream) { return stream.state(); },
                      [](std::pair<Key, Index> state) { return Stream(state); }));
  kernels.def("stream", [](const Kernels&, std::uint64_t seed) { return Stream(seed); })
      .def("advance", call_advance)
      .def("q_learning", call_q_learning)
      .def("emit_gaussian", call_emit_gaussian)
      .def("emit_bernoulli", call_emit_bernoulli)
      .def("emit_coins", call_emit_coins)
      .def("hadamard_mix", call_hadamard_mix);
}

}  // namespace pcid::bindings
