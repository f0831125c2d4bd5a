// Numbers for observations that repeat exactly.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "pcid/arrays.hpp"

namespace pcid {

/// Numbers distinct rows in the order in which they come. It grows from call to call, so only one
/// thread may use it.
class RowNumbers {
 public:
  /// Writes the number of each row, and returns the places of those that were new. −0.0 equals 0.0.
  /// A row that has `ended` differs from the same values in one that has not. At the `last` level
  /// every episode stops, so there it takes that other's number if it has none of its own yet.
  /// Requires a flag and a number for each row, and one type and width in all calls.
  template <class T>
  std::vector<Index> add(Rows<const T> rows, std::span<const bool> ended, bool last,
                         std::span<Index> numbers);

  Index size() const { return size_; }

 private:
  struct Numbers {
    Index running = -1, ended = -1;
  };
  struct Hash : std::hash<std::string_view> {
    using is_transparent = void;
  };

  std::unordered_map<std::string, Numbers, Hash, std::equal_to<>> numbers_;
  Index size_ = 0;
};

}  // namespace pcid
