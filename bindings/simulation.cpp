#include <algorithm>
#include <array>
#include <bit>
#include <numeric>

#include "pcid/emit.hpp"
#include "pcid/roll_in.hpp"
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

GaussianTable as_gaussian(const Array<float>& means, Index width, float noise) {
  const GaussianTable table{as_rows(means, "means"), noise};
  require(table.means.cols <= width && width <= kMaxWidth,
          "the width must cover the means, and not be absurd");
  return table;
}

CoinTable as_coins(const Array<std::uint64_t>& ones, const Array<std::uint64_t>& halves,
                   Index width) {
  const CoinTable table{as_rows(ones, "ones"), as_rows(halves, "halves")};
  require(width > 0 && table.ones.cols == (width - 1) / 64 + 1 &&
              table.halves.cols == table.ones.cols && table.halves.rows == table.ones.rows,
          "the masks do not match the width");
  return table;
}

template <class T, class Table>
py::array emitted(const Kernels& kernels, const Table& table, Indices states, Index width,
                  Stream& stream) {
  const Output<T> out(states.size(), width);
  run(kernels, [&, key = stream.next()](const Context& context) {
    emit(context, table, states, key, out.rows);
  });
  return out.array;
}

py::array call_emit_gaussian(const Kernels& kernels, const Array<Index>& states,
                             const Array<float>& means, Index width, float noise, Stream& stream) {
  const GaussianTable table = as_gaussian(means, width, noise);
  return emitted<float>(kernels, table, as_states(states, table.means.rows), width, stream);
}

py::array call_emit_bernoulli(const Kernels& kernels, const Array<Index>& states,
                              const Array<float>& probabilities, Stream& stream) {
  const ConstRows chances = as_rows(probabilities, "probabilities");
  return emitted<std::uint8_t>(kernels, BernoulliTable{chances}, as_states(states, chances.rows),
                               chances.cols, stream);
}

py::array call_emit_coins(const Kernels& kernels, const Array<Index>& states,
                          const Array<std::uint64_t>& ones, const Array<std::uint64_t>& halves,
                          Index width, Stream& stream) {
  const CoinTable table = as_coins(ones, halves, width);
  return emitted<std::uint8_t>(kernels, table, as_states(states, table.ones.rows), width, stream);
}

// Reads the items of nested tuples, and keeps the arrays among them alive.
class Items {
 public:
  template <class T>
  Array<T> array(const py::tuple& tuple, std::size_t place) {
    const auto converted = Array<T>::from(py::object(tuple[place]));
    if (!converted) throw py::type_error("a step has an array of the wrong type");
    owners_.push_back(converted);
    return converted;
  }

 private:
  std::vector<py::object> owners_;
};

// Also returns the number of states that the emission has rows for.
Index read_emission(Items& items, const py::tuple& call, RollInStep& step) {
  const auto name = call[0].cast<std::string_view>();
  const auto use = [&](const auto& table, Index states, Index width) {
    require(width > 0 && width == step.weights.rows, "a decoder must be as wide as its emission");
    step.emission = table;
    return states;
  };
  if (name == "emit_gaussian") {
    const auto width = call[2].cast<Index>();
    const auto table = as_gaussian(items.array<float>(call, 1), width, call[3].cast<float>());
    return use(table, table.means.rows, width);
  }
  if (name == "emit_coins") {
    const auto width = call[3].cast<Index>();
    const auto table =
        as_coins(items.array<std::uint64_t>(call, 1), items.array<std::uint64_t>(call, 2), width);
    return use(table, table.ones.rows, width);
  }
  require(name == "emit_bernoulli", "an emission must name its kernel");
  const ConstRows chances = as_rows(items.array<float>(call, 1), "probabilities");
  return use(BernoulliTable{chances}, chances.rows, chances.cols);
}

py::tuple call_roll_in(const Kernels& kernels, const Array<Index>& states,
                       const py::list& emissions, const py::list& tables, const py::list& decoders,
                       const Array<TableAction>& actions, const Array<Index>& policies,
                       Stream& stream) {
  const Indices start = as_span(states, "states"), followed = as_span(policies, "policies");
  const auto planned = as_span(actions, "actions", 3);
  const Index n_policies = actions.shape(1), width = actions.shape(2);
  require(followed.size() == start.size(), "there must be one policy for each state");
  require_within(followed, n_policies, "policies");
  Items items;
  std::vector<RollInStep> steps;
  Indices arrivals = start;
  for (Index level = 0; level < actions.shape(0); ++level) {
    const py::tuple decoder = decoders[level], moves = tables[level];
    RollInStep& step = steps.emplace_back();
    step.weights = as_rows(items.array<float>(decoder, 0), "weights");
    step.bias = as_span(items.array<float>(decoder, 1), "bias");
    step.centres =
        as_centres(items.array<float>(decoder, 2), step.weights.cols, decoder[3].cast<bool>());
    require(step.weights.cols == std::ssize(step.bias) && !step.bias.empty() &&
                step.centres.points.rows <= width,
            "the weights, bias, centres and actions do not agree in shape");
    step.tables = as_tables(moves[0].cast<Index>(), items.array<Index>(moves, 1),
                            items.array<float>(moves, 2), items.array<double>(moves, 3));
    const Index shown = read_emission(items, emissions[level], step),
                n_actions = step.tables.n_actions;
    const auto own = planned.subspan(level * n_policies * width, n_policies * width);
    require(std::ranges::all_of(own, [&](Index each) { return each >= 0 && each < n_actions; }),
            "the actions must be within the tables");
    step.actions = {own.data(), n_policies, width};
    const auto successors = step.tables.successors;
    require_within(arrivals, std::min(shown, successors.rows / n_actions), "states");
    arrivals = {successors[0], successors[successors.rows]};
    step.emission_key = stream.next();
    step.transition_key = stream.next();
  }
  const Output<Index> reached(start.size());
  const Output<double> returns(start.size());
  std::ranges::copy(start, reached.span.begin());
  std::ranges::fill(returns.span, 0.0);
  require_finite(run(kernels, [&](const Context& context) {
    return roll_in(context, steps, followed, reached.span, returns.span);
  }));
  return py::make_tuple(reached.array, returns.array);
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
      .def("roll_in", call_roll_in)
      .def("hadamard_mix", call_hadamard_mix);
}

}  // namespace pcid::bindings
