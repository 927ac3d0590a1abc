// log p(x) = -log(high - low) on [low, high]
#include "conjugant/distributions/scalars.hpp"

namespace conjugant {

Uniform::Uniform(const Stack& low_, const Stack& high_)
    : batch(broadcast({{"low", low_.batch}, {"high", high_.batch}})),
      low(low_),
      high(high_),
      constant([]<class T>(const T& from, const T& to) { return -log<T>(to - from); }, low, high) {}

void Uniform::logpdf(const Stack& points, const Shape& shape, double* out) const {
  const auto density = []<class T>(const T& x, const T& from, const T& to, const T& c) {
    return select(x >= from && x <= to, c, -infinity);
  };
  score_scalars(shape, out, density, points, low, high, constant.stack());
}

void Uniform::sample(Key key, const Shape& shape, double* out) const {
  const auto draw = []<class T>(Stream<T>& stream, const T& from, const T& to) {
    return from + (to - from) * stream.uniform();
  };
  draw_scalars(key, shape, out, draw, low, high);
}

}  // namespace conjugant
