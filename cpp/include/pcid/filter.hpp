// The hidden Markov filter, over the few candidate states of each observation.
#pragma once

#include "pcid/context.hpp"

namespace pcid {

/// A row of states for each observation, with their log likelihoods. A state may stand twice.
struct Candidates {
  Rows<const std::int32_t> states;
  ConstRows scores;
};

/// Counts of transitions as sparse rows, one for each level, state and action. A step that was seen
/// c times among its row's n has weight (c + ½) / (n + 1), so counts never rule a step out. A row
/// that is not there, or that lies outside the counts, is empty.
struct Prior {
  Index width;
  Index n_actions;
  Indices row_starts;
  Indices successors;
  Indices counts;
};

/// What the filter held one step earlier: its candidates, their weights, and the actions taken.
struct Earlier {
  Index level;
  Rows<const std::int32_t> states;
  ConstRows beliefs;
  Indices actions;
};

/// A table of shape (states, actions) for each task, and the task of each episode.
struct Goals {
  ConstRows advantages;
  Index n_actions;
  Indices tasks;
};

/// One forward step. Writes the chance of each candidate, the likeliest state, and the action of
/// the best expected advantage, to which a state beyond the tables adds nothing. Ties go to the
/// first. `earlier` is null at the start. Requires tasks within the tables.
void filter_step(const Prior& prior, const Earlier* earlier, Candidates now, Goals goals,
                 Rows<float> beliefs, std::span<Index> likeliest, std::span<Index> actions);

/// Labels whole episodes by the forward and backward passes. `seen` has a row for each label, in
/// order, and `actions` one column fewer than `labels`. A label is −1 unless its state has chance
/// `certainty`, and also where the first candidate's score is negative, which means that the
/// observation fits no state. Nothing is carried across such an observation.
void label_episodes(const Context& context, const Prior& prior, Candidates seen,
                    Rows<const TableAction> actions, double certainty, Rows<std::int16_t> labels);

}  // namespace pcid
