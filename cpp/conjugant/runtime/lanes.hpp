// The lane type: a number that holds one value for each of several items of a batch.
//
// A kernel is a template over its number type T, which is one of
//   Wide    four registers: hides latency and loop overhead when items are tiny,
//   Lane    one register: leaves room in the cache and the register file for larger items,
//   double  one item at a time, when a single item fills the cache.
// What a lane computes never depends on its neighbours.
#pragma once

#include <bit>
#include <limits>
#include <type_traits>

#include "conjugant/runtime/registers.hpp"

namespace conjugant {

inline constexpr double infinity = std::numeric_limits<double>::infinity();
inline constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();
inline constexpr double epsilon = std::numeric_limits<double>::epsilon();

template <class Element, int Parts>
struct Pack {
  using Register = typename RegisterOf<Element>::type;
  using Mask = Pack<std::int64_t, Parts>;
  Register part[Parts];

  Pack() = default;
  CONJUGANT_INLINE Pack(Element value) {
    CONJUGANT_UNROLL
    for (int k = 0; k < Parts; ++k) part[k] = value - Register{};
  }

  CONJUGANT_INLINE Pack(Register each) {
    CONJUGANT_UNROLL
    for (int k = 0; k < Parts; ++k) part[k] = each;
  }

  // The pack whose k-th register is make(k).
  template <class Make>
  static CONJUGANT_INLINE Pack from_parts(Make make) {
    Pack result;
    CONJUGANT_UNROLL
    for (int k = 0; k < Parts; ++k) result.part[k] = Register(make(k));
    return result;
  }

#define CONJUGANT_BINARY(Result, name, op)                                                     \
  friend CONJUGANT_INLINE Result operator name(const Pack& a, const Pack& b) {                 \
    return Result::from_parts([&](int k) CONJUGANT_LAMBDA { return a.part[k] op b.part[k]; }); \
  }
  // clang-format off
  CONJUGANT_BINARY(Pack, +, +)   CONJUGANT_BINARY(Pack, -, -)   CONJUGANT_BINARY(Pack, *, *)
  CONJUGANT_BINARY(Pack, /, /)   CONJUGANT_BINARY(Pack, &, &)   CONJUGANT_BINARY(Pack, |, |)
  CONJUGANT_BINARY(Pack, ^, ^)   CONJUGANT_BINARY(Pack, &&, &)  CONJUGANT_BINARY(Pack, ||, |)
  CONJUGANT_BINARY(Mask, <, <)   CONJUGANT_BINARY(Mask, <=, <=) CONJUGANT_BINARY(Mask, >, >)
  CONJUGANT_BINARY(Mask, >=, >=) CONJUGANT_BINARY(Mask, ==, ==) CONJUGANT_BINARY(Mask, !=, !=)
  // clang-format on
#undef CONJUGANT_BINARY

  CONJUGANT_INLINE Pack operator<<(int bits) const {
    return from_parts([&](int k) CONJUGANT_LAMBDA { return part[k] << bits; });
  }
  CONJUGANT_INLINE Pack operator>>(int bits) const {
    return from_parts([&](int k) CONJUGANT_LAMBDA { return part[k] >> bits; });
  }
  CONJUGANT_INLINE Pack operator-() const {
    return from_parts([&](int k) CONJUGANT_LAMBDA { return -part[k]; });
  }
  CONJUGANT_INLINE Pack operator!() const {
    return from_parts([&](int k) CONJUGANT_LAMBDA { return ~part[k]; });
  }
  CONJUGANT_INLINE Pack& operator+=(const Pack& other) { return *this = *this + other; }
  CONJUGANT_INLINE Pack& operator-=(const Pack& other) { return *this = *this - other; }
  CONJUGANT_INLINE Pack& operator*=(const Pack& other) { return *this = *this * other; }

  // Copies go register by register: left to itself, GCC calls on memcpy and spills to the stack.
  CONJUGANT_INLINE Pack(const Pack& other) { *this = other; }
  CONJUGANT_INLINE Pack& operator=(const Pack& other) {
    CONJUGANT_UNROLL
    for (int k = 0; k < Parts; ++k) part[k] = other.part[k];
    return *this;
  }
};

using Lane = Pack<double, 1>;
using Wide = Pack<double, 4>;

// Applies a macro to each number type, for explicit instantiation.
#define CONJUGANT_FOR_EACH_NUMBER(apply) apply(Wide) apply(Lane) apply(double)

template <class T>
inline constexpr int lane_count = sizeof(T) / 8;
template <class T>
inline constexpr bool is_scalar = std::is_arithmetic_v<T>;
template <class T>
using MaskOf = decltype(T() < T());
template <class T>
using BitsOf = std::conditional_t<is_scalar<T>, std::uint64_t,
                                  Pack<std::uint64_t, lane_count<T> / register_width>>;

// The lanes of a number, as an array.
template <class Element, int Parts>
CONJUGANT_INLINE Element* lanes(Pack<Element, Parts>& x) {
  return reinterpret_cast<Element*>(x.part);
}
template <class Element, int Parts>
CONJUGANT_INLINE Element lane(const Pack<Element, Parts>& x, Index i) {
  return x.part[i / register_width][i % register_width];
}
template <class T>
  requires is_scalar<T>
CONJUGANT_INLINE T* lanes(T& x) {
  return &x;
}
template <class T>
  requires is_scalar<T>
CONJUGANT_INLINE T lane(T x, Index) {
  return x;
}

// first, first + 1, ... across the lanes.
template <class T>
CONJUGANT_INLINE BitsOf<T> consecutive(std::uint64_t first) {
  BitsOf<T> offsets;
  for (int i = 0; i < lane_count<T>; ++i) lanes(offsets)[i] = i;
  return offsets + first;
}

template <class T>
CONJUGANT_INLINE double sum_lanes(const T& x) {
  double total = 0;
  for (int i = 0; i < lane_count<T>; ++i) total += lane(x, i);
  return total;
}

template <int Parts>
CONJUGANT_INLINE Pack<double, Parts> select(const Pack<std::int64_t, Parts>& mask,
                                            const std::type_identity_t<Pack<double, Parts>>& yes,
                                            const std::type_identity_t<Pack<double, Parts>>& no) {
  return Pack<double, Parts>::from_parts([&](int k) CONJUGANT_LAMBDA {
    // Blending by bits spares SSE2 a comparison of 64-bit integers, which it lacks.
    if constexpr (register_width > 2) return mask.part[k] ? yes.part[k] : no.part[k];
    else
      return (mask.part[k] & MaskRegister(yes.part[k])) |
             (~mask.part[k] & MaskRegister(no.part[k]));
  });
}
CONJUGANT_INLINE double select(bool mask, double yes, double no) { return mask ? yes : no; }

template <int Parts>
CONJUGANT_INLINE bool any(const Pack<std::int64_t, Parts>& mask) {
  MaskRegister merged = mask.part[0];
  CONJUGANT_UNROLL
  for (int k = 1; k < Parts; ++k) merged |= mask.part[k];
  return registers::any(merged);
}
CONJUGANT_INLINE bool any(bool mask) { return mask; }
template <class Mask>
CONJUGANT_INLINE bool all(const Mask& mask) {
  return !any(!mask);
}

// The same bits, read as another type.
template <class To, class From>
CONJUGANT_INLINE To reinterpret(const From& x) {
  if constexpr (is_scalar<From>) return std::bit_cast<To>(x);
  else return To::from_parts([&](int k) CONJUGANT_LAMBDA { return x.part[k]; });
}
template <class T>
CONJUGANT_INLINE BitsOf<T> bits_of(const T& x) {
  return reinterpret<BitsOf<T>>(x);
}

template <class Bits>
CONJUGANT_INLINE Bits multiply_low(const Bits& a, std::uint32_t b) {
  if constexpr (is_scalar<Bits>) return (a & 0xffffffffu) * b;
  else
    return Bits::from_parts([&](int k) CONJUGANT_LAMBDA {
      return registers::multiply_low(a.part[k], BitsRegister{} + b);
    });
}

template <class T>
CONJUGANT_INLINE T sqrt(const T& x) {
  if constexpr (is_scalar<T>) return std::sqrt(x);
  else return T::from_parts([&](int k) CONJUGANT_LAMBDA { return registers::sqrt(x.part[k]); });
}

template <class T>
CONJUGANT_INLINE T inverse_sqrt(const T& x) {
  if constexpr (is_scalar<T>) return 1 / std::sqrt(x);
  else
    return T::from_parts([&](int k)
                             CONJUGANT_LAMBDA { return registers::inverse_sqrt(x.part[k]); });
}

template <class T>
CONJUGANT_INLINE T abs(const T& x) {
  return reinterpret<T>(bits_of(x) & (~std::uint64_t{0} >> 1));
}

// min and max give their second argument when either is NaN.
template <class T>
CONJUGANT_INLINE T min(const T& a, const std::type_identity_t<T>& b) {
  if constexpr (is_scalar<T>) return a < b ? a : b;
  else
    return T::from_parts([&](int k)
                             CONJUGANT_LAMBDA { return registers::min(a.part[k], b.part[k]); });
}
template <class T>
CONJUGANT_INLINE T max(const T& a, const std::type_identity_t<T>& b) {
  if constexpr (is_scalar<T>) return a > b ? a : b;
  else
    return T::from_parts([&](int k)
                             CONJUGANT_LAMBDA { return registers::max(a.part[k], b.part[k]); });
}
template <class T>
CONJUGANT_INLINE T square(const T& x) {
  return x * x;
}

// A size known to the compiler.
template <int N>
using Fixed = std::integral_constant<int, N>;

// Calls f(Fixed<n>()) for 1 <= n <= Max, and nothing for any other n.
template <int Max, class F>
CONJUGANT_INLINE void with_fixed(Index n, F&& f) {
  if constexpr (Max > 0) {
    if (n == Max) f(Fixed<Max>());
    else with_fixed<Max - 1>(n, f);
  }
}

}  // namespace conjugant
