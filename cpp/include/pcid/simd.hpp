// Compiler vector types: as wide as the build's registers, and four lanes on every build.
#pragma once

#include <cstdint>
#include <cstring>

namespace pcid {

#ifdef __AVX2__
constexpr int kLanes = 8;
#else
constexpr int kLanes = 4;
#endif

using Floats = float __attribute__((vector_size(4 * kLanes)));
using Words = std::uint32_t __attribute__((vector_size(4 * kLanes)));
using Ints = std::int32_t __attribute__((vector_size(4 * kLanes)));
using Quad = float __attribute__((vector_size(16)));

template <class Vector, class T>
inline Vector load(const T* source) {
  Vector vector;
  std::memcpy(&vector, source, sizeof vector);
  return vector;
}

template <class Vector, class T>
inline void store(T* destination, Vector vector) {
  std::memcpy(destination, &vector, sizeof vector);
}

inline Floats magnitudes(Floats values) { return Floats(Words(values) & 0x7fffffffu); }

}  // namespace pcid
