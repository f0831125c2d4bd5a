#include "pcid/planning.hpp"

#include <algorithm>
#include <limits>

#include "pcid/counting.hpp"
#include "pcid/dealing.hpp"
#include "support.hpp"

namespace pcid::bindings {
namespace {

py::tuple call_count_transitions(const Kernels& kernels, const Array<Index>& states,
                                 const Array<Index>& actions, const Array<double>& rewards,
                                 Index first_level) {
  const auto visited = as_rows(states, "states");
  const auto taken = as_rows(actions, "actions");
  const auto paid = as_rows(rewards, "rewards");
  require(visited.rows == taken.rows + 1 && visited.cols == taken.cols && paid.rows == taken.rows &&
              paid.cols == taken.cols,
          "the states, actions and rewards do not agree in shape");
  const auto fits = [](Index value) { return value < (1 << kKeyFieldBits); };
  require(first_level >= 0 && fits(first_level) && fits(taken.rows) &&
              std::ranges::all_of(as_span(states, "states", 2), fits) &&
              std::ranges::all_of(as_span(actions, "actions", 2), fits),
          "a level, state or action is too large to count");
  const Tally tally = run(kernels, [&](const Context&) {
    return count_transitions(visited, taken, paid, first_level);
  });
  return py::make_tuple(to_array(tally.keys), to_array(tally.counts), to_array(tally.reward_sums),
                        to_array(tally.reward_squares));
}

SparseDynamics as_dynamics(const Array<Index>& row_starts, const Array<Index>& successors,
                           const Array<double>& probabilities, Index width, Index n_actions) {
  const Indices starts = as_span(row_starts, "row_starts");
  const Index pairs = std::ssize(starts) - 1;
  require(n_actions > 0 && n_actions <= std::numeric_limits<TableAction>::max() && width > 0 &&
              pairs >= 0 && pairs % (width * n_actions) == 0,
          "there must be a row for each level, state and action");
  const SparseDynamics dynamics{pairs / (width * n_actions),
                                width,
                                n_actions,
                                starts,
                                as_span(successors, "successors"),
                                as_span(probabilities, "probabilities")};
  require(dynamics.successors.size() == dynamics.probabilities.size() &&
              std::ranges::is_sorted(starts) && starts.front() >= 0 &&
              starts.back() <= std::ssize(dynamics.successors),
          "the rows do not lie within the successors and probabilities");
  require_within(dynamics.successors.subspan(starts.front(), starts.back() - starts.front()), width,
                 "successors");
  return dynamics;
}

py::array call_likeliest_paths(const Kernels& kernels, const Array<Index>& row_starts,
                               const Array<Index>& successors, const Array<double>& probabilities,
                               Index n_actions, const Array<double>& chances) {
  const auto given = as_rows(chances, "chances");
  const auto dynamics = as_dynamics(row_starts, successors, probabilities, given.cols, n_actions);
  require(given.rows == dynamics.levels + 1, "there must be chances before and after each step");
  const Output<double> raised(given.rows, given.cols);
  run(kernels, [&](const Context&) {
    std::copy_n(given.data, raised.span.size(), raised.span.data());
    likeliest_paths(dynamics, raised.rows);
  });
  return raised.array;
}

py::tuple call_backward_induction(const Kernels& kernels, const Array<Index>& row_starts,
                                  const Array<Index>& successors,
                                  const Array<double>& probabilities, Index n_actions,
                                  const py::object& optional_rewards,
                                  const Array<double>& terminal_values, bool with_advantages) {
  const auto terminal = as_rows(terminal_values, "terminal_values");
  const Index width = terminal.cols;
  const auto dynamics = as_dynamics(row_starts, successors, probabilities, width, n_actions);
  const auto rewards = optional_rewards.is_none() ? Array<double>(py::handle())
                                                  : Array<double>::from(optional_rewards);
  require(rewards || optional_rewards.is_none(), "rewards must be real numbers");
  const Index pairs = std::ssize(dynamics.row_starts) - 1;
  const Rows<const double> paid{rewards ? rewards.data() : nullptr, pairs,
                                !rewards              ? 0
                                : rewards.ndim() == 4 ? terminal.rows
                                                      : 1};
  require(terminal.rows > 0 && (!rewards || rewards.size() == pairs * paid.cols),
          "there must be a task, and a reward for each row, or for each row and task");

  const Output<double> values(terminal.rows, width);
  const Output<TableAction> actions(dynamics.levels, terminal.rows, width);
  const Output<float> advantages(with_advantages ? dynamics.levels : 0, terminal.rows, width,
                                 n_actions);
  run(kernels, [&](const Context& context) {
    backward_induction(context, dynamics, paid, terminal,
                       {values.rows, actions.span, advantages.span});
  });
  return py::make_tuple(values.array, actions.array,
                        with_advantages ? py::object(advantages.array) : py::none());
}

py::tuple call_number_distinct(const Kernels& kernels, const Array<Index>& keys) {
  const Indices view = as_span(keys, "keys");
  const Output<Index> places(view.size());
  const auto distinct =
      run(kernels, [&](const Context&) { return number_distinct(view, places.span); });
  return py::make_tuple(to_array(distinct), places.array);
}

py::tuple call_deal_actions(const Kernels& kernels, const Array<Index>& states,
                            const Array<Index>& planned, const Array<double>& needs,
                            const Array<double>& pool, const Array<Index>& order, double offset) {
  const Indices current = as_span(states, "states"), intended = as_span(planned, "planned");
  const Indices turns = as_span(order, "order");
  const auto table = as_rows(needs, "needs"), shared = as_rows(pool, "pool");
  require(table.cols > 0 && shared.rows == table.rows && shared.cols == table.cols &&
              current.size() == intended.size() && turns.size() == current.size(),
          "there must be an action, a pool like the needs, and a plan and a turn for each state");
  require_within(turns, std::ssize(current), "order");
  const Output<Index> actions(current.size());
  const Output<double> left(shared.rows, shared.cols);
  run(kernels, [&](const Context&) {
    std::ranges::copy(intended, actions.span.begin());
    std::copy_n(shared.data, left.span.size(), left.span.data());
    deal_actions(current, table, turns, offset, left.rows, actions.span);
  });
  return py::make_tuple(actions.array, left.array);
}

}  // namespace

void bind_planning(KernelsClass& kernels) {
  kernels.def("count_transitions", call_count_transitions)
      .def("number_distinct", call_number_distinct)
      .def("deal_actions", call_deal_actions)
      .def("likeliest_paths", call_likeliest_paths)
      .def("backward_induction", call_backward_induction);
}

}  // namespace pcid::bindings
