// The priors of C = (μ, Λ) and Ψ in x = μ + Λ s + ε, ε ~ N(0, Ψ), which every sweep shares.
#pragma once

#include "conjugant/math/decompositions.hpp"
#include "conjugant/sampling/covariance.hpp"

namespace conjugant {

// A normal prior of C, which is p × (1 + m).
struct LoadingPrior {
  MatrixXd mean;
  // The precision between columns, whose rows are independent or have covariance Ψ.
  MatrixXd columns;
  MatrixXd dense;  // or else that of all entries, column by column
  bool is_conjugate = false, mean_is_known = false, mixing_is_known = false;

  // The precision between two columns, given Ψ⁻¹.
  MatrixXd block(Index i, Index j, const MatrixXd& noise_precision) const {
    const Index p = mean.rows();
    if (dense.size()) return dense.block(i * p, j * p, p, p);
    return columns(i, j) * (is_conjugate ? noise_precision : MatrixXd::Identity(p, p));
  }
  // a' block(i, j) a, where the prior is not conjugate.
  double bend(Index i, Index j, const VectorXd& a) const {
    return dense.size() ? a.dot(VectorXd(product(block(i, j, {}), a)))
                        : columns(i, j) * a.squaredNorm();
  }
  // The gradient of the log-density.
  MatrixXd slope(const MatrixXd& c, const MatrixXd& noise_precision) const {
    const MatrixXd gap = mean - c;
    if (dense.size()) return product(dense, gap.reshaped()).reshaped(c.rows(), c.cols());
    return product(is_conjugate ? product(noise_precision, gap) : gap, columns);
  }
  double log_kernel(const MatrixXd& c, const MatrixXd& noise_precision) const {
    return -0.5 * slope(c, noise_precision).cwiseProduct(mean - c).sum();
  }
};

// Ψ ~ InverseWishart(df, scale). A diagonal Ψ has ψᵢ ~ InverseGamma(dfᵢ/2, scaleᵢᵢ/2), and an
// isotropic one that prior for its one variance.
struct NoisePrior {
  enum class Form { diagonal, isotropic, full, known, none } form;
  VectorXd df;
  MatrixXd scale;

  // Draws Ψ, or takes its mode, given `count` residuals whose scatter the state holds.
  template <class T>
  void update(CovarianceState<T>& noise, double count, MaybeStream<T>& stream) const {
    const Matrix<T>& scatter = noise.scatter.lower;
    const Index p = scatter.rows;
    if (form == Form::full) {
      for_each_entry(scatter, [&](Index i, Index j) { scatter(i, j) += scale(i, j); });
      return noise.update(stream, df[0] + count, double(p + 1));
    }
    const auto precision = [&](Index i, const T& squares, double n) {
      return (stream ? stream->gamma(0.5 * (df[i] + n)).value() : T(0.5 * (df[i] + n) + 1)) /
             (0.5 * (scale(i, i) + squares));
    };
    T trace = 0.0;
    for (Index i = 0; i < p; ++i) trace += scatter(i, i);
    for (Index i = 0; i < p; ++i) {
      if (form == Form::diagonal) noise.precision(i, i) = precision(i, scatter(i, i), count);
      else noise.precision(i, i) = i ? noise.precision[0] : precision(0, trace, count * double(p));
      noise.whitener.lower(i, i) = sqrt(noise.precision(i, i));
    }
  }
};

}  // namespace conjugant
