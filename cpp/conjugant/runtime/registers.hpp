// One SIMD register, as a GCC and Clang vector type. This is the only file that names an
// instruction set: it holds the few operations that the vector types cannot express well.
#pragma once

#if defined(__SSE2__)
// GCC 12 warns about the deliberately undefined values inside its own AVX-512 intrinsics.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wuninitialized"
#if !defined(__clang__)
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#include <immintrin.h>
#pragma GCC diagnostic pop
#endif

#include <cmath>
#include <cstddef>
#include <cstdint>

#define CONJUGANT_INLINE inline __attribute__((always_inline))
#define CONJUGANT_LAMBDA __attribute__((always_inline))
#define CONJUGANT_PRAGMA(text) _Pragma(#text)
#define CONJUGANT_UNROLL_BY(count) CONJUGANT_PRAGMA(GCC unroll count)
#define CONJUGANT_UNROLL CONJUGANT_UNROLL_BY(32)

namespace conjugant {

using Index = std::ptrdiff_t;

#if defined(__AVX512F__)
inline constexpr int register_width = 8, register_count = 32;
#elif defined(__AVX2__)
inline constexpr int register_width = 4, register_count = 16;
#elif defined(__aarch64__)
inline constexpr int register_width = 2, register_count = 32;
#else
inline constexpr int register_width = 2, register_count = 16;
#endif

template <class Element>
struct RegisterOf {
  typedef Element type __attribute__((vector_size(8 * register_width)));
};
using RealRegister = RegisterOf<double>::type;
using BitsRegister = RegisterOf<std::uint64_t>::type;
using MaskRegister = RegisterOf<std::int64_t>::type;

namespace registers {

CONJUGANT_INLINE bool any(MaskRegister mask) {
#if defined(__AVX512F__)
  return _mm512_movepi64_mask(__m512i(mask)) != 0;
#elif defined(__AVX2__)
  return _mm256_movemask_pd(__m256d(mask)) != 0;
#elif defined(__SSE2__)
  return _mm_movemask_pd(__m128d(mask)) != 0;
#else
  return (mask[0] | mask[1]) != 0;
#endif
}

// The doubles at `from` in the lanes of the mask, and 0 in the others, whose memory is not touched.
CONJUGANT_INLINE RealRegister load_masked(const char* from, MaskRegister mask) {
  const auto* const values = reinterpret_cast<const double*>(from);
#if defined(__AVX512F__)
  return _mm512_maskz_loadu_pd(_mm512_movepi64_mask(__m512i(mask)), values);
#elif defined(__AVX2__)
  return _mm256_maskload_pd(values, __m256i(mask));
#else
  return RealRegister{mask[0] ? values[0] : 0.0, mask[1] ? values[1] : 0.0};
#endif
}

// The 64-bit product of the low 32 bits of each operand.
CONJUGANT_INLINE BitsRegister multiply_low(BitsRegister a, BitsRegister b) {
#if defined(__AVX512F__)
  return BitsRegister(_mm512_mul_epu32(__m512i(a), __m512i(b)));
#elif defined(__AVX2__)
  return BitsRegister(_mm256_mul_epu32(__m256i(a), __m256i(b)));
#elif defined(__SSE2__)
  return BitsRegister(_mm_mul_epu32(__m128i(a), __m128i(b)));
#else
  return (a & 0xffffffffu) * (b & 0xffffffffu);
#endif
}

CONJUGANT_INLINE RealRegister min(RealRegister a, RealRegister b) {
#if defined(__AVX512F__)
  return _mm512_min_pd(a, b);
#elif defined(__AVX2__)
  return _mm256_min_pd(a, b);
#elif defined(__SSE2__)
  return _mm_min_pd(a, b);
#else
  return a < b ? a : b;
#endif
}

CONJUGANT_INLINE RealRegister max(RealRegister a, RealRegister b) {
#if defined(__AVX512F__)
  return _mm512_max_pd(a, b);
#elif defined(__AVX2__)
  return _mm256_max_pd(a, b);
#elif defined(__SSE2__)
  return _mm_max_pd(a, b);
#else
  return a > b ? a : b;
#endif
}

CONJUGANT_INLINE RealRegister sqrt(RealRegister x) {
#if defined(__AVX512F__)
  return _mm512_sqrt_pd(x);
#elif defined(__AVX2__)
  return _mm256_sqrt_pd(x);
#elif defined(__SSE2__)
  return _mm_sqrt_pd(x);
#else
  return RealRegister{std::sqrt(x[0]), std::sqrt(x[1])};
#endif
}

// 1/√x within 1.5 ulp. At every level it is 0 at ∞, ±∞ at ±0, and NaN below that.
CONJUGANT_INLINE RealRegister inverse_sqrt(RealRegister x) {
#if defined(__AVX512F__)
  // The estimate y is good to 2⁻¹⁴, so y (1 - e)^(-1/2) needs the binomial series up to e³.
  const RealRegister y = _mm512_rsqrt14_pd(x), e = 1.0 - (x * y) * y;
  // At 0 and ∞ the estimate is exact, and e is NaN.
  const RealRegister corrected = y + (y * e) * (0.5 + e * (0.375 + e * 0.3125));
  return e == e ? corrected : y;
#else
  return 1.0 / sqrt(x);
#endif
}

}  // namespace registers
}  // namespace conjugant
