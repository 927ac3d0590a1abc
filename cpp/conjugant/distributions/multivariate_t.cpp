#include "conjugant/distributions/matrices.hpp"
#include "conjugant/distributions/student.hpp"

namespace conjugant {
namespace {

// log ‖z‖, where the squares may overflow.
template <class T>
T log_norm(const Matrix<T>& z) {
  T largest = 0.0, sum = 0.0;
  for (Index i = 0; i < z.size(); ++i) largest = max(largest, abs(z[i]));
  for (Index i = 0; i < z.size(); ++i) sum += square<T>(z[i] / largest);
  return log(largest) + 0.5 * log(sum);
}

}  // namespace

MultivariateT::MultivariateT(const Stack& df_, const LocationScale& map_)
    : batch(broadcast({{"df", df_.batch}, {"loc", map_.loc.batch}, {"scale", map_.rows.batch()}})),
      df(df_),
      map(map_),
      constant([p = double(map.loc.rows)](const auto& nu) { return student_constant(nu, p); }, df) {
}

void MultivariateT::logpdf(const Stack& points, const Shape& shape, double* out) const {
  const double p = double(map.loc.rows);
  for_each_group(shape, map.cost(0, 40), [&]<class T>(Group<T>& group) {
    SquaredDistance<T> distance(group, map, points);
    const Input<T>& x = distance.x;
    AffineMap<T>& affine = distance.affine;
    ScalarParameter<T> dfs(group, df), constants(group, constant.stack());
    while (group.next()) {
      const T& nu = dfs.load();
      T decay = student_decay(nu, dfs.inverse(), p, distance());
      if (!all(decay > -infinity)) [[unlikely]] {
        const auto overflowed = !(decay > -infinity) && nu < infinity;
        T log_distance = log_norm(affine.standardize(x.load()));
        const T shrunk = log_norm(affine.standardize(x.load(), overflow_shrink));
        log_distance =
            select(log_distance < infinity, log_distance, shrunk - std::log(overflow_shrink));
        decay = select(overflowed, -(nu + p) * (log_distance - 0.5 * log(nu)), decay);
      }
      group.store(settle<T>(constants.load() + affine.log_jacobian() + decay, x), out);
    }
  });
}

void MultivariateT::sample(Key key, const Shape& shape, double* out) const {
  const Index p = map.loc.rows;
  for_each_group(shape, map.cost(0, draw_operations * double(p + 4)),
                 [&]<class T>(Group<T>& group) {
                   const Matrix<T> z = group.matrix(p);
                   MatrixParameter<T> loc(group, map.loc);
                   CovarianceFactor<T> scale(group, map.rows);
                   ScalarParameter<T> dfs(group, df);
                   while (group.next()) {
                     Stream<T> stream(key, group.first);
                     stream.fill_normal(z.data, p);
                     scale.color(z);
                     // Stretched last: a draw beyond the range of doubles is then ±∞, never ∞ - ∞.
                     const T stretch = draw_student_stretch(stream, dfs.load());
                     for (Index i = 0; i < p; ++i) z[i] *= stretch;
                     loc.add_to(z);
                     group.store(z, out);
                   }
                 });
}

}  // namespace conjugant
