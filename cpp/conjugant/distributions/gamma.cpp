// log p(x) = a log y - y - log Γ(a) - log x, with y = θ x, x / θ or θ / x.
#include "conjugant/math/gamma.hpp"

#include "conjugant/distributions/scalars.hpp"

namespace conjugant {

Gamma::Gamma(const Stack& a_, const Stack& theta_, Link link_)
    : batch(
          broadcast({{"shape", a_.batch}, {link_ == Link::rate ? "rate" : "scale", theta_.batch}})),
      a(a_),
      theta(theta_),
      link(link_),
      constant([sign = link == Link::scale ? -1.0 : 1.0](
                   const auto& k, const auto& t) { return sign * k * log(t) - log_gamma(k); },
               a, theta),
      peak([](const auto& k) { return gamma_peak(k); }, a) {}

void Gamma::logpdf(const Stack& points, const Shape& shape, double* out) const {
  const auto density = [this]<class T>(const T& x, const T& k, const T& t, const T& c,
                                       const T& top) {
    const T y = link == Link::rate ? t * x : link == Link::scale ? x / t : t / x, log_x = log(x);
    T result = c + times_log<T>((link == Link::inverse ? -k : k) - 1.0, log_x) - y;
    const auto cancels = k > large_shape && is_normal<T>(y / k);
    if (any(cancels)) result = select(cancels, top + gamma_drop<T>(k, y, y - k) - log_x, result);
    return select(link == Link::inverse ? x > 0.0 : x >= 0.0, result, -infinity);
  };
  score_scalars(shape, out, density, points, a, theta, constant.stack(), peak.stack());
}

void Gamma::sample(Key key, const Shape& shape, double* out) const {
  const auto draw = [this]<class T>(Stream<T>& stream, const T& k, const T& t) {
    const GammaDraw<T> y = stream.gamma(k);
    const auto linked = [this](const T& value, const T& by) {
      return link == Link::rate ? value / by : link == Link::scale ? value * by : by / value;
    };
    if (all(y.log_boost == 0.0)) return linked(y.base, t);
    // Half of the boost goes to each operand: the boost alone may underflow, and the draw without
    // it overflow, where the draw itself does neither.
    const T half_boost = exp<T>(0.5 * y.log_boost);
    return linked(y.base * half_boost, link == Link::scale ? t * half_boost : t / half_boost);
  };
  draw_scalars(key, shape, out, draw, a, theta);
}

}  // namespace conjugant
