#include "conjugant/models/matrix_chain.hpp"

#include "conjugant/math/decompositions.hpp"
#include "conjugant/runtime/errors.hpp"
#include "conjugant/sampling/climb.hpp"
#include "conjugant/sampling/covariance.hpp"
#include "conjugant/sampling/missing_entries.hpp"
#include "conjugant/sampling/recorder.hpp"

namespace conjugant {
namespace {

using Side = CovarianceKind;
using Mean = MatrixMean::Kind;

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

// Where one chain writes. Its missing entries start at `missing_first` of `missing_total`.
struct Destination {
  Recorder recorder;
  MatrixDraws out;
  Index first_draw, missing_first, missing_total;
};

class Chain : public SweepOfBlocks<Chain> {
 public:
  Chain(const MatrixProblem& problem, double spread, MaybeStream<double> stream,
        const Destination& to)
      : problem_(problem),
        to_(to),
        n_(problem.average.rows()),
        p_(problem.average.cols()),
        count_(problem.count + double(problem.incomplete.size())),
        covs_{{arena_, n_}, {arena_, p_}},
        system_(arena_, arena_.matrix<double>(problem.mean.precision.rows(),
                                              problem.mean.precision.rows())),
        missing_entries_(arena_, problem.incomplete.empty() ? 0 : p_),
        work_(arena_.matrix<double>(std::max(n_, p_), std::max(n_, p_))),
        stream_(stream),
        mean_(problem.mean.centre) {
    for (const IncompleteMatrix& each : problem.incomplete) completed_.push_back(each.guess);
    find_average();
    for (const int side : {0, 1}) {
      transposed_view(covs_[side].scatter.lower) = side_of(side).start;
      covs_[side].set(side_of(side).kind == Side::known ? 1 : 1 / spread);
    }
    if (both_vague()) update_scale();

    const bool learns_rows = problem.rows.kind != Side::known,
               learns_cols = problem.cols.kind != Side::known;
    if (problem.mean.kind != Mean::known) blocks.push_back(&Chain::update_mean);
    if (!completed_.empty()) blocks.push_back(&Chain::impute);
    if (learns_rows) blocks.push_back(&Chain::update_side<0>);
    if (learns_cols) blocks.push_back(&Chain::update_side<1>);
    if (learns_rows && learns_cols) blocks.push_back(&Chain::update_scale);
  }

  double log_posterior() const {
    double total = trace_with(0, scatter(0));
    for (const int side : {0, 1}) {
      total += trace_with(side, side_of(side).scale);
      total += (df(side) + double((side ? p_ : n_) + 1)) * covs_[side].log_det();
    }
    return -0.5 * (total + prior_distance_);
  }

  void write_signature(double* out) const {
    covs_[0].write_signature(out);
    covs_[1].write_signature(out + n_);
  }

  void record(Index draw) {
    const auto room = [&](Index rows, Index cols) {
      return Matrix<double>{work_.data, rows, cols, cols, 1};
    };
    copy(view_of(mean_), room(n_, p_));
    to_.recorder.write(draw, work_.data, n_ * p_, to_.out.mean);
    for (const int side : {0, 1}) {
      const Index size = side_of(side).recorded_size();
      if (size == 0) continue;
      covs_[side].write_covariance(room(size, size));
      to_.recorder.write(draw, work_.data, size * size, side ? to_.out.col_cov : to_.out.row_cov);
    }
    double* to = to_.out.missing + (to_.first_draw + draw) * to_.missing_total + to_.missing_first;
    for (std::size_t m = 0; m < completed_.size(); ++m)
      for_each_entry(room(n_, p_), [&](Index i, Index j) {
        if (problem_.incomplete[m].is_missing(i, j) != 0) *to++ = completed_[m](i, j);
      });
  }

 private:
  const MatrixSide& side_of(int side) const { return side ? problem_.cols : problem_.rows; }
  bool both_vague() const {
    return problem_.rows.kind == Side::vague && problem_.cols.kind == Side::vague;
  }
  double df(int side) const { return side_of(side).df + count_ * double(side ? n_ : p_); }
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
                count = std::ssize(problem_.deviations) + 1 + std::ssize(completed_);
    MatrixXd stacked(other, size * count), total(size, size), part(size, size);
    Index next = 0;
    const auto add = [&](const MatrixXd& d) {
      if (side) stacked.middleCols(next++ * size, size) = d;
      else stacked.middleCols(next++ * size, size) = d.transpose();
    };
    for (const MatrixXd& deviation : problem_.deviations) add(deviation);
    add(std::sqrt(problem_.count) * (problem_.average - mean_));
    for (const MatrixXd& x : completed_) add(x - mean_);
    multiply_lower(covs_[1 - side].whitener.triangle(), view_of(stacked));
    total.setZero();
    for (Index i = 0; i < count; ++i) {
      gram(view_of(stacked).block(0, i * size, other, size).transposed(),
           view_of(part).transposed());
      total += part;
    }
    mirror_lower(view_of(total).transposed());
    return total;
  }

  void find_average() {
    average_ = problem_.average;
    for (const MatrixXd& x : completed_) average_ += (x - problem_.average) / count_;
  }

  // The missing entries of each row in turn, given everything else.
  void impute() {
    const Matrix<double> q = covs_[0].precision;
    VectorXd is_missing(p_), pull(p_);
    for (std::size_t m = 0; m < completed_.size(); ++m) {
      MatrixXd& x = completed_[m];
      for (Index i = 0; i < n_; ++i) {
        is_missing = problem_.incomplete[m].is_missing.row(i);
        if (!is_missing.any()) continue;
        for (Index j = 0; j < p_; ++j)
          pull[j] = (x.col(j) - mean_.col(j)).dot(transposed_view(q).col(i));
        missing_entries_.update(*stream_, is_missing.data(), pull.data(), q(i, i),
                                covs_[1].precision,
                                [&](Index j, double change) { x(i, j) += change; });
      }
    }
    find_average();
  }

  template <int side>
  void update_side() {
    transposed_view(covs_[side].scatter.lower) = scatter(side) + side_of(side).scale;
    covs_[side].update(stream_, df(side), double((side ? p_ : n_) + 1));
    const double log_det = covs_[side].log_det();
    if (!std::isfinite(log_det))
      fail("the posterior is improper: the data do not determine ", side_of(side).name,
           "; give it a proper prior");
    if (side == 0 && !stream_ && both_vague()) covs_[0].rescale(std::exp(-log_det / double(n_)));
  }

  // (cΦ, Σ/c) has the same likelihood for every c, so only the priors speak of c.
  void update_scale() {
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
    const MatrixMean& prior = problem_.mean;
    MatrixXd z = noise();
    if (prior.kind == Mean::flat) {
      for (const int side : {0, 1}) {
        covs_[side].whitener.invert_diagonal();
        solve_lower(covs_[side].whitener.triangle(), side ? view_of(z).transposed() : view_of(z));
      }
      mean_ = average_ + z / std::sqrt(count_);
      return;
    }
    const MatrixXd row_precision = count_ * transposed_view(covs_[0].precision),
                   col_precision = transposed_view(covs_[1].precision);
    MatrixXd pull = product(product(row_precision, average_ - prior.centre), col_precision);
    if (prior.kind == Mean::dense) {
      for_each_entry(system_.lower, [&](Index a, Index b) {
        system_.lower(a, b) =
            prior.precision(a, b) + row_precision(a / p_, b / p_) * col_precision(a % p_, b % p_);
      });
      pull.transposeInPlace();  // its memory is now row-major
      normal_conditional(system_, pull.data(), z.data());
      mean_ = prior.centre + pull.transpose();
      pull.resize(n_ * p_, 1);
      prior_distance_ = pull.cwiseProduct(product(prior.precision, pull)).sum();
      return;
    }
    // M = M₀ + A Θ B' makes the prior of Θ standard and the likelihood's precision diagonal.
    const SymmetricEigen rows(
        product(prior.row_root.transpose(), product(row_precision, prior.row_root)));
    const SymmetricEigen cols(
        product(prior.col_root.transpose(), product(col_precision, prior.col_root)));
    const MatrixXd a = product(prior.row_root, rows.vectors),
                   b = product(prior.col_root, cols.vectors);
    MatrixXd theta = product(product(a.transpose(), pull), b);
    for_each_entry(view_of(theta), [&](Index i, Index j) {
      const double precision = 1 + std::max(rows.values[i], 0.0) * std::max(cols.values[j], 0.0);
      theta(i, j) = theta(i, j) / precision + z(i, j) / std::sqrt(precision);
    });
    mean_ = prior.centre + product(product(a, theta), b.transpose());
    prior_distance_ = theta.squaredNorm();
  }

  const MatrixProblem& problem_;
  const Destination to_;
  const Index n_, p_;
  const double count_;  // N
  Arena arena_;
  CovarianceState<double> covs_[2];
  const CholeskyFactor<double> system_;
  MissingEntries<double> missing_entries_;
  const Matrix<double> work_;
  MaybeStream<double> stream_;
  MatrixXd mean_, average_;  // M and X̄
  std::vector<MatrixXd> completed_;
  double prior_distance_ = 0;  // of the mean, squared
};

// Calls run(chain, its number) for each chain of each data set.
template <class Run>
void for_each_chain(const std::vector<MatrixProblem>& problems, const double* spreads,
                    const Schedule& schedule, const MatrixDraws& out, bool is_random,
                    const Run& run) {
  const Index sets = std::ssize(problems);
  std::vector<Index> missing_before{0};
  for (const MatrixProblem& problem : problems)
    missing_before.push_back(missing_before.back() + problem.missing_count());
  parallel_for(schedule.chains * sets, [&](Index item) {
    const Index set = item % sets, number = item / sets;
    MaybeStream<double> stream;
    if (is_random) stream.emplace(schedule.key, item);
    Chain chain(problems[set], spreads[number], stream,
                {{schedule, sets, item, 1},
                 out,
                 number * schedule.draws,
                 missing_before[set],
                 missing_before.back()});
    run(chain, item);
  });
}

}  // namespace

Index MatrixProblem::missing_count() const {
  double total = 0;
  for (const IncompleteMatrix& each : incomplete) total += each.is_missing.sum();
  return Index(total);
}

void sample_matrix_normal(const std::vector<MatrixProblem>& problems, const double* spreads,
                          const Schedule& schedule, const MatrixDraws& out) {
  for_each_chain(problems, spreads, schedule, out, true,
                 [&](Chain& chain, Index) { run_chains(chain, schedule, 1, 1e5); });
}

void maximise_matrix_normal(const std::vector<MatrixProblem>& problems, const double* spreads,
                            const Schedule& schedule, const MatrixDraws& out, double* trace,
                            Index trace_length) {
  for_each_chain(problems, spreads, schedule, out, false, [&](Chain& chain, Index item) {
    Arena arena;
    const MatrixXd& average = problems[0].average;
    climb(chain, schedule.warmup, arena.matrix<double>(2, average.rows() + average.cols()),
          Matrix<double>{trace + item * trace_length, trace_length, 1, 1, 1});
    chain.record(0);
  });
}

}  // namespace conjugant
