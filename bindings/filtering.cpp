#include <algorithm>
#include <optional>

#include "pcid/filter.hpp"
#include "pcid/likeliest.hpp"
#include "pcid/row_numbers.hpp"
#include "support.hpp"

namespace pcid::bindings {
namespace {

using States = Array<std::int32_t>;
/// The width, the number of actions, and the rows' starts, successors and counts.
using PriorArrays = std::tuple<Index, Index, Array<Index>, Array<Index>, Array<Index>>;
using EarlierArrays = std::tuple<Index, States, Array<float>, Array<Index>>;

Prior as_prior(const PriorArrays& arrays) {
  constexpr Index kLargest = 1 << 16;
  const auto& [width, n_actions, starts, successors, counts] = arrays;
  require(width > 0 && width <= kLargest && n_actions > 0 && n_actions <= kLargest &&
              successors.size() == counts.size(),
          "there must be states, actions, and a count for each successor");
  return {width, n_actions, as_span(starts, "row_starts"), as_span(successors, "successors"),
          as_span(counts, "counts")};
}

Candidates as_candidates(const States& states, const Array<float>& scores) {
  const Candidates view{as_rows(states, "states"), as_rows(scores, "scores")};
  require(view.states.cols > 0 && view.states.cols == view.scores.cols &&
              view.states.rows == view.scores.rows,
          "there must be candidates, and a score for each");
  return view;
}

py::tuple call_likeliest(const Kernels& kernels, const py::array& table, const Array<Index>& rows,
                         const Array<float>& weights, const Array<float>& terms,
                         const Array<Index>& guesses, Index count) {
  const FeatureInput in(table);
  const Indices chosen = as_span(rows, "rows"), expected = as_span(guesses, "guesses");
  const ConstRows matrix = as_rows(weights, "weights"), parts = as_rows(terms, "terms");
  require(count > 0 && count <= matrix.rows && parts.rows == 4 && parts.cols == matrix.rows &&
              in.features.cols > 0 && matrix.cols == in.features.cols &&
              (expected.empty() || expected.size() == chosen.size()),
          "there must be features, enough classes, four terms for each, and all guesses or none");
  require_within(chosen, in.features.rows, "rows");
  const auto term = [&](Index row) { return std::span(parts[row], parts[row + 1]); };
  const Classifier classifier{matrix, term(0), term(1), term(2), term(3)};
  const Output<std::int32_t> classes(chosen.size(), count);
  const Output<float> scores(chosen.size(), count);
  require_finite(run(kernels, [&](const Context& context) {
    return likeliest(context, in.features, chosen, classifier, expected, classes.rows, scores.rows);
  }));
  return py::make_tuple(classes.array, scores.array);
}

py::tuple call_filter_step(const Kernels& kernels, const PriorArrays& counts,
                           const std::optional<EarlierArrays>& before, const States& states,
                           const Array<float>& scores, const Array<float>& advantages,
                           const Array<Index>& tasks) {
  const Prior prior = as_prior(counts);
  const Candidates now = as_candidates(states, scores);
  const Index n = now.states.rows;
  require_dimensions(advantages, 3, "advantages");
  const Goals goals{
      {advantages.data(), advantages.shape(0), advantages.shape(1) * advantages.shape(2)},
      advantages.shape(2),
      as_span(tasks, "tasks")};
  require(goals.n_actions > 0 && std::ssize(goals.tasks) == n,
          "there must be an action, and a task for each episode");
  require_within(goals.tasks, advantages.shape(0), "tasks");
  std::optional<Earlier> earlier;
  if (before) {
    const auto& [level, held, beliefs, taken] = *before;
    const Candidates last = as_candidates(held, beliefs);
    earlier = Earlier{level, last.states, last.scores, as_span(taken, "actions")};
    require(level >= 0 && level < (1 << 24) && last.states.rows == n &&
                std::ssize(earlier->actions) == n,
            "the earlier step must have a level, and the same episodes");
  }
  const Output<float> beliefs(n, now.states.cols);
  const Output<Index> likeliest(n), actions(n);
  run(kernels, [&](const Context&) {
    filter_step(prior, earlier ? &*earlier : nullptr, now, goals, beliefs.rows, likeliest.span,
                actions.span);
  });
  return py::make_tuple(beliefs.array, likeliest.array, actions.array);
}

py::array call_label_episodes(const Kernels& kernels, const PriorArrays& counts,
                              const States& states, const Array<float>& scores,
                              const Array<TableAction>& actions, double certainty) {
  const Prior prior = as_prior(counts);
  const Candidates seen = as_candidates(states, scores);
  const auto taken = as_rows(actions, "actions");
  require(seen.states.rows == taken.rows * (taken.cols + 1) && taken.cols < (1 << 24),
          "there must be candidates before and after each action");
  const Output<std::int16_t> labels(taken.rows, taken.cols + 1);
  run(kernels, [&](const Context& context) {
    label_episodes(context, prior, seen, taken, certainty, labels.rows);
  });
  return labels.array;
}

// It keeps the GIL, which is what guards the numbers.
py::tuple call_add(RowNumbers& self, const py::array& table, const Array<bool>& ended, bool last) {
  const auto flags = as_span(ended, "ended");
  require_dimensions(table, 2, "rows");
  require(table.shape(0) == ended.size() && table.shape(1) > 0 && table.dtype().kind() != 'O',
          "there must be real values and a flag for each row");
  const py::array rows =
      table.flags() & py::array::c_style ? table : py::array(table.attr("copy")());
  const Output<Index> numbers(flags.size());
  const auto add = [&]<class T>(const T* values) {
    const Index width = rows.shape(1) * rows.itemsize() / Index{sizeof(T)};
    return self.add(Rows<const T>{values, rows.shape(0), width}, flags, last, numbers.span);
  };
  const char type = rows.dtype().char_();
  const auto firsts = type == 'f'   ? add(static_cast<const float*>(rows.data()))
                      : type == 'd' ? add(static_cast<const double*>(rows.data()))
                                    : add(static_cast<const std::uint8_t*>(rows.data()));
  return py::make_tuple(numbers.array, firsts);
}

}  // namespace

void bind_filtering(py::module_& module, KernelsClass& kernels) {
  py::class_<RowNumbers>(module, "RowNumbers", py::module_local())
      .def("add", call_add)
      .def("__len__", &RowNumbers::size);
  kernels.def("row_numbers", [](const Kernels&) { return RowNumbers(); })
      .def("likeliest", call_likeliest)
      .def("filter_step", call_filter_step)
      .def("label_episodes", call_label_episodes);
}

}  // namespace pcid::bindings
