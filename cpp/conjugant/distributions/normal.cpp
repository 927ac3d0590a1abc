// log p(x) = -½ log 2π - log σ - ½ ((x - μ)/σ)²
#include "conjugant/distributions/scalars.hpp"

namespace conjugant {

Normal::Normal(const Stack& mean_, const Stack& sd_)
    : batch(broadcast({{"mean", mean_.batch}, {"the spread", sd_.batch}})),
      mean(mean_),
      sd(sd_),
      constant([](const auto& sigma) { return -0.5 * log_two_pi - log(sigma); }, sd) {}

void Normal::logpdf(const Stack& points, const Shape& shape, double* out) const {
  const auto density = []<class T>(const T& x, const T& mu, const T& sigma, const T& c) {
    const T z = standardized(x, mu, sigma);
    return c - 0.5 * z * z;
  };
  score_scalars(shape, out, density, points, mean, sd, constant.stack());
}

void Normal::sample(Key key, const Shape& shape, double* out) const {
  const auto draw = []<class T>(Stream<T>& stream, const T& mu, const T& sigma) {
    return restored(stream.normal(), mu, sigma);
  };
  draw_scalars(key, shape, out, draw, mean, sd);
}

}  // namespace conjugant
