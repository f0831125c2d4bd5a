// A small thread pool. OpenMP is avoided because it deadlocks in a forked child.
#include "pcid/context.hpp"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <system_error>
#include <thread>
#include <vector>

namespace pcid {
namespace {

constexpr Index kValuesPerRange = 1 << 13;
constexpr Index kMinRangesToShare = 6;

// A roll-in calls kernels microseconds apart, much less than it takes to wake a sleeping thread.
constexpr auto kSpinTime = std::chrono::microseconds(200);

class Job {
 public:
  Job(Index count, Index range_size, int threads, const std::function<void(Index, Index)>& work)
      : count_(count), range_size_(range_size), work_(work), shares_(threads) {
    const Index ranges = ceil_div(count, range_size);
    for (int thread = 0; thread < threads; ++thread) {
      shares_[thread].next = ranges * thread / threads;
      shares_[thread].end = ranges * (thread + 1) / threads;
    }
  }

  int threads() const { return static_cast<int>(shares_.size()); }

  // A thread starts on its own share, which the last kernel left in its cache, then helps others.
  void run(int thread) noexcept {
    try {
      for (int offset = 0; offset < threads(); ++offset) {
        Share& share = shares_[(thread + offset) % threads()];
        for (Index range; (range = share.next++) < share.end;) {
          work_(range * range_size_, std::min(count_, (range + 1) * range_size_));
        }
      }
    } catch (...) {
      if (!failed_.exchange(true)) error_ = std::current_exception();
    }
  }

  void rethrow() const {
    if (error_) std::rethrow_exception(error_);
  }

 private:
  struct alignas(64) Share {
    std::atomic<Index> next;
    Index end;
  };

  Index count_;
  Index range_size_;
  const std::function<void(Index, Index)>& work_;
  std::vector<Share> shares_;
  std::atomic<bool> failed_ = false;
  std::exception_ptr error_;
};

class Pool {
 public:
  void run(Job& job) {
    const std::unique_lock turn(turn_, std::try_to_lock);
    if (!turn) return job.run(0);  // Another caller has the workers.
    hire(job.threads() - 1);
    job_ = &job;
    {
      const std::lock_guard lock(sleep_);
      ++generation_;
    }
    wake_.notify_all();
    job.run(0);
    job_ = nullptr;
    while (inside_ > 0) std::this_thread::yield();
  }

 private:
  void hire(int wanted) {
    try {
      for (; workers_ < wanted; ++workers_) std::thread(&Pool::serve, this, workers_ + 1).detach();
    } catch (const std::system_error&) {
      // The caller finishes whatever share has no worker.
    }
  }

  void serve(int thread) {
    for (std::uint64_t seen = 0;;) {
      const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
      while (generation_ == seen && std::chrono::steady_clock::now() < deadline) {
        std::this_thread::yield();
      }
      if (generation_ == seen) {
        std::unique_lock lock(sleep_);
        wake_.wait(lock, [&] { return generation_ != seen; });
      }
      seen = generation_;
      ++inside_;
      if (Job* job = job_; job && thread < job->threads()) job->run(thread);
      --inside_;
    }
  }

  std::mutex turn_;
  std::mutex sleep_;
  std::condition_variable wake_;
  std::atomic<Job*> job_ = nullptr;
  std::atomic<std::uint64_t> generation_ = 0;
  std::atomic<int> inside_ = 0;
  int workers_ = 0;
};

// Never destroyed, as its workers outlive main. A forked child has none of them, so it starts anew.
Pool& pool() {
  static Pool* instance = [] {
    pthread_atfork(nullptr, nullptr, [] { instance = new Pool; });
    return new Pool;
  }();
  return *instance;
}

void share(const Context& context, Index count, Index range_size,
           const std::function<void(Index, Index)>& work) {
  const Index threads = std::min<Index>(context.threads, ceil_div(count, range_size));
  Job job(count, range_size, static_cast<int>(threads), work);
  pool().run(job);
  job.rethrow();
}

}  // namespace

void for_each_range(const Context& context, Index count, Index item_cost,
                    const std::function<void(Index, Index)>& work) {
  const Index range_size =
      kRangeAlignment * ceil_div(kValuesPerRange, kRangeAlignment * std::max<Index>(item_cost, 1));
  const Index ranges = ceil_div(count, range_size);
  if (context.threads <= 1 || ranges < kMinRangesToShare) return work(0, count);
  share(context, count, range_size, work);
}

void for_each_task(const Context& context, Index count, const std::function<void(Index)>& work) {
  const auto run = [&](Index begin, Index end) {
    for (Index task = begin; task < end; ++task) work(task);
  };
  if (context.threads <= 1 || count <= 1) return run(0, count);
  share(context, count, 1, run);
}

}  // namespace pcid
