// log p(x) = (a - 1) log u + (b - 1) log v - log B(a, b) - log w,
// with w = high - low, u = (x - low)/w and v = (high - x)/w.
#include "conjugant/distributions/scalars.hpp"
#include "conjugant/math/gamma.hpp"

namespace conjugant {

namespace {

constexpr auto beta_peak = []<class T>(const T& a, const T& b, const T& low, const T& high) {
  return gamma_peak(a) + gamma_peak(b) - gamma_peak<T>(a + b) - log<T>(high - low);
};

}  // namespace

GeneralizedBeta::GeneralizedBeta(const Stack& a_, const Stack& b_, const Stack& low_,
                                 const Stack& high_)
    : batch(broadcast(
          {{"a", a_.batch}, {"b", b_.batch}, {"low", low_.batch}, {"high", high_.batch}})),
      a(a_),
      b(b_),
      low(low_),
      high(high_),
      peak(beta_peak, a, b, low, high),
      constant(
          []<class T>(const T& alpha, const T& beta, const T& from, const T& to) {
            return beta_peak(alpha, beta, from, to) + alpha * log1p<T>(beta / alpha) +
                   beta * log1p<T>(alpha / beta);
          },
          a, b, low, high) {}

void GeneralizedBeta::logpdf(const Stack& points, const Shape& shape, double* out) const {
  const auto density = []<class T>(const T& x, const T& alpha, const T& beta, const T& from,
                                   const T& to, const T& top, const T& c) {
    const T u = (x - from) / (to - from), v = (to - x) / (to - from), log_u = log(u),
            log_v = log(v);
    T result = c + times_log<T>(alpha - 1.0, log_u) + times_log<T>(beta - 1.0, log_v);
    // As two gamma densities, at n u and n v with n = a + b.
    const T n = alpha + beta, excess = beta * u - alpha * v;
    const auto cancels = n > large_shape && is_normal(u) && is_normal(v);
    if (any(cancels))
      result = select(cancels,
                      top + gamma_drop<T>(alpha, n * u, excess) +
                          gamma_drop<T>(beta, n * v, -excess) - log_u - log_v,
                      result);
    return select(x >= from && x <= to, result, -infinity);
  };
  score_scalars(shape, out, density, points, a, b, low, high, peak.stack(), constant.stack());
}

void GeneralizedBeta::sample(Key key, const Shape& shape, double* out) const {
  const auto draw = []<class T>(Stream<T>& stream, const T& alpha, const T& beta, const T& from,
                                const T& to) {
    // Shapes this small put every draw at an end, by their ratio alone. Raised together, they keep
    // the boosts, log(u)/shape, from both being -∞.
    const T lift = select(max(alpha, beta) < 0x1p-600, 0x1p400, 1.0);
    const GammaDraw<T> first = stream.gamma(lift * alpha), second = stream.gamma(lift * beta);
    const T odds =
        GammaDraw<T>{first.base / second.base, first.log_boost - second.log_boost}.value();
    // Measured from the nearer end, where the draw has the most digits.
    const auto lower_half = odds < 1.0;
    const T inset = (to - from) * select(lower_half, odds, 1.0) / (1.0 + odds);
    return select(lower_half, from + inset, to - inset);
  };
  draw_scalars(key, shape, out, draw, a, b, low, high);
}

}  // namespace conjugant
