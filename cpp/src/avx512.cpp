#include "pcid/avx512.hpp"

#include <atomic>

namespace pcid::avx512 {
namespace {

bool supported() {
#ifdef __AVX2__
  // Processors without VBMI2 are the early ones, which slow their clocks for wide vectors.
  __builtin_cpu_init();
  // Compilers use F and VL wherever the others are enabled.
  return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
         __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
         __builtin_cpu_supports("avx512vbmi2");
#else
  return false;
#endif
}

std::atomic<bool> active = supported();

}  // namespace

bool in_use() { return active.load(std::memory_order_relaxed); }

void allow(bool allowed) { active = allowed && supported(); }

}  // namespace pcid::avx512
