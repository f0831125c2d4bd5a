// Vectorised Gaussian noise.
#pragma once

#include <algorithm>
#include <cmath>

#include "pcid/random.hpp"
#include "pcid/simd.hpp"

namespace pcid {

/// Box-Muller over eight xoshiro128+ generators (Blackman and Vigna 2021). Every build runs eight,
/// whatever its register width, and so draws the same numbers. Tails end at 6.6 deviations.
class NormalSource {
 public:
  /// `fill` writes whole groups of this many values.
  static constexpr Index kGroup = 16;

  explicit NormalSource(Key key) {
    std::uint32_t seeds[4 * kGenerators];
    for (int pair = 0; pair < 2 * kGenerators; ++pair) {
      const std::uint64_t word = random_word(key, pair);
      seeds[2 * pair] = static_cast<std::uint32_t>(word);
      seeds[2 * pair + 1] = static_cast<std::uint32_t>(word >> 32);
    }
    for (int part = 0; part < kParts; ++part) {
      const std::uint32_t* own = seeds + part * kLanes;
      state_[part] = {load<Words>(own), load<Words>(own + kGenerators),
                      load<Words>(own + 2 * kGenerators), load<Words>(own + 3 * kGenerators)};
    }
  }

  /// Writes `groups * kGroup` independent N(0, deviation²) values.
  void fill(float* out, Index groups, float deviation) {
    // Three short loops overlap in the processor far better than one long dependency chain.
    constexpr Index kGroupsInCache = 64;
    for (Index first = 0; first < groups; first += kGroupsInCache) {
      const Index count = std::min(kGroupsInCache, groups - first);
      for (int part = 0; part < kParts; ++part) {
        float* const begin = out + first * kGroup + part * kLanes;
        State state = state_[part];
        for (Index group = 0; group < count; ++group) {
          store(begin + group * kGroup, state.next());
          store(begin + group * kGroup + kGenerators, state.next());
        }
        state_[part] = state;
        for (Index group = 0; group < count; ++group) {
          float* at = begin + group * kGroup;
          store(at, squared_radius(load<Words>(at)));
        }
        for (Index group = 0; group < count; ++group) {
          float* at = begin + group * kGroup;
          rotate(square_root(load<Floats>(at)) * deviation, load<Words>(at + kGenerators), at);
        }
      }
    }
  }

 private:
  static constexpr int kGenerators = 8;
  static constexpr int kParts = kGenerators / kLanes;
  static constexpr std::uint32_t kSignBit = 0x80000000u;

  struct State {
    Words a, b, c, d;

    Words next() {
      const Words result = a + d;
      const Words shifted = b << 9;
      c ^= a;
      d ^= b;
      b ^= c;
      a ^= d;
      c ^= shifted;
      d = (d << 11) | (d >> 21);
      return result;
    }
  };

  /// −2 ln u, for u uniform on (0, 1].
  static Floats squared_radius(Words bits) {
    const Floats scaled = __builtin_convertvector(Ints((bits >> 1) | 1), Floats);  // u × 2³¹
    // Write u as m × 2^e with m in [√½, √2), where ln m = 2 artanh((m − 1) / (m + 1)).
    constexpr std::int32_t kRootHalf = 0x3f3504f3;
    const Ints offset = Ints(scaled) - kRootHalf;
    const Floats exponent = __builtin_convertvector(31 - (offset >> 23), Floats);
    const Floats mantissa = Floats((offset & 0x007fffff) + kRootHalf);
    const Floats ratio = (1.0f - mantissa) / (1.0f + mantissa);
    const Floats square = ratio * ratio;
    const Floats series = 4.0f + square * (4.0f / 3 + square * (4.0f / 5 + square * (4.0f / 7)));
    return ratio * series + exponent * 1.38629436f;
  }

  static Floats square_root(Floats values) {
    Floats roots;
    for (int lane = 0; lane < kLanes; ++lane) roots[lane] = std::sqrt(values[lane]);
    return roots;
  }

  /// Writes the two coordinates of a point at `radius` and a uniform angle.
  static void rotate(Floats radius, Words bits, float* out) {
    // The series need only cover ±π/4: doubling the angle covers a half circle, and a sign the
    // rest.
    const Floats angle =
        __builtin_convertvector(Ints(bits << 1), Floats) * (0.785398163f * 0x1p-31f);
    const Floats square = angle * angle;
    const Floats sine =
        angle * (1.0f + square * (-1.0f / 6 + square * (1.0f / 120 + square * (-1.0f / 5040))));
    const Floats sine_squared = sine * sine;
    const Floats twice = Floats(Words(radius + radius) ^ (bits & kSignBit));
    store(out, twice * (0.5f - sine_squared));
    store(out + kGenerators, twice * sine * square_root(1.0f - sine_squared));
  }

  State state_[kParts];
};

}  // namespace pcid
