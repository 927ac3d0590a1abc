// The map X = M + L Z R' between a standard matrix Z and a point of a normal or t family.
#pragma once

#include <optional>

#include "conjugant/distributions/family.hpp"
#include "conjugant/distributions/small.hpp"
#include "conjugant/math/covariance.hpp"

namespace conjugant {

struct LocationScale {
  Stack loc;                       // M, n × p
  Covariance rows;                 // L L', n × n
  std::optional<Covariance> cols;  // R R', p × p; none for a vector

  Shape batch() const {
    return broadcast({{"the location", loc.batch},
                      {"the row scale", rows.batch()},
                      {"the column scale", cols ? cols->batch() : Shape()}});
  }

  // The cost of the map, plus that of the family's own work.
  Cost cost(Index values, double operations) const {
    values += loc.size() * (item_count(loc.batch) == 1 ? 1 : 2) + rows.workspace() +
              (cols ? cols->workspace() : 0);
    return {values,
            operations + rows.operations(loc.cols) + (cols ? cols->operations(loc.rows) : 0),
            !cols};
  }
};

template <class T>
class AffineMap {
 public:
  AffineMap(Group<T>& group, const LocationScale& map)
      : loc_(group, map.loc),
        rows_(group, map.rows),
        n_(double(map.loc.rows)),
        p_(double(map.loc.cols)) {
    if (map.cols) cols_.emplace(group, *map.cols);
  }

  // X ← Z.
  CONJUGANT_INLINE const Matrix<T>& standardize(const Matrix<T>& x) {
    loc_.subtract_from(x);
    return whiten(x);
  }

  // X ← shrink · Z, where Z itself may overflow.
  const Matrix<T>& standardize(const Matrix<T>& x, double shrink) {
    for (Index e = 0; e < x.size(); ++e) x[e] *= shrink;
    loc_.add_to(x, -shrink);
    return whiten(x);
  }

  // Z ← X.
  CONJUGANT_INLINE const Matrix<T>& restore(const Matrix<T>& z) {
    rows_.color(z);
    if (cols_) cols_->color(z.transposed());
    loc_.add_to(z);
    return z;
  }

  // log |∂Z/∂X|.
  CONJUGANT_INLINE T log_jacobian() {
    return cols_ ? -0.5 * (p_ * rows_.log_det() + n_ * cols_->log_det())
                 : -0.5 * p_ * rows_.log_det();
  }

 private:
  CONJUGANT_INLINE const Matrix<T>& whiten(const Matrix<T>& x) {
    rows_.whiten(x);
    if (cols_) cols_->whiten(x.transposed());
    return x;
  }

  MatrixParameter<T> loc_;
  CovarianceFactor<T> rows_;
  std::optional<CovarianceFactor<T>> cols_;
  const double n_, p_;
};

// ‖Z‖² for the group's points.
template <class T>
class SquaredDistance {
 public:
  SquaredDistance(Group<T>& group, const LocationScale& map, const Stack& points)
      : x(group, points),
        affine(group, map),
        small_(group, points, map.loc, map.rows),
        is_vector_(!map.cols) {}

  CONJUGANT_INLINE T operator()() {
    if constexpr (std::is_same_v<T, Wide>) {
      if (is_vector_ && small_.applies()) {
        const T quick = small_();
        if (all(quick < infinity)) [[likely]]
          return quick;
        return select(quick < infinity, quick, general());
      }
    }
    return general();
  }

  // As SmallDistance::store_run. The offset is the same in every lane wherever that applies.
  CONJUGANT_INLINE bool store_run(const T& offset, double slope, double* out) const {
    if constexpr (std::is_same_v<T, Wide>)
      return is_vector_ && small_.store_run(lane(offset, 0), slope, out);
    else return false;
  }

  const Input<T> x;
  AffineMap<T> affine;

 private:
  T general() {
    const T whole = squared_norm(affine.standardize(x.load()));
    if (all(whole < infinity)) [[likely]]
      return whole;
    // X - M may overflow where Z does not.
    return select(whole < infinity, whole, 4.0 * squared_norm(affine.standardize(x.load(), 0.5)));
  }

  const ShortcutFor<T, SmallDistance> small_;
  const bool is_vector_;
};

// The t families have finite log-densities even where Z overflows. They try again at this scale.
inline constexpr double overflow_shrink = 0x1p-1000;

}  // namespace conjugant
