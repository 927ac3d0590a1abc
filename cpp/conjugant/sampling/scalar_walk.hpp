// The block of a bounded scalar with a Beta prior and any likelihood. It moves on the logit.
#pragma once

#include "conjugant/sampling/chains.hpp"
#include "conjugant/sampling/normal.hpp"

namespace conjugant {

// ∝ (x - low)^(a - 1) (high - x)^(b - 1).
struct BetaPrior {
  double a, b, low, high;
};

template <class T>
class ScalarWalk {
 public:
  explicit ScalarWalk(const BetaPrior& prior) : prior_(prior) {}

  void start(const T& value) {
    logit_ = log<T>((value - prior_.low) / (prior_.high - value));
    step_ = {0.5};
  }

  T value() const { return value_at(logit_); }
  T log_prior() const { return log_prior_at(logit_, 0); }
  T signature() const { return exp(logit_); }

  // A few Metropolis moves, or a search for the mode. `log_likelihood` takes the scalar's value.
  template <class Likelihood>
  void update(MaybeStream<T>& stream, bool is_tuning, const Likelihood& log_likelihood) {
    const auto density_at = [&](const T& logit) -> T {
      return log_prior_at(logit, stream ? 1 : 0) + log_likelihood(value_at(logit));
    };
    T density = density_at(logit_);
    // Moves to the proposal where its density exceeds the current one by `margin`.
    const auto try_move = [&](const T& proposal, const T& margin) {
      const T proposed = density_at(proposal);
      const auto accepted =
          proposed - density > margin && proposed < infinity && abs(proposal) < 34.0;
      logit_ = select(accepted, proposal, logit_);
      density = select(accepted, proposed, density);
      return accepted;
    };
    if (stream) {
      for (int move = 0; move < 4; ++move) {
        const T proposal = logit_ + step_.value * stream->normal();
        const auto accepted = try_move(proposal, log(stream->uniform()));
        if (is_tuning) step_.tune(accepted);
      }
      return;
    }
    T step = 1.0;
    for (int move = 0; move < 200 && any(step > 1e-9); ++move) {
      const T margin = 2 * epsilon * abs(density);
      const auto up = try_move(logit_ + step, margin), down = try_move(logit_ - step, margin);
      step = select(up || down, step, 0.5 * step);
    }
  }

 private:
  T value_at(const T& logit) const {
    return prior_.low + (prior_.high - prior_.low) / (1.0 + exp<T>(-logit));
  }

  // The logit's Jacobian adds 1 to both exponents.
  T log_prior_at(const T& logit, double jacobian) const {
    const double a = prior_.a - 1 + jacobian, b = prior_.b - 1 + jacobian;
    return a * logit - (a + b) * log1p(exp(logit));
  }

  const BetaPrior prior_;
  T logit_ = 0.0;
  StepSize<T> step_{0.5};
};

}  // namespace conjugant
