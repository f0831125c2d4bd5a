// Labels that take account of an observation's past and future.
#pragma once

#include "pcid/cuts.hpp"

namespace pcid {

/// From each point to each centre, which must be as wide.
void squared_distances(Rows<const double> points, Rows<const double> centres, Rows<double> out);

/// Each row's likeliest class. Its own log likelihoods are −`distances` / 2, none counting as more
/// than `trust` below its best. Its prior comes from the nearest classes of the other rows in its
/// past cell, and of those in its future cell relative to that cell's group. Rows with no past
/// share a cell. Requires at least one class.
void informed_labels(Rows<const double> distances, Cells past, Cells future, double trust,
                     std::span<Index> labels);

}  // namespace pcid
