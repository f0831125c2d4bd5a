#include "pcid/bits.hpp"

#include <algorithm>
#include <array>

#include "pcid/simd.hpp"

#ifdef __AVX2__
#include <immintrin.h>
#endif

namespace pcid {
namespace {

// Writes 64 bits as bytes.
#ifdef __AVX2__
inline void spread_word(std::uint64_t word, std::uint8_t* out) {
  const __m256i copies = _mm256_set1_epi64x(static_cast<long long>(word));
  const __m256i own_bit = _mm256_set1_epi64x(static_cast<long long>(0x8040201008040201ULL));
  const auto spread = [&](long long first_byte) {
    constexpr long long kEach = 0x0101010101010101;
    const __m256i source = _mm256_setr_epi64x(first_byte * kEach, (first_byte + 1) * kEach,
                                              (first_byte + 2) * kEach, (first_byte + 3) * kEach);
    return _mm256_min_epu8(_mm256_shuffle_epi8(copies, source) & own_bit, _mm256_set1_epi8(1));
  };
  store(out, spread(0));
  store(out + 32, spread(4));
}
#else
constexpr auto kByteBits = [] {
  std::array<std::array<std::uint8_t, 8>, 256> table{};
  for (int byte = 0; byte < 256; ++byte) {
    for (int bit = 0; bit < 8; ++bit) table[byte][bit] = (byte >> bit) & 1;
  }
  return table;
}();

inline void spread_word(std::uint64_t word, std::uint8_t* out) {
  for (int bit = 0; bit < 64; bit += 8) store(out + bit, kByteBits[(word >> bit) & 0xff]);
}
#endif

// Reads 64 bytes.
inline std::uint64_t pack_word(const std::uint8_t* bytes) {
  std::uint64_t word = 0;
#ifdef __AVX2__
  for (int bit = 0; bit < 64; bit += 32) {
    const int mask = _mm256_movemask_epi8(__m256i(load<Words>(bytes + bit) << 7));
    word |= std::uint64_t{static_cast<std::uint32_t>(mask)} << bit;
  }
#else
  for (int bit = 0; bit < 64; ++bit) word |= std::uint64_t{bytes[bit] & 1u} << bit;
#endif
  return word;
}

// A whole word reaches into the rows after it. So many of the last rows have too few after them.
Index rows_at_the_end(Index words, Index width) { return (64 * words - 1) / width; }

}  // namespace

void spread_bits(const BitRows bits, const Rows<std::uint8_t> out) {
  if (out.cols == 0) return;
  const Index may_spill = out.rows - rows_at_the_end(bits.cols, out.cols);
  for (Index row = 0; row < out.rows; ++row) {
    for (Index word = 0; word < bits.cols; ++word) {
      std::uint8_t spare[64], *const to = out[row] + 64 * word;
      spread_word(bits[row][word], row < may_spill ? to : spare);
      if (row >= may_spill) std::copy_n(spare, std::min<Index>(64, out.cols - 64 * word), to);
    }
  }
}

bool pack_bits(const ByteRows bytes, const Rows<std::uint64_t> out) {
  std::uint8_t seen = 0;
  for (const std::uint8_t byte : std::span(bytes[0], bytes[bytes.rows])) seen |= byte;
  if (seen > 1 || bytes.cols == 0) return seen <= 1;
  const Index may_spill = bytes.rows - rows_at_the_end(out.cols, bytes.cols);
  for (Index row = 0; row < bytes.rows; ++row) {
    for (Index word = 0; word < out.cols; ++word) {
      const std::uint8_t* const from = bytes[row] + 64 * word;
      if (row < may_spill) {
        out[row][word] = pack_word(from);
      } else {
        std::uint8_t spare[64] = {};
        std::copy_n(from, std::min<Index>(64, bytes.cols - 64 * word), spare);
        out[row][word] = pack_word(spare);
      }
    }
  }
  return true;
}

}  // namespace pcid
