#include "conjugant/math/gamma.hpp"
#include "conjugant/sampling/chains.hpp"
#include "conjugant/separation/source_prior.hpp"

namespace conjugant {
namespace {

class SparsePrior : public SourcePrior {
 public:
  SparsePrior(const Tiles& tiles, const SparseFamily& settings)
      : SourcePrior(tiles),
        settings_(settings),
        noise_(tiles.size),
        scale_step_{3 / std::sqrt(double(tiles.length))},
        shape_step_{3 / std::sqrt(double(tiles.count))} {}

  void draw(Packs& z, const Packs& tau, ChainStreams& streams, bool learn, bool tuning) override {
    const double log_c = scale_step_.value * streams.scalars.normal(), c = std::exp(log_c);
    const double likelihood_ratio = renew_hidden(z, tau, streams, c);
    const bool accepted =
        learn && streams.accepts(likelihood_ratio + log_rescale_ratio(std::sqrt(c)));
    if (tuning) scale_step_.tune(accepted);
    if (accepted) beta() *= c;
    const auto [logs, inverses] = draw_coefficients(z, tau, streams, accepted ? c : 1.0);
    if (learn) draw_hyperparameters(logs, inverses, streams, tuning);
  }

  // A tile is multivariate t. Each call takes a Newton step in (log α, log β).
  double fit(const Packs& z, bool learn) override {
    if (hyper.size() == 0) start(z);
    const double a = alpha(), b = beta();
    Wide logs = 0.0, decay = 0.0, shares = 0.0, pull = 0.0, bend = 0.0;
    tiles_.for_each_pack([&](Index pack) {
      const Wide half_squares = 0.5 * squares_of(z, pack) + 1e-14 * tiles_.used[pack],
                 shape = a + 0.5 * tiles_.used[pack];
      const Wide log_growth = log1p<Wide>(half_squares * (1 / b)),
                 share = half_squares / (b + half_squares);
      variance[pack] = (b + half_squares) / shape;
      logs += log_growth, decay += shape * log_growth;
      shares += share, pull += shape * share, bend += shape * share * (1.0 - share);
      curvature[pack] =
          tiles_.masked(pack, (1.0 - 2.0 * share / tiles_.used[pack]) / variance[pack]);
    });
    const double n = double(tiles_.length), h = 1e-3, gammas = log_gammas(a);
    if (learn) {
      const double up = log_gammas(a * std::exp(h)), down = log_gammas(a * std::exp(-h)),
                   own = a * sum_lanes(logs);
      const double slope_a = (up - down) / (2 * h) - own, slope_b = sum_lanes(pull) - n / 2;
      const double bend_a = std::max(own - (up - 2 * gammas + down) / (h * h), 1e-9),
                   bend_b = sum_lanes(bend) + 1e-9;
      const double tie = std::min(a * sum_lanes(shares), 0.995 * std::sqrt(bend_a * bend_b));
      const double step_a =
          std::clamp((bend_b * slope_a + tie * slope_b) / (bend_a * bend_b - tie * tie), -0.7, 0.7);
      alpha() = std::clamp(a * std::exp(step_a), 1.01 * settings_.least_shape, 500.0);
      beta() =
          b * std::exp(std::clamp((slope_b + tie * std::log(alpha() / a)) / bend_b, -1.5, 1.5));
    }
    return gammas - sum_lanes(decay) - n / 2 * (log_two_pi + std::log(b));
  }

  void rescale(double c) override {
    beta() *= c * c;
    for (Wide& v : variance) v *= c * c;
  }

  double log_rescale_ratio(double c) const override {
    return settings_.rate_shape * std::log(c * c) - settings_.rate_rate * hyper[1] * (c * c - 1);
  }

 private:
  double& alpha() { return hyper[0]; }
  double& beta() { return hyper[1]; }
  CONJUGANT_INLINE Wide squares_of(const Packs& z, Index pack) const {
    return dot(&z[pack * tiles_.size], &z[pack * tiles_.size], tiles_.size);
  }

  // By the mean and variance of the tiles' log mean squares, less the parts that χ² adds to them.
  void start(const Packs& z) {
    Wide logs = 0.0, squares = 0.0;
    tiles_.for_each_pack([&](Index pack) {
      const Wide level =
          tiles_.masked(pack, log<Wide>(squares_of(z, pack) / max(tiles_.used[pack], 1.0) + 1e-14));
      logs += level, squares += level * level;
    });
    const double count = double(tiles_.count), half = 0.5 * double(tiles_.size);
    const double level = sum_lanes(logs) / count;
    const double spread =
        sum_lanes(squares) / count - level * level - 1 / half - 0.7 / square(half);
    hyper.resize(2);
    alpha() = 1 / std::max(spread, 0.2) + 0.3;
    beta() = (alpha() - 0.3) * std::exp(level + 0.6 / half);
  }

  // Σ log Γ(α + n/2) - log Γ(α) over the tiles.
  double log_gammas(double a) const {
    double total = 0;
    for (Index n = 1; n <= tiles_.size; ++n)
      if (tiles_.how_many[n] > 0)
        total += tiles_.how_many[n] * log_multigamma_ratio(a, 0.5 * double(n), 1);
    return total;
  }

  // A variance far below the noise would creep under Gibbs steps, so each takes a wide step on its
  // logarithm, with the source integrated out. Returns the log-likelihood ratio of then scaling all
  // by c.
  double renew_hidden(const Packs& z, const Packs& tau, ChainStreams& streams, double c) {
    const double a = alpha(), b = beta();
    const double width = std::min(12.0, 6 * std::sqrt(1 / a + 1 / (a * a)));  // about 6 sd of log v
    const double size = double(tiles_.size);
    Wide fits = 0.0;
    LogSum shrinks;
    streams.begin_pass(1);
    tiles_.for_each_pack([&](Index pack) {
      const Wide squares = squares_of(z, pack), &used = tiles_.used[pack];
      // A move of the variance changes twice the log-likelihood by used · log(shrink) + fit.
      const auto move = [&](const Wide& to, const Wide& from) CONJUGANT_LAMBDA {
        const Wide old = from + tau[pack], inverse = 1.0 / ((to + tau[pack]) * old);
        return std::pair{old * old * inverse, squares * inverse * (to - from)};
      };
      Wide u[2];
      streams.of_pack(pack).fill_uniform(u, 2);
      const Wide v = variance[pack], step = width * (u[0] - 0.5), factor = exp(step);
      const Wide proposal = factor * v, prior_ratio = b * (factor - 1.0) / proposal - a * step;
      const auto [shrink, fit] = move(proposal, v);
      variance[pack] =
          select(log_of_normal(u[1]) < 0.5 * (used * log(shrink) + fit) + prior_ratio, proposal, v);
      const auto [scaled_shrink, scaled_fit] = move(c * variance[pack], variance[pack]);
      shrinks.add(scaled_shrink, used, size), fits += scaled_fit;
    });
    return 0.5 * (size * shrinks.total() + sum_lanes(fits));
  }

  // s given z and c · v, then v given s. Returns Σ log v and Σ 1/v.
  std::pair<double, double> draw_coefficients(Packs& z, const Packs& tau, ChainStreams& streams,
                                              double c) {
    Wide inverses = 0.0;
    LogSum logs;
    streams.begin_pass(tiles_.size + 1);
    tiles_.for_each_pack([&](Index pack) {
      Stream<Wide> stream = streams.of_pack(pack);
      Wide* const s = &z[pack * tiles_.size];
      if (any(tau[pack] > 0.0)) {
        const Wide v = c * variance[pack], weight = v / (v + tau[pack]),
                   sd = sqrt<Wide>(weight * tau[pack]);
        stream.fill_normal(noise_.data(), tiles_.size);
        for (Index slot = 0; slot < tiles_.size; ++slot)
          s[slot] = tiles_.masked(pack, weight * s[slot] + sd * noise_[slot], slot);
      }
      const Wide shape = alpha() + 0.5 * select(tiles_.used[pack] > 0.0, tiles_.used[pack], 2.0);
      const Wide precision = stream.gamma(shape).value() / (beta() + 0.5 * squares_of(z, pack));
      variance[pack] = 1.0 / precision;
      logs.add(select(tiles_.used[pack] > 0.0, variance[pack], 1.0));
      inverses += tiles_.masked(pack, precision);
    });
    return {logs.total(), sum_lanes(inverses)};
  }

  // Metropolis steps on log α with β integrated out, then β.
  void draw_hyperparameters(double logs, double inverses, ChainStreams& streams, bool tuning) {
    const double count = double(tiles_.count), rate = settings_.rate_rate + inverses;
    const auto log_density = [&](double a) {
      const double shape = count * a + settings_.rate_shape;
      return log_gamma(shape) - shape * std::log(rate) - count * log_gamma(a) - a * logs -
             0.5 * square(std::log(a) / settings_.log_shape_sd);
    };
    for (int move = 0; move < 4; ++move) {
      const double proposal = alpha() * std::exp(shape_step_.value * streams.scalars.normal());
      const bool accepted = proposal > settings_.least_shape &&
                            streams.accepts(log_density(proposal) - log_density(alpha()));
      if (accepted) alpha() = proposal;
      if (tuning) shape_step_.tune(accepted);
    }
    beta() = streams.scalars.gamma(count * alpha() + settings_.rate_shape).value() / rate;
  }

  const SparseFamily settings_;
  Packs noise_;
  StepSize<double> scale_step_, shape_step_;
};

}  // namespace

std::unique_ptr<SourcePrior> SparseFamily::make(const Tiles& tiles) const {
  return std::make_unique<SparsePrior>(tiles, *this);
}

}  // namespace conjugant
