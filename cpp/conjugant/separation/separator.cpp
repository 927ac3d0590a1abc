#include "conjugant/separation/separator.hpp"

#include <numeric>

namespace conjugant {
namespace {

// How many draws of a chain enter the sources' mean, and their variance, which needs a transform.
constexpr Index draws_for_mean = 160, draws_for_spread = 80;

bool is_among(Index draw, Index draws, Index chosen) {
  return draw * chosen / draws != (draw + 1) * chosen / draws;
}

}  // namespace

SeparationProblem::SeparationProblem(const MatrixXd& recording, const TiledModel& model)
    : SeparationProblem(recording, model, Basis(recording.rows(), model.tiling->frame)) {}

SeparationProblem::SeparationProblem(const MatrixXd& recording, const TiledModel& model,
                                     const Basis& basis)
    : TiledModel(model),
      tiles(recording.rows(), *tiling, basis),
      x(recording),
      y(tiles.analyse(recording, basis)),
      sources(loadings.mean.cols() - 1) {}

SourcePriors SeparationProblem::make_priors() const {
  SourcePriors priors;
  for (Index k = 0; k < sources; ++k) priors.push_back(family->make(tiles));
  return priors;
}

void unmix(const SeparationProblem& problem, const MatrixXd& map, const VectorXd& centres,
           std::vector<Packs>& out) {
  const Index p = map.cols(), places = std::ssize(problem.tiles.ones);
  const MatrixXd rows = map.transpose();
  out.resize(map.rows(), Packs(out.empty() ? places : 0));
  for (Index t = 0; t < places; ++t) {
    if (t % 128 == 0) check_interrupt();
    for (Index k = 0; k < map.rows(); ++k)
      out[k][t] = dot(&problem.y[t * p], &rows(0, k), p) - centres[k] * problem.tiles.ones[t];
  }
}

void unmix(const SeparationProblem& problem, const MatrixXd& loadings, std::vector<Packs>& out) {
  const MatrixXd map = inverse(loadings.rightCols(problem.sources));
  unmix(problem, map, product(map, loadings.col(0)), out);
}

Separator::Separator(const SeparationProblem& problem, const SeparationStart& start,
                     const Schedule& schedule, Index chain)
    : problem_(problem),
      tiles_(problem.tiles),
      p_(problem.x.cols()),
      m_(problem.sources),
      streams_(schedule.key, chain),
      priors_(problem.make_priors()),
      loadings_(start.loadings),
      noise_(arena_, p_),
      schedule_(schedule),
      basis_(tiles_.length, tiles_.frame),
      centres_(VectorXd::Zero(m_)),
      spreads_(VectorXd::Ones(m_)),
      scales_(VectorXd::Ones(m_)),
      order_(m_),
      unit_steps_(m_, {0.5}),
      draw_sums_(MatrixXd::Zero(tiles_.length, m_)),
      draw_squares_(draw_sums_),
      means_(tiles_.ones.size() * m_),
      draws_(means_.size()),
      mean_sums_(means_.size(), 0.0) {
  transposed_view(noise_.scatter.lower) = start.noise;
  noise_.set(1.0);
  std::iota(order_.begin(), order_.end(), 0);
  result_.loadings.resize(schedule.draws, loadings_.size());
  result_.noise.resize(schedule.draws, p_ * p_);
}

void Separator::start_prior(Index k, const Packs& estimate, const SeparationStart& start) {
  SourcePrior& prior = *priors_[k];
  if (start.hyper.size()) prior.hyper = start.hyper.row(k);
  for (Index i = 0; i < (start.hyper.size() ? 1 : 10); ++i)
    prior.fit(estimate, start.hyper.size() == 0);
  for (Index tile = 0; start.variances.size() && tile < tiles_.count; ++tile) {
    lanes(prior.variance[tile / lane_count<Wide>])[tile % lane_count<Wide>] =
        start.variances(k, tile);
    if (prior.has_means())
      lanes(prior.mean[tile / lane_count<Wide>])[tile % lane_count<Wide>] = start.means(k, tile);
  }
}

// Both moves keep the product of the column and the source, so the likelihood does not enter.
double Separator::rescale(Index k, const Packs& s, bool tuning) {
  const SourceSums sums = priors_[k]->sums(s);
  const double n = double(tiles_.length);
  double total = 0;  // log of the factor so far
  if (!problem_.loadings.mixing_is_known) {
    // The column's log prior is quadratic in d = 1/c - 1, and its Jacobian is c^-p.
    const VectorXd column = loadings_.col(k + 1);
    const double slope =
        problem_.loadings.slope(loadings_, noise_precision()).col(k + 1).dot(column);
    const double bend = column.dot(
        VectorXd(product(problem_.loadings.block(k + 1, k + 1, noise_precision()), column)));
    const auto of_column = [&](double t) {
      return std::expm1(-t) * (slope - 0.5 * bend * std::expm1(-t)) - double(p_) * t;
    };
    const auto of_source = [&](double t) {
      return n * t - 0.5 * sums.precise_squares * std::expm1(2 * t) + sums.pull * std::expm1(t) +
             of_column(t);
    };
    for (int move = 0; move < 4; ++move) {  // the source alone, against its variances
      const double proposal = total + 2.4 / std::sqrt(2 * n) * streams_.scalars.normal();
      if (streams_.accepts(of_source(proposal) - of_source(total))) total = proposal;
    }
    if (problem_.learns_sources) {  // the source with its whole prior
      const double step = unit_steps_[k].value * streams_.scalars.normal();
      const bool accepted = streams_.accepts(of_column(total + step) - of_column(total) +
                                             priors_[k]->log_rescale_ratio(std::exp(step)));
      if (tuning) unit_steps_[k].tune(accepted);
      if (accepted) priors_[k]->rescale(std::exp(step)), total += step;
    }
  }
  const double c = std::exp(total);
  loadings_.col(k + 1) /= c;
  if (problem_.aligns) {
    // The prior's mean, which has moved with it. The draw's own would pin μ to the data's mean.
    const double centre = centres_[k] = problem_.loadings.mean_is_known ? 0 : priors_[k]->centre();
    spreads_[k] = std::sqrt(
        std::max(c * (c * sums.squares - 2 * centre * sums.total) / n + centre * centre, 1e-300));
  }
  return c;
}

// Matches the columns to those of the first draw, the most alike first.
void Separator::align() {
  aligned_ = loadings_;
  if (!problem_.aligns) return;
  const MatrixXd directions = mixing().colwise().normalized();
  if (reference_.size() == 0) reference_ = directions;
  const MatrixXd cosines = product(reference_.transpose(), directions);
  MatrixXd likeness = cosines.cwiseAbs();
  for (Index matched = 0, j, k; matched < m_; ++matched) {
    likeness.maxCoeff(&j, &k);
    likeness.row(j).setConstant(-1), likeness.col(k).setConstant(-1);
    order_[j] = k, scales_[j] = std::copysign(spreads_[k], cosines(j, k));
    aligned_.col(j + 1) = scales_[j] * loadings_.col(k + 1);
  }
  aligned_.col(0) += product(mixing(), centres_);
}

void Separator::accumulate(bool with_spread) {
  result_.log_likelihood += reconstruct(means_, with_spread ? &draws_ : nullptr);
  for (Index t = 0; t < std::ssize(tiles_.ones); ++t)
    for (Index j = 0; j < m_; ++j)
      mean_sums_[t * m_ + j] +=
          (means_[t * m_ + order_[j]] - centres_[order_[j]] * tiles_.ones[t]) * (1 / scales_[j]);
  ++means_taken_;
  if (!with_spread) return;
  const MatrixXd series = tiles_.synthesise(draws_, basis_);
  ++draws_taken_;
  for (Index j = 0; j < m_; ++j) {  // Welford's recurrence
    for (Index t = 0; t < tiles_.length; ++t) {
      const double gap =
          (series(t, order_[j]) - centres_[order_[j]]) / scales_[j] - draw_sums_(t, j);
      draw_sums_(t, j) += gap / draws_taken_;
      draw_squares_(t, j) += gap * gap * (1 - 1 / draws_taken_);
    }
  }
}

void Separator::record(Index draw) {
  align();
  result_.loadings.row(draw) = aligned_.transpose().reshaped();
  MatrixXd noise = MatrixXd::Zero(p_, p_);
  if (problem_.noise.form != NoisePrior::Form::none)
    noise_.write_covariance(view_of(noise).transposed());
  result_.noise.row(draw) = noise.transpose().reshaped();
  const bool with_spread =
      problem_.finds_spread && is_among(draw, schedule_.draws, draws_for_spread);
  if (with_spread || is_among(draw, schedule_.draws, draws_for_mean - draws_for_spread))
    accumulate(with_spread);
}

SeparationResult Separator::finish() {
  result_.sources = tiles_.synthesise(mean_sums_, basis_) / means_taken_;
  result_.log_likelihood /= means_taken_;
  result_.source_variances = draw_squares_ / (draws_taken_ - 1);
  result_.hyper.resize(m_, priors_[0]->hyper.size());
  result_.variances.resize(m_, tiles_.count);
  for (Index j = 0; j < m_; ++j) {
    SourcePrior& prior = *priors_[order_[j]];
    prior.shift_hyperparameters(-centres_[order_[j]]);
    prior.rescale(1 / scales_[j]);
    result_.hyper.row(j) = prior.hyper;
    for (Index tile = 0; tile < tiles_.count; ++tile)
      result_.variances(j, tile) =
          lane(prior.variance[tile / lane_count<Wide>], tile % lane_count<Wide>);
  }
  return std::move(result_);
}

std::vector<SeparationResult> sample_separation(const SeparationProblem& problem,
                                                const std::vector<SeparationStart>& starts,
                                                const Schedule& schedule) {
  std::vector<SeparationResult> results(starts.size());
  const auto make = problem.noise.form == NoisePrior::Form::none ? make_noise_free_separator
                                                                 : make_noisy_separator;
  parallel_for(std::ssize(starts), [&](Index chain) {
    const auto separator = make(problem, starts[chain], schedule, chain);
    run_chains(*separator, schedule, 1, 1e6);
    results[chain] = separator->finish();
  });
  return results;
}

}  // namespace conjugant
