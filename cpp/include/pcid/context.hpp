// How a kernel may use the machine.
#pragma once

#include <functional>

#include "pcid/arrays.hpp"

namespace pcid {

struct Context {
  int threads = 1;

  /// Long kernels call this from the calling thread. It throws to abandon the work.
  std::function<void()> poll = [] {};
};

/// Calls `work(begin, end)` on ranges that partition [0, count), on up to `context.threads`
/// threads. Every range begins at a multiple of `kRangeAlignment`. `item_cost` is a rough count of
/// the values that one item touches, which keeps small jobs on one thread.
void for_each_range(const Context& context, Index count, Index item_cost,
                    const std::function<void(Index, Index)>& work);

/// Calls `work(task)` for each task in [0, count), on up to `context.threads` threads.
void for_each_task(const Context& context, Index count, const std::function<void(Index)>& work);

constexpr Index kRangeAlignment = 32;

}  // namespace pcid
