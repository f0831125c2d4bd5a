// Vectorised Gaussian noise.
#pragma once

#include <algorithm>
#include <cmath>

#include "pcid/random.hpp"
#include "pcid/simd.hpp"

namespace pcid {

namespace box_muller {

constexpr std::int32_t kRootHalf = 0x3f3504f3;  // The bits of √½.
constexpr float kLogFour = 1.38629436f;
constexpr float kAngleUnit = 0.785398163f * 0x1p-31f;

// The terms after the first of 4 artanh x and of sin x, fitted over the ranges that they are used
// on.
constexpr float kLogSeries[] = {1.3331524f, 0.8219415f};
constexpr float kSineSeries[] = {-0.16663379f, 0.00816537f};

}  // namespace box_muller

/// Box-Muller over sixteen xoshiro128+ generators (Blackman and Vigna 2021). Every build runs
/// sixteen, whatever its register width, and so draws the same numbers up to rounding. Tails end
/// at 6.6 deviations, and the fitted polynomials are good to 2 parts in a million.
class NormalSource {
 public:
  explicit NormalSource(Key key) {
    std::uint32_t seeds[4][kGenerators];
    for (int pair = 0; pair < 2 * kGenerators; ++pair) {
      store(&seeds[2 * pair / kGenerators][2 * pair % kGenerators], random_word(key, pair));
    }
    for (int part = 0; part < kParts; ++part) {
      const auto own = [&](int word) { return load<Words>(seeds[word] + part * kLanes); };
      state_[part] = {own(0), own(1), own(2), own(3)};
    }
  }

  /// Writes `count` independent N(0, deviation²) values.
  void fill(float* out, Index count, float deviation) {
    // Each value is a long chain of dependent steps. Short loops that advance four chains side by
    // side keep the processor far busier than one loop that finishes each chain in turn.
    constexpr Index kValuesInCache = 1024;
    alignas(64) float work[kValuesInCache];
    while (count > 0) {
      const Index wanted = std::min(kValuesInCache, count), whole = wanted - wanted % kGroup;
      const Index drawn = kGroup * ceil_div(wanted, kGroup);
      draw_bits(work, work + drawn);
      for (Index group = 0; group < drawn; group += kGroup) {
        for (Index at = group; at < group + kHalf; at += kChains * kLanes)
          bits_to_radii(work + at, deviation);
      }
      for (Index group = 0; group < drawn; group += kGroup) {
        float* const to = group < whole ? out : work;
        for (Index at = group; at < group + kHalf; at += kChains * kLanes)
          rotate(work + at, to + at);
      }
      std::copy(work + whole, work + wanted, out + whole);
      out += wanted;
      count -= wanted;
    }
  }

 private:
  static constexpr Index kGroup = 64;
  static constexpr int kGenerators = 16;
  static constexpr int kParts = kGenerators / kLanes;
  static_assert(kParts % 2 == 0, "the generators advance two vectors at a time");
  static constexpr int kChains = 4;
  static constexpr Index kHalf = kGroup / 2;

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

  template <class Step>
  [[gnu::always_inline]] static void each_chain(const Step& step) {
#pragma GCC unroll 4
    for (int chain = 0; chain < kChains; ++chain) step(chain);
  }

  void draw_bits(float* begin, float* end) {
    for (int part = 0; part < kParts; part += 2) {
      State first = state_[part], second = state_[part + 1];
      for (float* at = begin; at < end; at += kGenerators) {
        store(at + part * kLanes, first.next());
        store(at + (part + 1) * kLanes, second.next());
      }
      state_[part] = first;
      state_[part + 1] = second;
    }
  }

  /// Takes the bits as u, uniform on (0, 1], and leaves 2 × deviation × √(−2 ln u).
  static void bits_to_radii(float* at, float deviation) {
    // Write u as m × 2^e with m in [√½, √2), where ln m = 2 artanh((m − 1) / (m + 1)).
    using namespace box_muller;
    Floats ratio[kChains], exponent[kChains], square[kChains], series[kChains];
    each_chain([&](int k) {
      const Words bits = load<Words>(at + k * kLanes);
      const Ints offset = Ints(__builtin_convertvector(Ints((bits >> 1) | 1), Floats)) - kRootHalf;
      const Floats mantissa = Floats((offset & 0x007fffff) + kRootHalf);
      ratio[k] = (1.0f - mantissa) / (1.0f + mantissa);
      exponent[k] = __builtin_convertvector(31 - (offset >> 23), Floats) * kLogFour;
    });
    each_chain([&](int k) { square[k] = ratio[k] * ratio[k]; });
    each_chain([&](int k) { series[k] = kLogSeries[0] + square[k] * kLogSeries[1]; });
    each_chain([&](int k) { series[k] = 4.0f + square[k] * series[k]; });
    each_chain([&](int k) { series[k] = ratio[k] * series[k] + exponent[k]; });
    each_chain([&](int k) { store(at + k * kLanes, square_root(series[k]) * (2 * deviation)); });
  }

  /// Turns a doubled radius, and the bits half a group later, into a point at a uniform angle.
  static void rotate(const float* at, float* out) {
    // The series need only cover ±π/4: doubling the angle covers a half circle, and a sign the
    // rest.
    using namespace box_muller;
    Floats angle[kChains], square[kChains], sine[kChains];
    each_chain([&](int k) {
      const Ints bits = Ints(load<Words>(at + kHalf + k * kLanes) << 1);
      angle[k] = __builtin_convertvector(bits, Floats) * kAngleUnit;
    });
    each_chain([&](int k) { square[k] = angle[k] * angle[k]; });
    each_chain([&](int k) { sine[k] = kSineSeries[0] + square[k] * kSineSeries[1]; });
    each_chain([&](int k) { sine[k] = angle[k] * (1.0f + square[k] * sine[k]); });
    each_chain([&](int k) { square[k] = sine[k] * sine[k]; });
    each_chain([&](int k) { angle[k] = sine[k] * square_root(1.0f - square[k]); });
    each_chain([&](int k) {
      const float* const own = at + k * kLanes;
      const Floats radius = Floats(load<Words>(own) ^ (load<Words>(own + kHalf) & 0x80000000u));
      store(out + k * kLanes, radius * (0.5f - square[k]));
      store(out + kHalf + k * kLanes, radius * angle[k]);
    });
  }

  static Floats square_root(Floats values) {
    Floats roots;
    for (int lane = 0; lane < kLanes; ++lane) roots[lane] = std::sqrt(values[lane]);
    return roots;
  }

  State state_[kParts];
};

}  // namespace pcid
