#include "conjugant/separation/glide.hpp"

namespace conjugant {

Glide::Glide(const SeparationProblem& problem, const SourcePriors& priors)
    : problem_(problem),
      priors_(priors),
      m_(problem.sources),
      n_(double(problem.tiles.length)),
      scores_(problem.tiles, priors, proposal_),
      mass_(MatrixXd::Constant(m_, m_, 2 * n_)) {}

double Glide::evaluate() {
  double total = 0;
  for (Index k = 0; k < m_; ++k) total += priors_[k]->fit(proposal_[k], false);
  scores_.update();
  return total;
}

MatrixXd Glide::draw_momentum(Stream<double>& stream) const {
  MatrixXd momentum = MatrixXd::Zero(m_, m_);
  for (Index j = 0; j < m_; ++j)
    for (Index k = 0; k < j; ++k) {
      const double root = std::sqrt(mass_(j, k)), tie = n_ / root, shared = stream.normal();
      momentum(j, k) = root * shared;
      momentum(k, j) = tie * shared + std::sqrt(mass_(k, j) - tie * tie) * stream.normal();
    }
  return momentum;
}

void Glide::move(MatrixXd& loadings, std::vector<Packs>& sources, ChainStreams& streams,
                 bool tuning) {
  proposal_.swap(sources);
  const double height = evaluate();
  if (tuning) mass_ += (scores_.information() - mass_) / std::min(step_.trials + 1, 30.0);
  MatrixXd momentum = draw_momentum(streams.scalars), gradient = scores_.gradient();
  proposal_.swap(sources);
  proposal_.resize(m_, sources[0]);

  const auto kinetic = [&] {
    return 0.5 * momentum.cwiseProduct(solve_pairs(mass_, n_, momentum)).sum();
  };
  const MatrixXd identity = MatrixXd::Identity(m_, m_);
  const double size = step_.value * (0.6 + 0.4 * streams.scalars.uniform());
  double log_ratio = kinetic() - height, last = 0;
  MatrixXd moved = loadings;
  for (Index leap = 0; leap < 2 + m_ / 8; ++leap) {
    momentum += 0.5 * size * gradient;
    // Cayley's T, which the opposite momentum undoes. It keeps the measure dΛ / |det Λ|^m.
    const MatrixXd half = 0.5 * size * solve_pairs(mass_, n_, momentum);
    const MatrixXd back = product(inverse(identity + half), identity - half);
    moved.rightCols(m_) = product(moved.rightCols(m_), back);
    log_ratio -= (n_ - double(m_)) * log_abs_det(back);
    unmix(problem_, moved, proposal_);
    last = evaluate();
    gradient = scores_.gradient();
    momentum += 0.5 * size * gradient;
  }
  log_ratio += last - kinetic() + problem_.loadings.log_kernel(moved, {}) -
               problem_.loadings.log_kernel(loadings, {});
  const bool accepted = streams.accepts(log_ratio);
  if (accepted) loadings = moved, sources.swap(proposal_);
  if (!tuning) return;
  step_.tune(accepted && streams.scalars.uniform() < 0.6);  // so that about 3 in 4 are accepted
  step_.value = std::min(step_.value, 1.1);                 // beyond which it would swing back
}

}  // namespace conjugant
