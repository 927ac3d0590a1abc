#include "conjugant/separation/scores.hpp"

#include <Eigen/LU>

namespace conjugant {
namespace {

using Eigen::Matrix3d;

constexpr Index most_runs = 32;
constexpr double least_information = 2e-3;  // of a pair's weaker direction, for each row

// The scores u of one pair's (eⱼₖ, eₖⱼ, Nⱼₖ), and their derivatives H, summed over some tiles.
struct PairSums {
  Eigen::Vector3d u = Eigen::Vector3d::Zero();
  Matrix3d h = Matrix3d::Zero();
};

// The variances of the first `Size` parameters' estimates, by how far these move when a run is left
// out. That is the sandwich, except that a run which the estimate has fitted cannot hide its error.
template <int Size>
Eigen::Array<double, Size, 1> jackknife(const std::vector<PairSums>& runs, const PairSums& all) {
  const Index count = std::ssize(runs);
  Eigen::Array<double, Size, Eigen::Dynamic, Eigen::AutoAlign, Size, most_runs> moves(Size, count);
  for (Index run = 0; run < count; ++run) {
    const Eigen::Matrix<double, Size, Size> rest =
        (all.h - runs[run].h).topLeftCorner<Size, Size>();
    moves.col(run) = rest.inverse() * (all.u - runs[run].u).head<Size>();
  }
  moves.colwise() -= moves.rowwise().mean().eval();
  const Eigen::Array<double, Size, 1> squares = moves.square().rowwise().sum();
  // Slow waves tie neighbouring runs together, as in an autoregression. Chance explains a little.
  const auto ties = (moves.leftCols(count - 1) * moves.rightCols(count - 1)).rowwise().sum();
  const Eigen::Array<double, Size, 1> rho = (ties / squares - 0.1).max(0.0);
  return squares * (1 + rho) / (1 - rho);
}

Eigen::Map<const Eigen::ArrayXd> flat(const Packs& packs) {
  return {reinterpret_cast<const double*>(packs.data()), std::ssize(packs) * lane_count<Wide>};
}

}  // namespace

Scores::Scores(const Tiles& tiles, const SourcePriors& priors, const std::vector<Packs>& sources)
    : slopes_(priors.size(), Packs(tiles.ones.size())),
      tiles_(tiles),
      priors_(priors),
      sources_(sources),
      m_(std::ssize(priors)) {}

void Scores::update() {
  for (Index j = 0; j < m_; ++j) {
    const SourcePrior& prior = *priors_[j];
    tiles_.for_each_pack([&](Index pack) {
      const Wide precision = tiles_.masked(pack, 1.0 / prior.variance[pack]),
                 mean = prior.has_means() ? prior.mean[pack] : 0.0;
      for (Index t = pack * tiles_.size; t < (pack + 1) * tiles_.size; ++t)
        slopes_[j][t] = precision * (sources_[j][t] - mean);
    });
  }
}

std::vector<Packs> Scores::energies() const {
  std::vector<Packs> result(m_, Packs(tiles_.packs));
  for (Index j = 0; j < m_; ++j)
    for (Index pack = 0; pack < tiles_.packs; ++pack) {
      const Wide* const s = &sources_[j][pack * tiles_.size];
      result[j][pack] = dot(s, s, tiles_.size);
    }
  return result;
}

MatrixXd Scores::gradient() const {
  MatrixXd result = -cross_products(slopes_, sources_);
  result.diagonal().setZero();
  return result;
}

MatrixXd Scores::information() const {
  std::vector<Packs> curvatures;
  for (const auto& prior : priors_) curvatures.push_back(prior->curvature);
  MatrixXd h = cross_products(curvatures, energies());
  const double n = double(tiles_.length);
  for (Index j = 0; j < m_; ++j)
    for (Index k = 0; k < j; ++k) {
      // Only the product of the two tells them apart: definite means √(hⱼₖ hₖⱼ) > n.
      h(j, k) = std::max(h(j, k), 1e-6 * n), h(k, j) = std::max(h(k, j), 1e-6 * n);
      const double excess = std::sqrt(h(j, k) * h(k, j)) / n - 1,
                   lift = (1 + std::max(std::abs(excess), least_information)) / (1 + excess);
      h(j, k) *= lift, h(k, j) *= lift;
    }
  return h;
}

double Scores::shift(Index k) const {
  if (priors_[k]->has_means()) return 0;
  return total_product(slopes_[k], tiles_.ones) / priors_[k]->sums(tiles_.ones).precise_squares;
}

MatrixXd solve_pairs(const MatrixXd& information, double n, const MatrixXd& gradient) {
  const auto h = information.array(), g = gradient.array();
  MatrixXd step = (h.transpose() * g - n * g.transpose()) / (h * h.transpose() - n * n);
  step.diagonal().setZero();
  return step;
}

// The scores are (ψⱼ sₖ, ψₖ sⱼ, ψⱼ ψₖ). In a tile, ∂ψ/∂s is I/v - give · s s', and its mean
// eigenvalue is the prior's curvature.
PairErrors Scores::errors() const {
  const Index size = tiles_.size, packs = tiles_.packs, count = tiles_.count;
  const std::vector<Packs> energy = energies();
  std::vector<Packs> precision(m_, Packs(packs)), give = precision, own = precision,
                                                  trace = precision;
  PairErrors result;
  result.floors.resize(m_);
  for (Index j = 0; j < m_; ++j) {
    const SourcePrior& prior = *priors_[j];
    for (Index pack = 0; pack < packs; ++pack) {
      precision[j][pack] = 1.0 / prior.variance[pack];
      trace[j][pack] = tiles_.used[pack] * prior.curvature[pack];
      give[j][pack] =
          (tiles_.used[pack] * precision[j][pack] - trace[j][pack]) / (energy[j][pack] + 1e-150);
      own[j][pack] = dot(&slopes_[j][pack * size], &sources_[j][pack * size], size);
    }
    result.floors[j] = double(tiles_.length) / total_product(slopes_[j], slopes_[j]);
  }
  for (MatrixXd* each : {&result.expected, &result.measured, &result.robust, &result.drift,
                         &result.noise, &result.noise_variance})
    each->setZero(m_, m_);
  std::vector<Packs> terms(5, Packs(packs));  // of each tile: the scores, and two derivatives
  std::vector<PairSums> runs(std::min(count, most_runs));
  for (Index j = 0; j < m_; ++j)
    for (Index k = 0; k < j; ++k) {
      tiles_.for_each_pack([&](Index pack) {
        const Index t = pack * size;
        const Wide shared = square(dot(&sources_[j][t], &sources_[k][t], size));
        terms[0][pack] = dot(&slopes_[j][t], &sources_[k][t], size);
        terms[1][pack] = dot(&slopes_[k][t], &sources_[j][t], size);
        terms[2][pack] = dot(&slopes_[j][t], &slopes_[k][t], size);
        terms[3][pack] = precision[j][pack] * energy[k][pack] - give[j][pack] * shared;
        terms[4][pack] = precision[k][pack] * energy[j][pack] - give[k][pack] * shared;
      });
      PairSums all;
      for (Index run = 0; run < std::ssize(runs); ++run) {
        const Index first = run * count / std::ssize(runs),
                    length = (run + 1) * count / std::ssize(runs) - first;
        const auto in = [&](const Packs& values) { return flat(values).segment(first, length); };
        const auto cj = in(priors_[j]->curvature), ck = in(priors_[k]->curvature);
        runs[run].u << in(terms[0]).sum(), in(terms[1]).sum(), in(terms[2]).sum();
        runs[run].h << in(terms[3]).sum(), in(own[j]).sum(), in(trace[j]).sum(),  //
            in(own[k]).sum(), in(terms[4]).sum(), in(trace[k]).sum(),             //
            (cj * in(own[k])).sum(), (ck * in(own[j])).sum(), (cj * in(trace[k])).sum();
        all.u += runs[run].u, all.h += runs[run].h;
      }
      const Eigen::Matrix2d expected = all.h.topLeftCorner<2, 2>().inverse();
      const Eigen::Vector2d drift = -expected * all.h.topRightCorner<2, 1>();
      const auto robust = jackknife<3>(runs, all);
      // Noise gives the scores a mean, which differs from run to run and is no part of their error.
      const double noise = robust[2] < 1 ? all.h.inverse().row(2).dot(all.u) : 0;
      for (PairSums& run : runs) run.u -= noise * run.h.col(2);
      all.u -= noise * all.h.col(2);
      const auto measured = jackknife<2>(runs, all);
      // No error exceeds that of a guess, which is all that a saddle gives.
      const bool is_peak = expected(0, 0) > 0 && expected(1, 1) > 0 && drift.allFinite();
      const auto bounded = [&](double v) { return is_peak && v > 0 && v < 1 ? v : 1; };
      for (const auto& [a, b, i] : {std::tuple{j, k, 0}, std::tuple{k, j, 1}}) {
        result.expected(a, b) = bounded(expected(i, i));
        result.measured(a, b) = bounded(measured[i]);
        result.robust(a, b) = std::max(bounded(robust[i]), result.measured(a, b));
        result.drift(a, b) = is_peak ? drift[i] : -0.5;
        result.noise_variance(a, b) = bounded(robust[2]);
        result.noise(a, b) = noise;
      }
    }
  return result;
}

}  // namespace conjugant
