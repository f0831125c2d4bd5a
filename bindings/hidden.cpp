#include <algorithm>

#include "pcid/hmm.hpp"
#include "pcid/point_based.hpp"
#include "support.hpp"

namespace pcid::bindings {
namespace {

using HmmArrays = std::tuple<Array<Index>, Array<Index>, Array<Index>, Array<float>, Array<float>>;
using LatticeArrays =
    std::tuple<Array<Index>, Array<std::int32_t>, Array<float>, Array<std::int8_t>>;

ClonedHmm as_hmm(const HmmArrays& arrays) {
  constexpr Index kMostClones = 1 << 12;
  const auto& [sizes, sources, targets, moves, rewards] = arrays;
  const ClonedHmm model{as_span(sizes, "sizes"), as_span(sources, "sources"),
                        as_span(targets, "targets"), as_span(moves, "moves"),
                        as_rows(rewards, "rewards")};
  require_within(model.sizes, kMostClones, "sizes");
  require(
      !model.sizes.empty() && std::ranges::min(model.sizes) > 0 && sources.size() == targets.size(),
      "there must be symbols, a clone of each, and a target for each source");
  require_within(model.sources, sizes.size(), "sources");
  require_within(model.targets, sizes.size(), "targets");
  Index rows = 0, entries = 0;
  for (Index block = 0; block < sources.size(); ++block) {
    rows += model.sizes[model.sources[block]];
    entries += model.sizes[model.sources[block]] * model.sizes[model.targets[block]];
  }
  require(entries == moves.size() && rows == model.rewards.rows,
          "the chances must fill the blocks");
  return model;
}

Lattice as_lattice(const LatticeArrays& arrays, const ClonedHmm& model) {
  const auto& [lengths, blocks, weights, classes] = arrays;
  const Lattice lattice{as_span(lengths, "lengths"), as_rows(blocks, "blocks"),
                        as_rows(weights, "weights"), as_span(classes, "classes")};
  const Index n = lengths.size(), rows = lattice.weights.rows, count = lattice.weights.cols;
  require(n > 0 && rows > 0 && rows % n == 0 && count > 0 && lattice.blocks.rows == rows &&
              lattice.blocks.cols == count * count && classes.size() == rows,
          "there must be episodes, and each step must have its blocks, weights and class");
  require_within(lattice.lengths, rows / n + 1, "lengths");
  require(std::ranges::max(as_span(blocks, "blocks", 2)) < std::ssize(model.sources) &&
              std::ranges::max(lattice.classes) < model.rewards.cols,
          "a block or a class is out of range");
  return lattice;
}

py::tuple call_expected_counts(const Kernels& kernels, const HmmArrays& chances,
                               const LatticeArrays& steps, const Array<float>& shares) {
  const ClonedHmm model = as_hmm(chances);
  const Lattice lattice = as_lattice(steps, model);
  const auto visits = as_span(shares, "shares");
  Index states = 0, pairs = 0;
  for (const Index size : model.sizes) states += size, pairs += size * size;
  require(visits.empty() || shares.size() == states,
          "there must be a share for each state or none");
  const Output<float> moves(model.moves.size()), rewards(model.rewards.rows, model.rewards.cols);
  const Output<double> losses(visits.empty() ? 0 : pairs);
  const double likelihood = run(kernels, [&](const Context& context) {
    return expected_counts(context, model, lattice, visits, moves.span, rewards.rows, losses.span);
  });
  return py::make_tuple(likelihood, moves.array, rewards.array, losses.array);
}

py::array call_sample_paths(const Kernels& kernels, const HmmArrays& chances,
                            const LatticeArrays& steps, const Array<float>& uniforms) {
  const ClonedHmm model = as_hmm(chances);
  const Lattice lattice = as_lattice(steps, model);
  const ConstRows draws = as_rows(uniforms, "uniforms");
  require(draws.rows == std::ssize(lattice.lengths) && uniforms.size() == lattice.weights.rows,
          "there must be a uniform number for each step");
  const Output<std::int32_t> states(draws.rows, draws.cols);
  run(kernels,
      [&](const Context& context) { sample_paths(context, model, lattice, draws, states.rows); });
  return states.array;
}

py::array call_back_up_beliefs(const Kernels& kernels, const Array<Index>& row_starts,
                               const Array<Index>& successors, const Array<double>& chances,
                               const Array<double>& rewards, const Array<Index>& shown,
                               const Array<Index>& shown_next, const Array<float>& points,
                               const Array<float>& vectors) {
  const BeliefLevel level{as_span(row_starts, "row_starts"), as_span(successors, "successors"),
                          as_span(chances, "chances"),       as_rows(rewards, "rewards"),
                          as_span(shown, "shown"),           as_span(shown_next, "shown_next")};
  const ConstRows beliefs = as_rows(points, "points"), onward = as_rows(vectors, "vectors");
  require(beliefs.rows == level.rewards.rows && shown.size() == beliefs.rows &&
              shown_next.size() == onward.rows && onward.cols > 0 &&
              row_starts.size() == rewards.size() + 1 && chances.size() == successors.size(),
          "the arrays do not agree in shape");
  require_within(level.row_starts, successors.size() + 1, "row_starts");
  require_within(level.successors, onward.rows, "successors");
  const Output<float> values(beliefs.rows, level.rewards.cols * beliefs.cols);
  run(kernels, [&](const Context& context) {
    back_up_beliefs(context, level, beliefs, onward, values.rows);
  });
  return values.array;
}

}  // namespace

void bind_hidden(KernelsClass& kernels) {
  kernels.def("expected_counts", call_expected_counts)
      .def("sample_paths", call_sample_paths)
      .def("back_up_beliefs", call_back_up_beliefs);
}

}  // namespace pcid::bindings
