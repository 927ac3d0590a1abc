#include "conjugant/distributions/small.hpp"

#include <utility>

#include "conjugant/math/elementary.hpp"
#include "conjugant/math/symmetric.hpp"
#include "conjugant/runtime/transpose.hpp"

namespace conjugant {
namespace {

constexpr int largest_vector = 14, largest_matrix = 5, parts = lane_count<Wide> / register_width;

// The points, if the batch is long enough to repay the set-up and has the layout that is needed.
const double* suitable(const Group<Wide>& group, const Stack& points, const Covariance& scale) {
  const bool suits = item_count(group.batch) >= 256 && item_count(scale.batch()) == 1 &&
                     Reader(points, group.batch).is_contiguous();
  return suits ? reinterpret_cast<const double*>(points.data) : nullptr;
}

// The shared factor L, or its inverse.
Matrix<Lane> dense_factor(Group<Wide>& group, const Covariance& scale, bool inverted) {
  const Index p = scale.size();
  const Matrix<Wide> wide = group.matrix(p, p);
  CovarianceFactor<Wide> factor(group, scale);
  set_identity(wide);
  inverted ? factor.whiten(wide, Fill::lower) : factor.color(wide, Fill::lower);
  const Matrix<Lane> result = group.arena.matrix<Lane>(p, p);
  for (Index e = 0; e < p * p; ++e) result[e].part[0] = wide[e].part[0];
  return result;
}

template <int P>
bool distances(const double* __restrict points, Index count, const Lane* __restrict loc,
               const Lane* __restrict whitener, double offset, double slope,
               double* __restrict out) {
  Lane all_totals = 0.0;
  CONJUGANT_UNROLL_BY(1)
  for (Index first = 0; first < count; first += register_width) {
    Lane d[P], total = 0.0;
    registers::read_items<P>(points + first * P, d);
    CONJUGANT_UNROLL
    for (int i = 0; i < P; ++i) {
      d[i] -= loc[i];
      Lane z = whitener[i * P] * d[0];
      CONJUGANT_UNROLL
      for (int j = 1; j <= i; ++j) z += whitener[i * P + j] * d[j];
      total = i == 0 ? z * z : total + z * z;
    }
    all_totals += total;
    registers::store((offset + slope * total).part[0], out + first);
  }
  return all(all_totals < infinity);
}

// By X = N D N' with a unit-triangular N, which needs no square roots.
template <int P, bool Inverse>
WishartTerms<Wide> wishart_terms(const double* points, const Lane* scale) {
  Wide determinants, traces;
  CONJUGANT_UNROLL_BY(1)
  for (int k = 0; k < parts; ++k) {
    Lane x[P * P], m[P * P], trace = 0.0, asymmetry = -1.0;  // m becomes N⁻¹ L
    registers::read_items<P * P>(points + k * register_width * P * P, x);
    CONJUGANT_UNROLL
    for (int i = 0; i < P; ++i) {
      CONJUGANT_UNROLL
      for (int j = 0; j <= i; ++j) {
        Lane& entry = x[i * P + j];
        if (j < i) {
          const Lane gap = x[j * P + i] - entry;
          asymmetry =
              max(asymmetry, abs(gap) - symmetry_tolerance * min(x[i * P + i], x[j * P + j]));
          entry += 0.5 * gap;
        }
        if (Inverse) m[i * P + j] = scale[i * P + j];
        else trace += scale[i * P + j] * entry;
      }
    }
    Lane determinant = 1.0, smallest = x[0];
    CONJUGANT_UNROLL
    for (int j = 0; j < P; ++j) {
      const Lane pivot = x[j * P + j], inverse = 1.0 / pivot;
      determinant *= pivot;
      smallest = min(smallest, pivot);
      if (Inverse) {
        CONJUGANT_UNROLL
        for (int c = 0; c <= j; ++c) trace += m[j * P + c] * inverse * m[j * P + c];
      }
      CONJUGANT_UNROLL
      for (int i = j + 1; i < P; ++i) {
        const Lane ratio = x[i * P + j] * inverse;
        CONJUGANT_UNROLL
        for (int c = j + 1; c <= i; ++c) x[i * P + c] -= ratio * x[c * P + j];
        CONJUGANT_UNROLL
        for (int c = 0; c <= (Inverse ? j : -1); ++c) m[i * P + c] -= ratio * m[j * P + c];
      }
    }
    // Pivots above 1e-60 cannot underflow in the product.
    const auto ordinary = asymmetry <= 0.0 && smallest > 1e-60 && determinant < infinity;
    determinants.part[k] = determinant.part[0];
    traces.part[k] = select(ordinary && trace > 0.0, trace, not_a_number).part[0];
  }
  return {log_of_normal(determinants), traces};
}

}  // namespace

SmallDistance::SmallDistance(Group<Wide>& group, const Stack& points, const Stack& loc,
                             const Covariance& scale)
    : group_(group) {
  if (points.cols > 1 || points.rows > largest_vector || item_count(loc.batch) > 1) return;
  if (points_ = suitable(group, points, scale); !points_) return;
  whitener_ = dense_factor(group, scale, true);
  loc_ = group.arena.matrix<Lane>(loc.rows);
  Reader(loc, group.batch).load(0, 1, loc_.data);
  with_fixed<largest_vector>(loc.rows, [&](auto p) { compute_ = distances<p>; });
}

SmallWishartTerms::SmallWishartTerms(Group<Wide>& group, const Stack& points,
                                     const Covariance& scale, bool inverse)
    : group_(group) {
  if (points.rows > largest_matrix) return;
  if (points_ = suitable(group, points, scale); !points_) return;
  scale_ = dense_factor(group, scale, !inverse);
  if (!inverse) {
    const Matrix<Lane> whitener =
        std::exchange(scale_, group.arena.matrix<Lane>(points.rows, points.rows));
    gram(whitener.transposed(), scale_);
    for (Index i = 0; i < scale_.rows; ++i)  // an entry below the diagonal stands for two
      for (Index j = 0; j < i; ++j) scale_(i, j) *= 2.0;
  }
  with_fixed<largest_matrix>(points.rows, [&](auto p) {
    compute_ = inverse ? wishart_terms<p, true> : wishart_terms<p, false>;
  });
}

}  // namespace conjugant
