// The block of a regression's coefficients Θ, k × p, under a normal prior.
#pragma once

#include "conjugant/runtime/groups.hpp"
#include "conjugant/sampling/normal.hpp"

namespace conjugant {

struct CoefficientPrior {
  Stack pull;       // precision · mean, k × p
  Stack precision;  // kp × kp, or k blocks of p × p if the design is diagonal too
};

template <class T>
class Coefficients {
 public:
  Coefficients(Group<T>& group, const CoefficientPrior& prior)
      : theta(group.matrix(prior.pull.rows, prior.pull.cols)),
        k_(theta.rows),
        p_(theta.cols),
        block_(prior.precision.cols),
        prior_pull_(group, prior.pull),
        prior_precision_(group, prior.precision),
        noises_(group.zeros(k_ * p_ <= 128 ? 8 : 1, k_ * p_)),
        system_(group.arena, group.matrix(block_, block_)),
        four_systems_(group.arena, group.arena.template zeros<Wide>(is_scalar<T> ? 0 : p_, p_)),
        four_vectors_(group.arena.template matrix<Wide>(2, p_)) {}

  void start() { prior_pull_.load(), prior_precision_.load(), updates_ = 0; }

  // Given design = X'[X Y] and noise_precision = Σ⁻¹.
  void update(MaybeStream<T>& stream, const Matrix<T>& design, const Matrix<T>& noise_precision) {
    copy(prior_pull_.values, theta);
    multiply(design.block(0, k_, k_, p_), noise_precision, theta, true);
    const Index turn =
        updates_++ % noises_.rows;  // several sweeps' draws fill the registers better
    if (stream && turn == 0) stream->fill_normal(noises_.data, noises_.size());
    noise_ = &noises_(turn, 0);
    Index first = 0;
    if constexpr (std::is_same_v<T, Lane>)  // four small systems at once hide each other's latency
      for (; block_ == p_ && first + 2 * p_ <= k_ * p_; first += 4 * p_)
        draw_blocks(first, four_systems_, design, noise_precision);
    for (; first < k_ * p_; first += block_) draw_blocks(first, system_, design, noise_precision);
  }

  // Less a constant.
  T log_prior() const {
    T total = 0.0;
    for (Index e = 0; e < k_ * p_; ++e) {
      const T curvature = dot(&prior_precision_.values(e, 0), &theta[e - e % block_], block_);
      total += theta[e] * (prior_pull_.values[e] - 0.5 * curvature);
    }
    return total;
  }

  const Matrix<T> theta;

 private:
  // The entries of Θ from `first` on, with one block for each T that a U holds. Their precision is
  // the prior's + X'X ⊗ Σ⁻¹.
  template <class U>
  void draw_blocks(Index first, const CholeskyFactor<U>& system, const Matrix<T>& design,
                   const Matrix<T>& noise_precision) {
    const Index count = std::min<Index>(sizeof(U) / sizeof(T), (k_ * p_ - first) / block_);
    const auto of_blocks = [&](auto value) CONJUGANT_LAMBDA -> U {
      if constexpr (std::is_same_v<U, T>) return value(first);
      else
        return U::from_parts([&](int b) CONJUGANT_LAMBDA {
          return value(first + std::min<Index>(b, count - 1) * block_).part[0];
        });
    };
    for (Index i = 0; i < block_ / p_; ++i) {
      for (Index j = 0; j <= i; ++j) {
        const U xx = of_blocks([&](Index at) { return design(at / p_ + i, at / p_ + j); });
        for (Index a = 0; a < p_; ++a)
          for (Index b = 0; b < (i == j ? a + 1 : p_); ++b)
            system.lower(i * p_ + a, j * p_ + b) =
                of_blocks([&](Index at) {
                  return prior_precision_.values(at + i * p_ + a, j * p_ + b);
                }) +
                xx * of_blocks([&](Index) { return noise_precision(a, b); });
      }
    }
    if constexpr (std::is_same_v<U, T>) {
      normal_conditional(system, &theta[first], &noise_[first]);
    } else {
      U *const x = &four_vectors_(0, 0), *const noise = &four_vectors_(1, 0);
      for (Index a = 0; a < p_; ++a) {
        x[a] = of_blocks([&](Index at) { return theta[at + a]; });
        noise[a] = of_blocks([&](Index at) { return noise_[at + a]; });
      }
      normal_conditional(system, x, noise);
      for (Index b = 0; b < count; ++b)
        for (Index a = 0; a < p_; ++a) theta[first + b * p_ + a] = x[a].part[b];
    }
  }

  const Index k_, p_, block_;
  const Input<T> prior_pull_, prior_precision_;
  const Matrix<T> noises_;
  const CholeskyFactor<T> system_;
  const CholeskyFactor<Wide> four_systems_;
  const Matrix<Wide> four_vectors_;
  const T* noise_ = nullptr;  // this sweep's row of noises_
  Index updates_ = 0;
};

}  // namespace conjugant
