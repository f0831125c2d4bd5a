#include "pcid/automata.hpp"

#include <algorithm>
#include <limits>

#include "pcid/state_merging.hpp"
#include "support.hpp"

namespace pcid::bindings {
namespace {

bool are_below(Indices values, Index bound) {
  return std::ranges::all_of(values, [&](Index each) { return each < bound; });
}

py::tuple call_prefix_tree(const Kernels& kernels, const Array<Index>& symbols,
                           const Array<TableAction>& actions) {
  const auto seen = as_rows(symbols, "symbols");
  const auto taken = as_rows(actions, "actions");
  require(seen.rows == taken.rows && seen.cols == taken.cols + 1,
          "there must be a symbol before and after each action");
  const Output<Index> nodes(seen.rows, seen.cols);
  const PrefixTree tree =
      run(kernels, [&](const Context&) { return prefix_tree(seen, taken, nodes.rows); });
  return py::make_tuple(nodes.array, to_array(tree.parents), to_array(tree.actions),
                        to_array(tree.symbols), to_array(tree.levels));
}

py::tuple call_merge_states(const Kernels& kernels, const Array<Index>& parents,
                            const Array<Index>& actions, const Array<Index>& symbols,
                            const Array<Index>& kinds, const Array<Index>& counts,
                            const Array<double>& shares, const Array<double>& concentrations,
                            double bar) {
  const Histories tree{as_span(parents, "parents"),
                       as_span(actions, "actions"),
                       as_span(symbols, "symbols"),
                       as_span(kinds, "kinds"),
                       as_rows(counts, "counts"),
                       as_rows(shares, "shares"),
                       as_rows(concentrations, "concentrations")};
  const Index n = std::ssize(tree.parents);
  require(n > 0 && actions.size() == n && symbols.size() == n && kinds.size() == n &&
              tree.counts.rows == n && tree.shares.rows == n && tree.concentrations.rows == n &&
              tree.counts.cols == 2 && tree.shares.cols == 3 && tree.concentrations.cols == 2,
          "there must be a root, and a step for each node");
  for (Index node = 1; node < n; ++node) {
    require(tree.parents[node] >= 0 && tree.parents[node] < node, "a parent must come earlier");
  }
  require_within(tree.kinds, n, "kinds");
  require_within(as_span(counts, "counts", 2), Index{1} << 30, "counts");
  const Output<Index> states(n);
  const Output<double> supports(n);
  run(kernels, [&](const Context& context) {
    merge_states(context, tree, bar, states.span, supports.span);
  });
  return py::make_tuple(states.array, supports.array);
}

py::tuple call_shortest_paths(const Kernels& kernels, const Array<Index>& sources,
                              const Array<Index>& targets, const Array<double>& costs, Index size) {
  constexpr Index kMaxStates = 1 << 30;
  const Indices from = as_span(sources, "sources"), to = as_span(targets, "targets");
  const auto prices = as_span(costs, "costs");
  require(size > 0 && size <= kMaxStates && to.size() == from.size() &&
              prices.size() == from.size() && are_below(from, size) &&
              std::ranges::all_of(prices, [](double each) { return each > 0; }),
          "there must be states, and a source, a target and a positive cost for each step");
  require_within(to, size, "targets");
  const Output<double> totals(size);
  const Output<Index> last_steps(size);
  run(kernels,
      [&](const Context&) { shortest_paths(from, to, prices, totals.span, last_steps.span); });
  return py::make_tuple(totals.array, last_steps.array);
}

py::array call_best_walks(const Kernels& kernels, const Array<Index>& targets,
                          const Array<double>& gains, const Array<double>& discounts,
                          const Array<Index>& states, const Array<Index>& begun, double enough) {
  const Walks walks{as_rows(targets, "targets"), as_rows(gains, "gains"),
                    as_rows(discounts, "discounts")};
  const Indices ends = as_span(states, "states");
  const auto given = as_rows(begun, "actions");
  const Index size = walks.targets.rows, n_actions = walks.targets.cols;
  require(n_actions > 0 && n_actions <= std::numeric_limits<TableAction>::max() &&
              walks.gains.rows == size && walks.gains.cols == n_actions &&
              walks.discounts.rows == size && walks.discounts.cols == n_actions &&
              given.rows == std::ssize(ends),
          "the tables must agree in shape, and there must be a state for each row of actions");
  require(are_below(ends, size) && are_below(as_span(targets, "targets", 2), size),
          "a state is beyond the tables");
  const Output<Index> actions(given.rows, given.cols);
  run(kernels, [&](const Context&) {
    std::copy_n(given.data, actions.span.size(), actions.span.data());
    best_walks(walks, ends, enough, actions.rows);
  });
  return actions.array;
}

}  // namespace

void bind_automata(KernelsClass& kernels) {
  kernels.def("prefix_tree", call_prefix_tree)
      .def("merge_states", call_merge_states)
      .def("shortest_paths", call_shortest_paths)
      .def("best_walks", call_best_walks);
}

}  // namespace pcid::bindings
