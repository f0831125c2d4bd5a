#include "pcid/row_numbers.hpp"

#include <algorithm>

namespace pcid {

template <class T>
std::vector<Index> RowNumbers::add(Rows<const T> rows, std::span<const bool> ended, bool last,
                                   std::span<Index> numbers) {
  std::vector<Index> firsts;
  std::vector<T> values(rows.cols);
  const std::string_view key(reinterpret_cast<const char*>(values.data()), rows.cols * sizeof(T));
  const Index before = size_;
  for (Index row = 0; row < rows.rows; ++row) {
    // Adding zero turns −0.0 into 0.0.
    std::transform(rows[row], rows[row + 1], values.begin(), [](T each) -> T { return each + 0; });
    auto found = numbers_.find(key);
    if (found == numbers_.end()) found = numbers_.emplace(key, Numbers()).first;
    Numbers& own = found->second;
    const bool borrows = last && own.ended < 0 && own.running >= 0 && own.running < before;
    Index& number = ended[row] && !borrows ? own.ended : own.running;
    if (number < 0) number = size_++, firsts.push_back(row);
    numbers[row] = number;
  }
  return firsts;
}

template std::vector<Index> RowNumbers::add(ByteRows, std::span<const bool>, bool,
                                            std::span<Index>);
template std::vector<Index> RowNumbers::add(ConstRows, std::span<const bool>, bool,
                                            std::span<Index>);
template std::vector<Index> RowNumbers::add(Rows<const double>, std::span<const bool>, bool,
                                            std::span<Index>);

}  // namespace pcid
