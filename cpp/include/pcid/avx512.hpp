// The roll-in's innermost loops again, for processors with AVX-512. They are part of the AVX2
// build, are chosen at run time, and give its results.
#pragma once

#include "pcid/roll_in.hpp"

// Only the functions between these two may use the instructions. A compiler flag would also reach
// inline library code, which the linker may share with the rest of the module.
#define PCID_PRAGMA(text) _Pragma(#text)
#ifdef __clang__
#define PCID_BEGIN_AVX512                                                                    \
  PCID_PRAGMA(clang attribute push(__attribute__((target("avx512bw,avx512dq,avx512vbmi2"))), \
                                   apply_to = function))
#define PCID_END_AVX512 PCID_PRAGMA(clang attribute pop)
#else
// GCC 12 warns of the undefined vectors in its own intrinsics.
#define PCID_BEGIN_AVX512                                     \
  PCID_PRAGMA(GCC push_options)                               \
  PCID_PRAGMA(GCC target("avx512bw,avx512dq,avx512vbmi2"))    \
  PCID_PRAGMA(GCC diagnostic push)                            \
  PCID_PRAGMA(GCC diagnostic ignored "-Wmaybe-uninitialized") \
  PCID_PRAGMA(GCC diagnostic ignored "-Wuninitialized")
#define PCID_END_AVX512 PCID_PRAGMA(GCC diagnostic pop) PCID_PRAGMA(GCC pop_options)
#endif

namespace pcid::avx512 {

/// Whether this build and this processor have them, and they are allowed.
bool in_use();

/// They are by default. Tests and benchmarks forbid them, to run the AVX2 loops as well.
void allow(bool allowed);

// Each of these requires `in_use()`.

void random_words(Key key, Index first, std::span<std::uint64_t> out);

/// As `NormalSource(key).fill`.
void fill_normals(Key key, float* out, Index count, float deviation);

void draw(const BernoulliTable& table, Indices states, Key key, Index first,
          Rows<std::uint64_t> out);

/// Requires a table that `fits`.
void draw(const CoinTable& table, Indices states, Key key, Index first, Rows<std::uint64_t> out);

/// Moves the episodes from number `first` on by the actions for their policies and decoded states.
/// It pays no rewards. Requires a step that `fits`.
void move(const RollInStep& step, const Index* policies, const Index* decoded, Index first,
          std::span<Index> states);

// Those two keep their tables in registers, since gathering from memory is no faster than a loop.

inline bool fits(const CoinTable& table) {
  return table.ones.cols <= 2 && table.ones.rows * table.ones.cols <= 16;
}

inline bool fits(const RollInStep& step) {
  return step.actions.rows * step.actions.cols <= 32 && step.tables.successors.cols <= 2 &&
         step.tables.successors.rows <= 32;
}

/// For L1 distances.
std::unique_ptr<Screen> screen(ConstRows weights, std::span<const float> bias, ConstRows centres,
                               const Scaling& scaling);

}  // namespace pcid::avx512
