// Gaussian noise.
#include "pcid/avx512.hpp"

#ifdef __AVX2__
#include <algorithm>

#include "avx512_words.hpp"
#include "pcid/normal.hpp"

PCID_BEGIN_AVX512

namespace pcid::avx512 {
namespace {

// The steps of `NormalSource`, which says why they work. Its sixteen generators fill one vector.
struct Generators {
  Words a, b, c, d;

  Words next() {
    const Words result = a + d, shifted = b << 9;
    c ^= a;
    d ^= b;
    b ^= c;
    a ^= d;
    c ^= shifted;
    d = (d << 11) | (d >> 21);
    return result;
  }
};

// Thirty-two normals, as they are while the division is under way.
struct Begun {
  Floats ratio, exponent, angle;
  Words sign;
};

// The same during the square roots.
struct Rooted {
  Floats radius, sine, cosine;
  Words sign;
};

inline Begun begin(Words radius_bits, Words angle_bits) {
  const Ints offset =
      Ints(__builtin_convertvector(Ints((radius_bits >> 1) | 1), Floats)) - box_muller::kRootHalf;
  const Floats mantissa = Floats((offset & 0x007fffff) + box_muller::kRootHalf);
  return {(1.0f - mantissa) / (1.0f + mantissa),
          __builtin_convertvector(31 - (offset >> 23), Floats) * box_muller::kLogFour,
          __builtin_convertvector(Ints(angle_bits << 1), Floats) * box_muller::kAngleUnit,
          angle_bits};
}

// Products are fused by hand where the compiler would have a choice, to round as the AVX2 loop
// does.
inline Rooted take_roots(const Begun& begun) {
  using namespace box_muller;
  const Floats square = begun.ratio * begun.ratio, turn = begun.angle * begun.angle;
  const Floats series = 4.0f + square * (kLogSeries[0] + square * kLogSeries[1]);
  const Floats sine = begun.angle * (1.0f + turn * (kSineSeries[0] + turn * kSineSeries[1]));
  return {_mm512_sqrt_ps(_mm512_fmadd_ps(begun.ratio, series, begun.exponent)), sine,
          _mm512_sqrt_ps(_mm512_fnmadd_ps(sine, sine, Floats{} + 1.0f)), begun.sign};
}

inline void finish(const Rooted& rooted, float doubled_deviation, float* out) {
  const Floats radius =
      Floats(Words(rooted.radius * doubled_deviation) ^ (rooted.sign & 0x80000000u));
  _mm512_storeu_ps(out, radius * _mm512_fnmadd_ps(rooted.sine, rooted.sine, Floats{} + 0.5f));
  _mm512_storeu_ps(out + 2 * kWidth, radius * (rooted.sine * rooted.cosine));
}

inline void begin_group(Generators& generators, Begun& first, Begun& second) {
  const Words radii[] = {generators.next(), generators.next()};
  first = begin(radii[0], generators.next());
  second = begin(radii[1], generators.next());
}

void normals(Key key, float* out, Index count, float deviation) {
  constexpr Index kGroup = 4 * kWidth;
  const Longs counters = counters_of(1) + key;
  constexpr std::uint64_t kNext = 8 * kCounterStep;
  Generators generators{Words(scramble(counters)), Words(scramble(counters + kNext)),
                        Words(scramble(counters + 2 * kNext)),
                        Words(scramble(counters + 3 * kNext))};
  // Three groups are under way at once, so that the divider never waits for the other steps.
  Begun first, second;
  begin_group(generators, first, second);
  Rooted early = take_roots(first), late = take_roots(second);
  begin_group(generators, first, second);
  for (; count >= kGroup; count -= kGroup, out += kGroup) {
    finish(early, 2 * deviation, out);
    early = take_roots(first);
    finish(late, 2 * deviation, out + kWidth);
    late = take_roots(second);
    begin_group(generators, first, second);
  }
  float last[kGroup];
  finish(early, 2 * deviation, last);
  finish(late, 2 * deviation, last + kWidth);
  std::copy_n(last, count, out);
}

}  // namespace
}  // namespace pcid::avx512

PCID_END_AVX512

void pcid::avx512::fill_normals(Key key, float* out, Index count, float deviation) {
  normals(key, out, count, deviation);
}
#endif
