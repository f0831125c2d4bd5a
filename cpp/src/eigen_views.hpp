// Our arrays, as Eigen sees them.
#pragma once

#include <Eigen/Core>

#include "pcid/arrays.hpp"

namespace pcid {

/// The transpose, which is how Eigen's default column-major order sees our rows.
template <class T>
Eigen::Map<const Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic>> transposed(Rows<const T> rows) {
  return {rows.data, rows.cols, rows.rows};
}

}  // namespace pcid
