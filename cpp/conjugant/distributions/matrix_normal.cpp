// log p(X) = -np/2 log 2π - p/2 log|U| - n/2 log|V| - ½ ‖Z‖²
#include "conjugant/distributions/matrices.hpp"

namespace conjugant {

MatrixNormal::MatrixNormal(const LocationScale& map_) : batch(map_.batch()), map(map_) {}

void MatrixNormal::logpdf(const Stack& points, const Shape& shape, double* out) const {
  const double constant = -0.5 * log_two_pi * double(map.loc.size());
  for_each_group(shape, map.cost(0, 0), [&]<class T>(Group<T>& group) {
    SquaredDistance<T> distance(group, map, points);
    while (group.next()) {
      const T peak = constant + distance.affine.log_jacobian();
      if (!distance.store_run(peak, -0.5, out))
        group.store(settle<T>(peak - 0.5 * distance(), distance.x), out);
    }
  });
}

void MatrixNormal::sample(Key key, const Shape& shape, double* out) const {
  for_each_group(shape, map.cost(0, draw_operations * double(map.loc.size())),
                 [&]<class T>(Group<T>& group) {
                   const Matrix<T> z = group.matrix(map.loc.rows, map.loc.cols);
                   AffineMap<T> affine(group, map);
                   while (group.next()) {
                     Stream<T>(key, group.first).fill_normal(z.data, z.size());
                     group.store(affine.restore(z), out);
                   }
                 });
}

}  // namespace conjugant
