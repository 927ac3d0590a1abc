// The collapsed sweep. Plain Gibbs sampling barely moves when the noise is low, because the sources
// then fix the mixing matrix. Here each source and its column are drawn with all others integrated
// out.
#include "conjugant/math/orthogonal.hpp"
#include "conjugant/separation/separator.hpp"

namespace conjugant {
namespace {

using Form = NoisePrior::Form;

class NoisySeparator : public Separator {
 public:
  NoisySeparator(const SeparationProblem& problem, const SeparationStart& start,
                 const Schedule& schedule, Index chain)
      : Separator(problem, start, schedule, chain),
        y_(problem.y),
        algebra_(tiles_, y_, priors_, p_),
        z_(tiles_.ones.size()),
        tau_(tiles_.packs),
        system_(arena_, arena_.matrix<double>(p_, p_)),
        noise_steps_(p_ + 1, {3 / std::sqrt(double(tiles_.length))}),
        column_steps_(m_, {1 / std::sqrt(double(tiles_.length))}),
        root_(MatrixXd::Zero(p_ + 1, p_ + 1)) {
    MatrixXd rows(tiles_.length, p_ + 1);
    rows << VectorXd::Ones(tiles_.length), problem.x;
    absorb_by_reflections(view_of(root_), view_of(rows).transposed());
    recentre();
    // The sources start from the best linear filter for unit variances.
    std::vector<Packs> estimates(m_);
    for (Index k = 0; k < m_; ++k) {
      algebra_.set(mixing(), whitener(), k);
      algebra_.observe(z_, tau_);
      estimates[k] = z_;
    }
    for (Index k = 0; k < m_; ++k) start_prior(k, estimates[k], start);
  }

  void sweep(bool tuning) override {
    for (Index k = 0; k < m_; ++k) {
      algebra_.set(mixing(), whitener(), k);
      algebra_.observe(z_, tau_);
      priors_[k]->draw(z_, tau_, streams_, problem_.learns_sources, tuning);
      if (!problem_.loadings.mixing_is_known) draw_column(k + 1, z_);
      rescale(k, z_, tuning);
    }
    algebra_.set(mixing(), whitener());
    if (!problem_.loadings.mean_is_known) {
      draw_column(0, tiles_.ones);
      recentre();
    }
    const bool walks_columns = p_ < m_ && !problem_.loadings.mixing_is_known,
               learns_noise = problem_.noise.form != Form::known;
    if (!walks_columns && !learns_noise) return;
    log_likelihood_ = algebra_.log_likelihood(centred_root());
    for (Index k = 0; walks_columns && k < m_; ++k) walk_column(k, tuning);
    if (learns_noise) update_noise(tuning);
    ++sweeps_;
  }

 private:
  void recentre() {
    const VectorXd mean = loadings_.col(0);
    for (Index t = 0; t < std::ssize(tiles_.ones); ++t)
      for (Index i = 0; i < p_; ++i)
        y_[t * p_ + i] = problem_.y[t * p_ + i] - mean[i] * tiles_.ones[t];
  }

  MatrixXd centred_root() const {
    return root_.bottomRows(p_) - product(loadings_.col(0), root_.row(0));
  }

  // A column of (μ, Λ) given what it multiplies. It draws the change, in the algebra's coordinates.
  void draw_column(Index column, const Packs& s) {
    MatrixXd precision;
    VectorXd linear, noise(p_);
    algebra_.regress(s, precision, linear);
    const MatrixXd& forth = algebra_.to_coordinates;
    if (column > 0)
      linear -= product(precision, product(forth, loadings_.col(column)));  // y is already less μ
    MatrixXd back = algebra_.q;
    noise_.whitener.invert_diagonal();
    solve_lower(noise_.whitener.triangle(), view_of(back));
    transposed_view(system_.lower) =
        precision +
        product(back.transpose(),
                product(problem_.loadings.block(column, column, noise_precision()), back));
    linear += product(back.transpose(),
                      problem_.loadings.slope(loadings_, noise_precision()).col(column));
    streams_.scalars.fill_normal(noise.data(), p_);
    normal_conditional(system_, linear.data(), noise.data());
    if (linear.allFinite()) loadings_.col(column) += product(back, linear);
  }

  // A Metropolis step with all sources integrated out.
  bool accepts(const MatrixXd& loadings, const MatrixXd& whitener, double log_prior_ratio,
               StepSize<double>& step, bool tuning) {
    algebra_.set(loadings.rightCols(m_), whitener);
    const double proposed = algebra_.log_likelihood(centred_root());
    const bool accepted = streams_.accepts(proposed - log_likelihood_ + log_prior_ratio);
    if (tuning) step.tune(accepted);
    if (accepted) log_likelihood_ = proposed;
    return accepted;
  }

  // With more sources than sensors, the others can explain any one away, and its column moves
  // slowly. A rotation keeps its length, so the step size holds at any scale of the source.
  void walk_column(Index k, bool tuning) {
    MatrixXd proposal = loadings_;
    VectorXd push(p_);
    streams_.scalars.fill_normal(push.data(), p_);
    const double length = loadings_.col(k + 1).norm();
    proposal.col(k + 1) =
        length * (loadings_.col(k + 1) / length + column_steps_[k].value * push).normalized();
    const double ratio = problem_.loadings.log_kernel(proposal, noise_precision()) -
                         problem_.loadings.log_kernel(loadings_, noise_precision());
    if (accepts(proposal, whitener(), ratio, column_steps_[k], tuning)) loadings_ = proposal;
  }

  // Multiplies the noise variance of one sensor, or with p of all, by a random factor.
  void walk_noise(Index sensor, bool tuning) {
    const NoisePrior& prior = problem_.noise;
    const double t = noise_steps_[sensor].value * streams_.scalars.normal();
    MatrixXd proposal = whitener();
    const MatrixXd precision = noise_precision();
    double df = 0, pull = 0;
    if (prior.form == Form::full) {
      df = double(p_) * (prior.df[0] + (problem_.loadings.is_conjugate ? double(m_ + 1) : 0));
      pull =
          precision.cwiseProduct(prior.scale).sum() -
          (problem_.loadings.is_conjugate ? 2 * problem_.loadings.log_kernel(loadings_, precision)
                                          : 0);
    }
    for (Index i = 0; i < p_; ++i) {
      if (sensor != p_ && sensor != i) continue;
      proposal.row(i) *= std::exp(-t / 2);
      if (prior.form == Form::diagonal || (prior.form == Form::isotropic && i == 0))
        df += prior.df[i], pull += prior.scale(i, i) * precision(i, i);
    }
    if (!accepts(loadings_, proposal, -0.5 * (df * t + pull * std::expm1(-t)), noise_steps_[sensor],
                 tuning))
      return;
    transposed_view(noise_.whitener.lower) = proposal.transpose();
    noise_.rescale(1.0);
  }

  // Given the sources, the noise is well known only through the sensors that are to spare. So the
  // fewer those are, the more of the work goes to steps with the sources integrated out.
  void update_noise(bool tuning) {
    const bool is_diagonal = problem_.noise.form == Form::diagonal, has_spare = p_ > m_ + 1;
    walk_noise(p_, tuning);
    const Index singles = !is_diagonal ? 0 : has_spare ? 1 : std::min<Index>(p_, 3);
    for (Index i = 0; i < singles; ++i) walk_noise((sweeps_ * singles + i) % p_, tuning);
    if (!has_spare && problem_.noise.form != Form::full && sweeps_ % (tuning ? 4 : 16) != 0) return;
    algebra_.set(mixing(), whitener());
    algebra_.reconstruct(nullptr, nullptr, &streams_, &noise_.scatter.lower,
                         problem_.noise.form != Form::full);
    double count = double(tiles_.length);
    if (problem_.loadings.is_conjugate) {
      const MatrixXd gap = loadings_ - problem_.loadings.mean;
      transposed_view(noise_.scatter.lower) +=
          product(product(gap, problem_.loadings.columns), gap.transpose());
      count += double(m_ + 1);
    }
    MaybeStream<double> stream = streams_.scalars;
    problem_.noise.update(noise_, count, stream);
    streams_.scalars = *stream;
  }

  double reconstruct(Packs& means, Packs* draws) override {
    algebra_.set(mixing(), whitener());
    algebra_.reconstruct(&means, draws, draws ? &streams_ : nullptr, nullptr, true);
    return algebra_.log_likelihood(centred_root());
  }

  Packs y_;
  TileAlgebra algebra_;
  Packs z_, tau_;
  const CholeskyFactor<double> system_;
  std::vector<StepSize<double>> noise_steps_, column_steps_;
  MatrixXd root_;  // the factor of [1 X]
  double log_likelihood_ = 0;
  Index sweeps_ = 0;
};

}  // namespace

std::unique_ptr<Separator> make_noisy_separator(const SeparationProblem& problem,
                                                const SeparationStart& start,
                                                const Schedule& schedule, Index chain) {
  return std::make_unique<NoisySeparator>(problem, start, schedule, chain);
}

}  // namespace conjugant
