#include "conjugant/math/elementary.hpp"

#include <algorithm>

namespace conjugant {

template <class T>
T log(const T& x) {
  if (all(is_normal(x))) return log_of_normal(x);
  const auto tiny = x < 0x1p-1022;
  Reduced<T> reduced(select(tiny, x * 0x1p54, x));
  reduced.k -= select(tiny, 54.0, 0.0);
  const T finite = reduced.log();
  return select(x > 0.0, select(x < infinity, finite, x),
                select(x == 0.0, -infinity, not_a_number));
}

template <class T>
T log1p(const T& x) {
  const auto moderate = x > -1.0 && x < 1e300;
  const T result = log1p_of_moderate(x);
  return all(moderate) ? result : select(moderate, result, log<T>(1.0 + x));
}

template <class T>
T log1pmx(const T& x) {
  const auto near_zero = x > -0.29 && x < 0.41;
  const T series = log1pmx_near_zero(x);
  return all(near_zero) ? series : select(near_zero, series, log1p(x) - x);
}

template <class T>
T exp(const T& x) {
  // exp x = 2^k exp r with |r| <= log(2)/2. Adding `magic` rounds to an integer, in the low bits.
  constexpr double magic = 0x1.8p52;
  static constexpr auto taylor = inverse_factorials<12>(2, 1, 1.0);
  const T bounded = min(T(710.0), max(T(-746.0), x));
  const T k = (bounded * std::numbers::log2e + magic) - magic;
  const T r = (bounded - k * log_two_high) - k * log_two_low;
  const auto power_of_two = [](const T& n) {
    return reinterpret<T>(bits_of<T>(n + (magic + 1023)) << 52);
  };
  const T fraction = 1.0 + (r + r * r * polynomial(r, taylor));
  if (all(abs(k) < 1000.0)) return fraction * power_of_two(k);
  // Two factors, so that each is a normal number even when the result is not.
  const T half = (0.5 * k + magic) - magic;
  return fraction * power_of_two(half) * power_of_two(k - half);
}

template <class T>
T expm1(const T& x) {
  static constexpr auto taylor = inverse_factorials<14>(2, 1, 1.0);
  const auto near_zero = abs(x) < 0.5;
  const T series = x + x * x * polynomial(x, taylor);
  return all(near_zero) ? series : select(near_zero, series, exp(x) - 1.0);
}

template <class T>
T sum_of_logs(const T* x, Index count, Index stride) {
  T total = 0.0;
  for (Index first = 0; first < count; first += 8) {
    const Index end = std::min(count, first + 8);
    T product = x[first * stride], smallest = product;
    for (Index i = first + 1; i < end; ++i) {
      product *= x[i * stride];
      smallest = min(smallest, x[i * stride]);
    }
    // Eight factors above 1e-38 cannot underflow on the way, and an overflow stays to be seen.
    const auto safe = smallest > 1e-38 && product < infinity;
    T sum = log_of_normal(product);
    if (!all(safe)) {
      T one_by_one = 0.0;
      for (Index i = first; i < end; ++i) one_by_one += log(x[i * stride]);
      sum = select(safe, sum, one_by_one);
    }
    total += sum;
  }
  return total;
}

#define INSTANTIATE(T)          \
  template T log(const T&);     \
  template T log1p(const T&);   \
  template T log1pmx(const T&); \
  template T exp(const T&);     \
  template T expm1(const T&);   \
  template T sum_of_logs(const T*, Index, Index);
CONJUGANT_FOR_EACH_NUMBER(INSTANTIATE)

}  // namespace conjugant
