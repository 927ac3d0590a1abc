#include "conjugant/separation/quick_fit.hpp"

#include <deque>

namespace conjugant {
namespace {

// Limited-memory BFGS in the relative change of the unmixing matrix, from the pairs' information
// (Ablin, Cardoso and Gramfort 2018).
class Directions {
 public:
  void remember(const MatrixXd& step, const MatrixXd& fall) {
    if (const double bend = inner(step, fall); bend > 0) past_.push_front({step, fall, bend});
    if (past_.size() > 7) past_.pop_back();
  }
  void forget() { past_.clear(); }

  MatrixXd next(const MatrixXd& information, double n, MatrixXd gradient) {
    for (Move& move : past_) {
      move.share = inner(move.step, gradient) / move.bend;
      gradient -= move.share * move.fall;
    }
    MatrixXd step = solve_pairs(information, n, gradient);
    for (auto move = past_.rbegin(); move != past_.rend(); ++move)
      step += (move->share - inner(move->fall, step) / move->bend) * move->step;
    return step;
  }

  static double inner(const MatrixXd& a, const MatrixXd& b) { return a.cwiseProduct(b).sum(); }

 private:
  struct Move {
    MatrixXd step, fall;  // of the gradient
    double bend, share = 0;
  };
  std::deque<Move> past_;
};

class Climb {
 public:
  Climb(const SeparationProblem& problem, const NoiseFreeFit& start)
      : problem_(problem),
        m_(problem.sources),
        n_(double(problem.tiles.length)),
        priors_(problem.make_priors()),
        scores_(problem.tiles, priors_, sources_),
        unmixing_(start.unmixing),
        centres_(start.centres.size() ? start.centres : VectorXd::Zero(m_)) {
    unmix(problem, unmixing_, centres_, sources_);
    for (Index k = 0; start.hyper.size() && k < m_; ++k) priors_[k]->hyper = start.hyper.row(k);
    if (start.hyper.size() == 0) normalise(), fit_priors(true), fit_priors(true);
    height_ = fit_priors(true);
  }

  void run(Index steps) {
    Directions directions;
    MatrixXd step, gradient;
    for (Index taken = 0; taken < steps; ++taken) {
      scores_.update();
      const MatrixXd before = std::exchange(gradient, scores_.gradient());
      if (taken) directions.remember(step, before - gradient);
      step = directions.next(scores_.information(), n_, gradient);
      const double old_height = height_, promise = 0.5 * Directions::inner(step, gradient);
      step /= std::max(1.0, step.rowwise().norm().maxCoeff() / 0.6);
      if (!step.allFinite()) return;
      if (!advance(step)) directions.forget();
      // Chance alone puts the peak m²/2 above the truth, so a small part of that is no matter.
      const double enough = 0.01 * double(m_ * m_);
      if (promise < enough && height_ - old_height < enough + 0.5 * double(m_)) return;
    }
  }

  NoiseFreeFit finish() {
    NoiseFreeFit fit;
    fit.hyper.resize(m_, priors_[0]->hyper.size());
    normalise();
    for (Index k = 0; k < m_; ++k) fit.hyper.row(k) = priors_[k]->hyper;
    fit.unmixing = unmixing_, fit.centres = centres_, fit.log_likelihood = fit_priors(false);
    scores_.update();
    fit.errors = scores_.errors();
    fit.prominences = prominences(fit.errors);
    return fit;
  }

 private:
  void normalise() {
    for (Index k = 0; k < m_; ++k) {
      const double c = std::sqrt(n_ / total_product(sources_[k], sources_[k]));
      for (Wide& s : sources_[k]) s *= c;
      unmixing_.row(k) *= c, centres_[k] *= c;
      if (priors_[k]->hyper.size()) priors_[k]->rescale(c);
    }
  }

  // Returns the log-likelihood.
  double fit_priors(bool learn) {
    for (Index k = 0; k < m_; ++k) log_densities_[k] = priors_[k]->fit(sources_[k], learn);
    return log_densities_.sum() + n_ * log_abs_det(unmixing_);
  }

  VectorXd prominences(const PairErrors& errors) {
    VectorXd result = VectorXd::Constant(m_, infinity);
    Packs mixed(sources_[0].size());
    const auto fall = [&](Index j, Index k, double sign) {
      for (std::size_t t = 0; t < mixed.size(); ++t)
        mixed[t] = std::sqrt(0.5) * (sources_[j][t] + sign * sources_[k][t]);
      return log_densities_[j] - priors_[j]->fit(mixed, false);
    };
    for (Index j = 0, k; j < m_ && m_ > 1; ++j) {
      errors.robust.row(j).maxCoeff(&k);
      const double dependence = errors.measured.row(j).sum() / errors.expected.row(j).sum();
      result[j] = (fall(j, k, 1) + fall(k, j, -1)) / std::max(dependence, 1.0);
    }
    return result;
  }

  // Shortens the step until it leads uphill. Returns whether it was taken whole.
  bool advance(MatrixXd& step) {
    for (Index k = 0; k < m_; ++k) centres_[k] += scores_.shift(k);
    const MatrixXd unmixing = unmixing_;
    const VectorXd centres = centres_;
    for (int cuts = 0;; ++cuts, step *= 0.3) {
      // To second order this is exp(step), which keeps the sources' sizes in a rotation.
      const MatrixXd change = MatrixXd::Identity(m_, m_) + step + 0.5 * product(step, step);
      unmixing_ = product(change, unmixing), centres_ = product(change, centres);
      unmix(problem_, unmixing_, centres_, sources_);
      const double height = fit_priors(true);
      if (height > height_ - 0.5 || cuts == 3) return height_ = height, cuts == 0;
    }
  }

  const SeparationProblem& problem_;
  const Index m_;
  const double n_;
  const SourcePriors priors_;
  std::vector<Packs> sources_;
  Scores scores_;
  MatrixXd unmixing_;
  VectorXd centres_, log_densities_ = VectorXd(m_);
  double height_;
};

}  // namespace

NoiseFreeFit fit_noise_free(const SeparationProblem& problem, const NoiseFreeFit& start,
                            Index steps) {
  Climb climb(problem, start);
  climb.run(steps);
  return climb.finish();
}

}  // namespace conjugant
