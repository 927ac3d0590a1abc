// Shortcuts for long, contiguous batches of very small points that share their parameters. With the
// size known to the compiler, a point goes from memory to its result without leaving the registers.
// Where a result is not finite, the general kernel must take over.
#pragma once

#include "conjugant/math/covariance.hpp"

namespace conjugant {

// ‖L⁻¹ (x - loc)‖² for vectors.
class SmallDistance {
 public:
  SmallDistance(Group<Wide>& group, const Stack& points, const Stack& loc, const Covariance& scale);
  bool applies() const { return compute_ && group_.count == lane_count<Wide>; }
  CONJUGANT_INLINE Wide operator()() const {
    Wide distance;
    compute_(points(), lane_count<Wide>, loc_.data, whitener_.data, 0, 1, lanes(distance));
    return distance;
  }

  // Writes offset + slope · distance for a run of many groups, from this one on, and skips them.
  // It returns false if there is no such run here, or if a distance is not finite.
  bool store_run(double offset, double slope, double* out) const {
    constexpr Index run = 16 * lane_count<Wide>;
    if (!compute_ || group_.first % run != 0 || group_.left_in_task() < run ||
        !compute_(points(), run, loc_.data, whitener_.data, offset, slope, out + group_.first))
      return false;
    group_.count = run;
    return true;
  }

 private:
  const double* points() const { return points_ + group_.first * whitener_.rows; }

  Group<Wide>& group_;
  const double* points_ = nullptr;
  Matrix<Lane> loc_, whitener_;
  bool (*compute_)(const double*, Index, const Lane*, const Lane*, double, double,
                   double*) = nullptr;
};

// What the Wishart densities need of a point X.
template <class T>
struct WishartTerms {
  T log_det;  // log|X|
  T trace;    // tr(Ψ⁻¹ X), or tr(Ψ X⁻¹) for the inverse Wishart
};

class SmallWishartTerms {
 public:
  SmallWishartTerms(Group<Wide>& group, const Stack& points, const Covariance& scale, bool inverse);
  bool applies() const { return compute_ && group_.count == lane_count<Wide>; }
  CONJUGANT_INLINE WishartTerms<Wide> operator()() const {
    return compute_(points_ + group_.first * scale_.size(), scale_.data);
  }

 private:
  const Group<Wide>& group_;
  const double* points_ = nullptr;
  Matrix<Lane> scale_;  // Ψ⁻¹, or the factor of Ψ for the inverse Wishart
  WishartTerms<Wide> (*compute_)(const double*, const Lane*) = nullptr;
};

// Stands in for a shortcut in the other number types.
struct NoShortcut {
  explicit NoShortcut(const auto&...) {}
};
template <class T, class Shortcut>
using ShortcutFor = std::conditional_t<std::is_same_v<T, Wide>, Shortcut, NoShortcut>;

}  // namespace conjugant
