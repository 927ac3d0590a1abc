#include "conjugant/separation/cumulants.hpp"

#include <Eigen/Jacobi>
#include <complex>
#include <numbers>

#include "conjugant/runtime/threads.hpp"

namespace conjugant {
namespace {

using Complex = std::complex<double>;

// The angle that gives two white columns the largest Σ κ₃²/12 + κ₄²/48, which is their distance
// from the normal to second order; and what it gains. With z = a + ib, the cumulants along any
// angle follow from the means of z³, z|z|², z⁴, z²|z|² and |z|⁴.
std::pair<double, double> best_angle(const double* a, const double* b, Index n) {
  Lane sums[9];
  for (Lane& sum : sums) sum = 0.0;
  for (Index t = 0; t < n; t += lane_count<Lane>) {
    Lane x = 0.0, y = 0.0;
    if (t + lane_count<Lane> <= n) {
      std::copy_n(a + t, lane_count<Lane>, lanes(x)),
          std::copy_n(b + t, lane_count<Lane>, lanes(y));
    } else {
      std::copy_n(a + t, n - t, lanes(x)), std::copy_n(b + t, n - t, lanes(y));
    }
    const Lane re = x * x - y * y, im = 2.0 * x * y, norm = x * x + y * y;
    sums[0] += re * x - im * y, sums[1] += re * y + im * x, sums[2] += norm * x,
        sums[3] += norm * y;
    sums[4] += re * re - im * im, sums[5] += 2.0 * re * im, sums[6] += norm * re;
    sums[7] += norm * im, sums[8] += norm * norm;
  }
  const auto mean = [&](int i) {
    return Complex(sum_lanes(sums[i]), sum_lanes(sums[i + 1])) / double(n);
  };
  const Complex cube = mean(0), pull = mean(2), fourth = mean(4), stretch = mean(6);
  const double round = 3 * sum_lanes(sums[8]) / double(8 * n) - 3;
  const auto height = [&](double angle) {
    double total = 0;
    const Complex first = std::polar(1.0, -angle);
    for (const Complex w : {first, first * Complex(0, -1)}) {
      const double skew = (cube * w * w * w + 3.0 * pull * w).real() / 4,
                   kurtosis = (fourth * w * w * w * w + 4.0 * stretch * w * w).real() / 8 + round;
      total += square(skew) / 12 + square(kurtosis) / 48;
    }
    return total;
  };
  const double base = height(0);
  double best = 0, top = base;
  for (double spacing = std::numbers::pi / 16; spacing > 1e-3; spacing /= 8)
    for (double centre = best, step = -4; step < 4; ++step)
      if (const double angle = centre + step * spacing, value = height(angle); value > top)
        best = angle, top = value;
  return {best, top - base};
}

}  // namespace

MatrixXd most_non_gaussian(MatrixXd white) {
  const Index n = white.rows(), m = white.cols();
  MatrixXd rotation = MatrixXd::Identity(m, m);
  for (Index sweep = 0, turned = 1; turned && sweep < 8; ++sweep) {
    turned = 0;
    for (Index j = 0; j < m; ++j)
      for (Index k = 0; k < j; ++k) {
        check_interrupt();
        const auto [angle, gain] = best_angle(&white(0, j), &white(0, k), n);
        if (double(n) * gain < 0.1 || std::abs(angle) < 0.01) continue;
        const Eigen::JacobiRotation<double> turn(std::cos(angle), -std::sin(angle));
        white.applyOnTheRight(j, k, turn), rotation.applyOnTheRight(j, k, turn);
        ++turned;
      }
  }
  return rotation.transpose();
}

}  // namespace conjugant
