#include "conjugant/models/matrix_chain.hpp"

#include "conjugant/math/decompositions.hpp"
#include "conjugant/models/conditionals.hpp"
#include "conjugant/runtime/errors.hpp"

namespace conjugant {
namespace {

using Side = MatrixSide::Prior;
using Mean = MatrixProblem::Prior;

// The t with density ∝ exp(λ t - a e⁻ᵗ - b eᵗ), or its mode. Since that is log-concave, it lies
// under a flat top between two points at which it has fallen by e or more, and under the chords
// beyond.
double log_scale_conditional(MaybeStream<double>& stream, double lambda, double a, double b) {
  const double root = std::sqrt(lambda * lambda + 4 * a * b);
  const double mode = std::log(lambda > 0 ? (lambda + root) / (2 * b) : 2 * a / (root - lambda));
  if (!std::isfinite(mode))
    fail(
        "the posterior has no mode: under one vague and one proper prior, scale drifts from "
        "row_cov to col_cov or back; give both a proper prior, or neither");
  if (!stream) return mode;
  const auto fall = [&](double t) {
    return a * std::exp(-mode) * std::expm1(-t) + b * std::exp(mode) * std::expm1(t) - lambda * t;
  };
  double reach[2], depth[2];
  for (const int side : {0, 1}) {
    reach[side] = (side ? 1 : -1) * std::min(1.0, 1 / std::sqrt(root));
    while ((depth[side] = fall(reach[side])) < 1) reach[side] *= 1.5;
  }
  const double flat = reach[1] - reach[0], left = -reach[0] / depth[0] * std::exp(-depth[0]),
               right = reach[1] / depth[1] * std::exp(-depth[1]);
  for (;;) {
    const double place = stream->uniform() * (flat + left + right),
                 beyond = -std::log(stream->uniform());
    const int side = place > flat + left;
    const double t = place < flat ? reach[0] + place : reach[side] * (1 + beyond / depth[side]);
    if (std::log(stream->uniform()) < (place < flat ? 0 : depth[side] + beyond) - fall(t))
      return mode + t;
  }
}

class Chain {
 public:
  Chain(const MatrixProblem& problem, double spread, MaybeStream<double> stream,
        const MatrixDraws& out, Index first_draw)
      : problem_(problem),
        out_(out),
        first_draw_(first_draw),
        n_(problem.average.rows()),
        p_(problem.average.cols()),
        covs_{{arena_, n_}, {arena_, p_}},
        system_(arena_, arena_.matrix<double>(problem.precision.rows(), problem.precision.rows())),
        stream_(stream),
        mean_(problem.prior_mean) {
    for (const int side : {0, 1}) {
      transposed_view(covs_[side].scatter.lower) = side_of(side).start;
      covs_[side].set(side_of(side).prior == Side::known ? 1 : 1 / spread);
    }
    if (both_vague()) update_scale();
  }

  void sweep(bool) {
    for (int step = 0; step < step_count; ++step) take_step(step);
  }

  static constexpr int step_count = 4;
  void take_step(int step) {
    if (step == 0) update_mean();
    else if (step < 3) update_side(step - 1);
    else update_scale();
  }

  double log_posterior() const {
    double total = trace_with(0, scatter(0));
    for (const int side : {0, 1}) {
      total += trace_with(side, side_of(side).scale);
      total += (df(side) + double((side ? p_ : n_) + 1)) * covs_[side].log_det();
    }
    return -0.5 * (total + prior_distance_);
  }

  VectorXd signature() const {
    VectorXd both(n_ + p_);
    both << transposed_view(covs_[0].precision).diagonal(),
        transposed_view(covs_[1].precision).diagonal();
    return both;
  }

  void record(Index draw) {
    const Index place = first_draw_ + draw;
    copy(view_of(mean_), Matrix<double>{out_.mean + place * n_ * p_, n_, p_, p_, 1});
    covs_[0].write_covariance({out_.row_cov + place * n_ * n_, n_, n_, n_, 1});
    covs_[1].write_covariance({out_.col_cov + place * p_ * p_, p_, p_, p_, 1});
  }

 private:
  const MatrixSide& side_of(int side) const { return side ? problem_.cols : problem_.rows; }
  bool both_vague() const {
    return problem_.rows.prior == Side::vague && problem_.cols.prior == Side::vague;
  }
  double df(int side) const { return side_of(side).df + problem_.count * double(side ? n_ : p_); }
  // tr(cov⁻¹ a), for a symmetric a.
  double trace_with(int side, MatrixXd a) const { return covs_[side].trace_with(view_of(a)); }

  MatrixXd noise() {
    MatrixXd z = MatrixXd::Zero(n_, p_);
    if (stream_) stream_->fill_normal(z.data(), z.size());
    return z;
  }

  // Σ D Σ⁻¹ D' for the rows, or Σ D' Φ⁻¹ D for the columns, over all D = Xᵢ - M.
  MatrixXd scatter(int side) const {
    const Index size = side ? p_ : n_, other = side ? n_ : p_,
                count = std::ssize(problem_.deviations);
    MatrixXd stacked(other, size * (count + 1)), total(size, size), part(size, size);
    for (Index i = 0; i <= count; ++i) {
      const MatrixXd d = i < count ? problem_.deviations[i]
                                   : std::sqrt(problem_.count) * (problem_.average - mean_);
      stacked.middleCols(i * size, size) = side ? d : MatrixXd(d.transpose());
    }
    multiply_lower(covs_[1 - side].whitener.triangle(), view_of(stacked));
    total.setZero();
    for (Index i = 0; i <= count; ++i) {
      gram(view_of(stacked).block(0, i * size, other, size).transposed(),
           view_of(part).transposed());
      total += part;
    }
    mirror_lower(view_of(total).transposed());
    return total;
  }

  void update_side(int side) {
    if (side_of(side).prior == Side::known) return;
    transposed_view(covs_[side].scatter.lower) = scatter(side) + side_of(side).scale;
    covs_[side].update(stream_, df(side), double((side ? p_ : n_) + 1));
    const double log_det = covs_[side].log_det();
    if (!std::isfinite(log_det))
      fail("the posterior is improper: the data do not determine ", side ? "col_cov" : "row_cov",
           "; give it a proper prior");
    if (side == 0 && !stream_ && both_vague()) covs_[0].rescale(std::exp(-log_det / double(n_)));
  }

  // (cΦ, Σ/c) has the same likelihood for every c, so only the priors speak of c.
  void update_scale() {
    if (problem_.rows.prior == Side::known || problem_.cols.prior == Side::known) return;
    double log_c = -covs_[0].log_det() / double(n_);
    if (!both_vague()) {
      const auto power = [&](int side, double size) {
        return size * (side_of(side).df + (stream_ ? 0 : size + 1)) / 2;
      };
      const double on_rows = trace_with(0, problem_.rows.scale) / 2,
                   on_cols = trace_with(1, problem_.cols.scale) / 2;
      log_c = log_scale_conditional(stream_, power(1, double(p_)) - power(0, double(n_)), on_rows,
                                    on_cols);
    }
    covs_[0].rescale(std::exp(log_c));
    covs_[1].rescale(std::exp(-log_c));
  }

  void update_mean() {
    if (problem_.mean_prior == Mean::known) return;
    MatrixXd z = noise();
    if (problem_.mean_prior == Mean::flat) {
      for (const int side : {0, 1}) {
        covs_[side].whitener.invert_diagonal();
        solve_lower(covs_[side].whitener.triangle(), side ? view_of(z).transposed() : view_of(z));
      }
      mean_ = problem_.average + z / std::sqrt(problem_.count);
      return;
    }
    const MatrixXd row_precision = problem_.count * transposed_view(covs_[0].precision),
                   col_precision = transposed_view(covs_[1].precision);
    MatrixXd pull =
        product(product(row_precision, problem_.average - problem_.prior_mean), col_precision);
    if (problem_.mean_prior == Mean::dense) {
      for_each_entry(system_.lower, [&](Index a, Index b) {
        system_.lower(a, b) = problem_.precision(a, b) +
                              row_precision(a / p_, b / p_) * col_precision(a % p_, b % p_);
      });
      pull.transposeInPlace();  // its memory is now row-major
      normal_conditional(system_, pull.data(), z.data());
      mean_ = problem_.prior_mean + pull.transpose();
      pull.resize(n_ * p_, 1);
      prior_distance_ = pull.cwiseProduct(product(problem_.precision, pull)).sum();
      return;
    }
    // M = M₀ + A Θ B' makes the prior of Θ standard and the likelihood's precision diagonal.
    const SymmetricEigen rows(
        product(problem_.row_root.transpose(), product(row_precision, problem_.row_root)));
    const SymmetricEigen cols(
        product(problem_.col_root.transpose(), product(col_precision, problem_.col_root)));
    const MatrixXd a = product(problem_.row_root, rows.vectors),
                   b = product(problem_.col_root, cols.vectors);
    MatrixXd theta = product(product(a.transpose(), pull), b);
    for_each_entry(view_of(theta), [&](Index i, Index j) {
      const double precision = 1 + std::max(rows.values[i], 0.0) * std::max(cols.values[j], 0.0);
      theta(i, j) = theta(i, j) / precision + z(i, j) / std::sqrt(precision);
    });
    mean_ = problem_.prior_mean + product(product(a, theta), b.transpose());
    prior_distance_ = theta.squaredNorm();
  }

  const MatrixProblem& problem_;
  const MatrixDraws& out_;
  const Index first_draw_, n_, p_;
  Arena arena_;
  CovarianceState<double> covs_[2];
  const CholeskyFactor<double> system_;
  MaybeStream<double> stream_;
  MatrixXd mean_;

  double prior_distance_ = 0;  // of the mean, squared
};

}  // namespace

void sample_matrix_normal(const MatrixProblem& problem, const double* spreads,
                          const Schedule& schedule, const MatrixDraws& out) {
  parallel_for(schedule.chains, [&](Index index) {
    Chain chain(problem, spreads[index], Stream<double>(schedule.key, index), out,
                index * schedule.draws);
    run_chains(chain, schedule, 1, 1e5);
  });
}

std::vector<double> maximise_matrix_normal(const MatrixProblem& problem, double spread,
                                           Index sweeps, const MatrixDraws& out) {
  Chain chain(problem, spread, std::nullopt, out, 0);
  std::vector<double> trace;
  bool converged = false;
  for (Index sweep = 0; sweep < sweeps && !converged; ++sweep) {
    check_interrupt();
    const VectorXd before = chain.signature();
    for (int step = 0; step < Chain::step_count; ++step) {
      chain.take_step(step);
      trace.push_back(chain.log_posterior());
    }
    converged = has_converged(
        sweep, (chain.signature().cwiseQuotient(before).array() - 1).abs().maxCoeff());
  }
  if (!converged) trace.push_back(not_a_number);
  chain.record(0);
  return trace;
}

}  // namespace conjugant
