// log, exp and their relatives on lanes. The tests hold each to the error bound stated here, over
// the whole range of doubles, with subnormals, infinities and NaN treated as the C library does.
#pragma once

#include <array>
#include <numbers>

#include "conjugant/runtime/lanes.hpp"

namespace conjugant {

inline constexpr double log_two = std::numbers::ln2;
inline constexpr double log_pi = 1.1447298858494001741;
inline constexpr double log_two_pi = 1.8378770664093454836;

template <class T>
T log(const T& x);  // 1 ulp
template <class T>
T log1p(const T& x);  // 2 ulp
template <class T>
T exp(const T& x);  // 1.5 ulp
template <class T>
T expm1(const T& x);  // 4 ulp
// log(1 + x) - x for finite x, 12 ulp: it keeps its digits where the two terms cancel.
template <class T>
T log1pmx(const T& x);

// Σ log x[i · stride] over i < count, with one logarithm for every eight terms.
template <class T>
T sum_of_logs(const T* x, Index count, Index stride = 1);

// c[0] + c[1] x + c[2] x² + ..., as two interleaved Horner chains.
template <class T, std::size_t N>
CONJUGANT_INLINE T polynomial(const T& x, const std::array<double, N>& c) {
  static_assert(N % 2 == 0);
  const T x2 = x * x;
  T even = c[N - 2], odd = c[N - 1];
  CONJUGANT_UNROLL
  for (int i = int(N) - 4; i >= 0; i -= 2) {
    even = even * x2 + c[i];
    odd = odd * x2 + c[i + 1];
  }
  return even + odd * x;
}

// The Taylor coefficients ratio^i / (first + step · i)!, for i < N.
template <std::size_t N>
constexpr std::array<double, N> inverse_factorials(int first, int step, double ratio) {
  std::array<double, N> c{};
  double power = 1;
  for (int i = 0; i < int(N); ++i, power *= ratio) {
    double factorial = 1;
    for (int k = 2; k <= first + step * i; ++k) factorial *= k;
    c[i] = power / factorial;
  }
  return c;
}

// log 2 in two parts; the first has 21 trailing zero bits, so its product with an exponent is
// exact.
inline constexpr double log_two_high = 0x1.62e42feep-1, log_two_low = 0x1.a39ef35793c76p-33;

// log(1 + f) - f for 1 + f in [√½, √2]. With s = f / (2 + f), log(1 + f) = 2 (s + s³/3 + ...).
template <class T>
CONJUGANT_INLINE T log1pmx_near_zero(const T& f, const T& extra = 0.0) {
  // The Chebyshev fit of 2/3 + 2/5 s² + 2/7 s⁴ + ... on that range; its error is 2e-18.
  static constexpr std::array<double, 8> odd_terms{
      0.6666666666666666,  0.4000000000000089, 0.2857142857079543,  0.2222222239356661,
      0.18181795442371984, 0.1538625044794019, 0.13268485680654427, 0.13089629160674623};
  const T s = f / (2.0 + f), s2 = s * s, half_square = 0.5 * f * f;
  return (s * (half_square + s2 * polynomial(s2, odd_terms)) + extra) - half_square;
}

// A positive, finite, normal x as 2^k (1 + f), with 1 + f in [√½, √2).
template <class T>
struct Reduced {
  T k, f, inverse_power;  // 2^-k; it is 0 or infinite beyond 2¹⁰²²

  CONJUGANT_INLINE explicit Reduced(const T& x) {
    // Adding 1 - √½, in bits, carries into the exponent at √2.
    constexpr std::uint64_t root_half = 0x3fe6a09e667f3bcd, one = 0x3ff0000000000000;
    constexpr std::uint64_t mantissa = 0x000fffffffffffff, two_to_52 = 0x4330000000000000;
    const BitsOf<T> bits = bits_of(x) + (one - root_half);
    k = reinterpret<T>((bits >> 52) | two_to_52) - (0x1p52 + 1023);
    f = reinterpret<T>((bits & mantissa) + root_half) - 1.0;
    inverse_power = reinterpret<T>(2 * one - (bits & ~mantissa));
  }
  CONJUGANT_INLINE T log() const {
    return k * log_two_high + (f + log1pmx_near_zero<T>(f, k * log_two_low));
  }
};

// log x for a positive, finite, normal x.
template <class T>
CONJUGANT_INLINE T log_of_normal(const T& x) {
  return Reduced<T>(x).log();
}

// log(1 + x) for -1 < x < 1e300.
template <class T>
CONJUGANT_INLINE T log1p_of_moderate(const T& x) {
  const T u = 1.0 + x;
  Reduced<T> reduced(u);
  reduced.f += (x - (u - 1.0)) * reduced.inverse_power;  // what the rounding of 1 + x lost
  return reduced.log();
}

// Whether x is positive, finite and not subnormal.
template <class T>
CONJUGANT_INLINE MaskOf<T> is_normal(const T& x) {
  return x >= 0x1p-1022 && x < infinity;
}

}  // namespace conjugant
