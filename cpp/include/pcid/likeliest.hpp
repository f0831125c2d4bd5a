// The few states that each observation could be.
#pragma once

#include "pcid/context.hpp"

namespace pcid {

/// A row has the value `row · weights[k] + bias[k]` for class k. Each span has an entry for each.
struct Classifier {
  ConstRows weights;
  std::span<const float> bias;
  std::span<const float> priors;  ///< Are added to the values for ranking alone.
  std::span<const float> floors;
  std::span<const float> proofs;  ///< A value above this shows that a guess is right.
};

/// For each chosen row of `table`, the classes that rank highest, the best first, as many as
/// `classes` has columns. Ties go to the lowest class. Each of `scores` is that class's value less
/// the best one's floor. A row whose guess is proved right is compared with no other class: the
/// guess fills its columns, at −∞ after the first. Returns false if any value is not finite.
/// Requires `rows` within the table, at least as many classes as columns, and a guess for each row
/// or for none. A guess that is not a class is none.
bool likeliest(const Context& context, const Features& table, Indices rows,
               const Classifier& classifier, Indices guesses, Rows<std::int32_t> classes,
               Rows<float> scores);

}  // namespace pcid
