#include "conjugant/math/gamma.hpp"

namespace conjugant {
namespace {

// From here on, eight terms of the asymptotic series reach rounding error.
constexpr int series_start = 10;

// The coefficients B₂ₖ / divisor(2k), k = 1, ..., 8, from the Bernoulli numbers.
template <class Divisor>
constexpr std::array<double, 8> bernoulli_over(Divisor divisor) {
  std::array<double, 8> c{1. / 6,  -1. / 30,     1. / 42, -1. / 30,
                          5. / 66, -691. / 2730, 7. / 6,  -3617. / 510};
  for (int k = 1; k <= 8; ++k) c[k - 1] /= divisor(2 * k);
  return c;
}

// log Γ(a) minus Stirling's (a - ½) log a - a + ½ log 2π.
template <class T>
__attribute__((noinline)) T stirling_error(const T& a) {
  static constexpr auto series = bernoulli_over([](int n) { return n * (n - 1); });
  const auto small = a < series_start;
  const T b = select(small, a + series_start, a), inverse = 1.0 / b;
  const T at_b = inverse * polynomial<T>(inverse * inverse, series);
  if (!any(small)) return at_b;
  // Γ(a) = Γ(b) / (a (a + 1) ... (b - 1)), with the factors taken relative to b.
  T product = 1.0;
  for (int i = 1; i < series_start; ++i) product *= (a + i) * inverse;
  T log_ratio = -log<T>(a * inverse);
  if (any(a < 1e-300)) log_ratio = select(a < 1e-300, log(b) - log(a), log_ratio);
  return select(small, at_b + (((a + 0.5) * log_ratio - series_start) - log(product)), at_b);
}

}  // namespace

template <class T>
T gamma_peak(const T& a) {
  return 0.5 * (log(a) - log_two_pi) - stirling_error(a);
}

Wide gamma_height(const Wide& a) {
  // Γ(a) = Γ(b) / (a (a + 1) ... (b - 1)), where b is the first such number that suits the series.
  Wide b = a, product = 1.0, steps = 0.0;
  for (auto small = b < series_start; any(small); small = b < series_start) {
    product *= select(small, b, 1.0), steps += select(small, 1.0, 0.0);
    b = a + steps;
  }
  Wide height = sqrt<Wide>(b * (0.5 / std::numbers::pi)) * exp<Wide>(-stirling_error(b));
  if (!any(steps > 0.0)) return height;
  Wide power = 1.0;  // b^steps
  for (int i = 0; i < series_start; ++i) power *= select(steps > double(i), b, 1.0);
  return height * (product / power) * exp(steps) * exp<Wide>(a * log<Wide>(a / b));
}

template <class T>
T log_gamma(const T& a) {
  return ((a - 0.5) * log(a) - a + 0.5 * log_two_pi) + stirling_error(a);
}

template <class T>
T log_gamma_ratio(const T& a, const T& h) {
  const T b = a + h, step = h / a;
  // Stirling's terms leave (b - ½) log(b/a) - h.
  T main = a * log1pmx(step) + (h - 0.5) * log1p(step);
  const auto far = step < -0.5 || step > 1e300;  // there 1 + step has lost what b still knows
  if (any(far)) main = select(far, (b - 0.5) * (log(b) - log(a)) - h, main);
  return select(a < infinity, main + (stirling_error(b) - stirling_error(a)), 0.0);
}

template <class T>
T digamma_gap(const T& a) {
  static constexpr auto series = bernoulli_over([](int n) { return n; });
  const auto small = a < series_start;
  const T b = select(small, a + series_start, a), inverse = 1.0 / b, inverse2 = inverse * inverse;
  const T at_b = 0.5 * inverse + inverse2 * polynomial(inverse2, series);
  if (!any(small)) return at_b;
  T harmonic = 0.0;  // ψ(b) - ψ(a)
  for (int i = series_start - 1; i >= 0; --i) harmonic += 1.0 / (a + i);
  return select(small, at_b + (harmonic + log<T>(a * inverse)), at_b);
}

template <class T>
T gamma_drop(const T& a, const T& y, const T& excess) {
  const T step = excess / a;
  const auto far = step < -0.5;
  const T near = a * log1pmx(step);
  return any(far) ? select(far, a * log<T>(y / a) - excess, near) : near;
}

template <class T>
T log_multigamma_ratio(const T& smallest, const T& h, Index p) {
  const auto term = [](const auto& a, const auto& step) {
    return log_gamma_ratio(a, step) + step * log(a);
  };
  T total = 0.0;
  Index i = 0;
  if constexpr (is_scalar<T>) {  // the terms of one item fill the lanes
    Lane steps = 0.0;
    for (int k = 0; k < register_width; ++k) lanes(steps)[k] = k;
    for (; p - i > 1; i += register_width, steps += double(register_width)) {
      total += sum_lanes(select(steps < double(p), term(smallest + 0.5 * steps, Lane(h)), 0.0));
    }
  }
  for (; i < p; ++i) total += term(T(smallest + 0.5 * double(i)), h);
  return total;
}

#define INSTANTIATE(T)                                 \
  template T gamma_peak(const T&);                     \
  template T log_gamma(const T&);                      \
  template T log_gamma_ratio(const T&, const T&);      \
  template T digamma_gap(const T&);                    \
  template T gamma_drop(const T&, const T&, const T&); \
  template T log_multigamma_ratio(const T&, const T&, Index);
CONJUGANT_FOR_EACH_NUMBER(INSTANTIATE)

}  // namespace conjugant
