#include "conjugant/distributions/scalars.hpp"
#include "conjugant/distributions/student.hpp"

namespace conjugant {

StudentT::StudentT(const Stack& df_, const Stack& loc_, const Stack& scale_)
    : batch(broadcast({{"df", df_.batch}, {"loc", loc_.batch}, {"the spread", scale_.batch}})),
      df(df_),
      loc(loc_),
      scale(scale_),
      constant(
          [](const auto& nu, const auto& sigma) { return student_constant(nu, 1) - log(sigma); },
          df, scale) {}

void StudentT::logpdf(const Stack& points, const Shape& shape, double* out) const {
  const auto density = []<class T>(const T& x, const T& nu, const T& mu, const T& sigma,
                                   const T& c) {
    const auto decay_at = [&](const T& z)
                              CONJUGANT_LAMBDA { return student_decay<T>(nu, 1.0 / nu, 1, z * z); };
    T decay = decay_at((x - mu) / sigma);
    if (all(decay > -infinity)) [[likely]]
      return c + decay;
    decay = select(decay > -infinity, decay, decay_at(standardized(x, mu, sigma)));
    const auto overflowed = !(decay > -infinity);
    const T log_distance = log(abs<T>(0.5 * x - 0.5 * mu)) + log_two - log(sigma);
    return c +
           select(overflowed && nu < infinity, -(nu + 1.0) * (log_distance - 0.5 * log(nu)), decay);
  };
  score_scalars(shape, out, density, points, df, loc, scale, constant.stack());
}

void StudentT::sample(Key key, const Shape& shape, double* out) const {
  const auto draw = []<class T>(Stream<T>& stream, const T& nu, const T& mu, const T& sigma) {
    const T z = stream.normal();
    return restored<T>(z * draw_student_stretch(stream, nu), mu, sigma);
  };
  draw_scalars(key, shape, out, draw, df, loc, scale);
}

}  // namespace conjugant
