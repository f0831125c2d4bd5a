// Samples in which every kind of visit has its share.
#pragma once

#include "pcid/arrays.hpp"

namespace pcid {

/// How many entries with the same key come before each. All negative keys are the same one.
void ranks_within(Indices keys, std::span<Index> ranks);

/// Writes the places of `chosen.size()` entries, in order. Each row of `kinds` gives every entry a
/// kind, within which the entries are ranked by rising `priorities`. Those are chosen whose best
/// rank is lowest, and among equals those with the lowest `draws`. Requires a row of kinds, which
/// are from 0 to `n_kinds` − 1, enough entries, and numbers that are not NaN.
void spread_evenly(Rows<const Index> kinds, Index n_kinds, std::span<const double> priorities,
                   std::span<const double> draws, std::span<Index> chosen);

}  // namespace pcid
