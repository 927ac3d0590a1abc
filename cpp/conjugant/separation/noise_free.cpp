// Without noise the sources are Λ⁻¹ (x - μ). The moves change them and Λ together: adding multiples
// of the others and of a constant to source k takes the same multiples of its column from theirs.
#include "conjugant/separation/noise_free.hpp"

namespace conjugant {
namespace {

MatrixXd inverse_of(const MatrixXd& a) {
  const Qr qr(a);
  MatrixXd result = qr.q.transpose();
  for (Index i = a.rows() - 1; i >= 0; --i) {
    for (Index j = i + 1; j < a.rows(); ++j) result.row(i) -= qr.r(i, j) * result.row(j);
    result.row(i) /= qr.r(i, i);
  }
  return result;
}

class Shears {
 public:
  Shears(const SeparationProblem& problem, const MatrixXd& loadings)
      : sources(unmix(problem, inverse_of(loadings.rightCols(problem.sources)), loadings.col(0))),
        problem_(problem),
        m_(problem.sources),
        rows_(arena_.matrix<Wide>(m_ + 1, std::max<Index>(problem.tiles.size, 16))),
        gram_(arena_.zeros<Wide>(m_ + 1, m_ + 1)),
        total_(arena_.matrix<Wide>(m_ + 1, m_ + 1)),
        system_(arena_, arena_.matrix<double>(m_, m_)) {}

  // Draws the multiples for source k, or without a stream takes the best ones under a flat prior.
  void move(Index k, const SourcePrior& prior, MatrixXd& loadings, Stream<double>* stream) {
    std::vector<Index> columns;  // of (μ, Λ)
    for (Index j = problem_.loadings.mean_is_known;
         j <= (problem_.loadings.mixing_is_known ? 0 : m_); ++j)
      if (j != k + 1) columns.push_back(j);
    const Index count = std::ssize(columns);
    if (count == 0) return;
    cross_products(k, prior, columns);
    const CholeskyFactor<double> system = system_.of_size(count);
    const VectorXd own = loadings.col(k + 1);
    const MatrixXd slope = stream ? problem_.loadings.slope(loadings, {}) : MatrixXd();
    VectorXd multiples(count), noise = VectorXd::Zero(count);
    for (Index a = 0; a < count; ++a) {
      multiples[a] = -sum_lanes(total_(count, a)) - (stream ? own.dot(slope.col(columns[a])) : 0);
      for (Index b = 0; b <= a; ++b)
        system.lower(a, b) = sum_lanes(total_(a, b)) +
                             (stream ? problem_.loadings.bend(columns[a], columns[b], own) : 0);
    }
    if (stream) stream->fill_normal(noise.data(), count);
    normal_conditional(system, multiples.data(), noise.data());
    if (!multiples.allFinite()) return;
    for (Index a = 0; a < count; ++a) {
      loadings.col(columns[a]) -= multiples[a] * own;
      const Packs& other = regressor(columns[a]);
      for (std::size_t t = 0; t < other.size(); ++t) sources[k][t] += multiples[a] * other[t];
    }
  }

  void scale(Index k, double c) {
    for (Wide& s : sources[k]) s *= c;
  }

  std::vector<Packs> sources;

 private:
  const Packs& regressor(Index column) const {
    return column ? sources[column - 1] : problem_.tiles.ones;
  }

  // Of the regressors and of source k less its means, all over its standard deviations.
  void cross_products(Index k, const SourcePrior& prior, const std::vector<Index>& columns) {
    const Tiles& tiles = problem_.tiles;
    const Index count = std::ssize(columns);
    Index filled = 0;
    fill(total_, 0.0);
    tiles.for_each_pack([&](Index pack) {
      const Wide weight = tiles.masked(pack, inverse_sqrt(prior.variance[pack]));
      for (Index a = 0; a <= count; ++a) {
        const Wide* const from =
            &(a < count ? regressor(columns[a]) : sources[k])[pack * tiles.size];
        for (Index slot = 0; slot < tiles.size; ++slot)
          rows_(a, filled + slot) = weight * from[slot];
      }
      if (prior.has_means()) rows_(count, filled) -= weight * prior.mean[pack];
      filled += tiles.size;
      if (filled + tiles.size <= rows_.cols && pack + 1 < tiles.packs) return;
      gram(rows_.block(0, 0, count + 1, std::exchange(filled, 0)), gram_);
      add_lower(gram_.block(0, 0, count + 1, count + 1), total_);
    });
  }

  const SeparationProblem& problem_;
  const Index m_;
  Arena arena_;
  const Matrix<Wide> rows_, gram_, total_;
  const CholeskyFactor<double> system_;
};

class NoiseFreeSeparator : public Separator {
 public:
  NoiseFreeSeparator(const SeparationProblem& problem, const SeparationStart& start,
                     const Schedule& schedule, Index chain)
      : Separator(problem, start, schedule, chain),
        shears_(problem, loadings_),
        no_noise_(tiles_.packs, 0.0) {
    for (Index k = 0; k < m_; ++k) start_prior(k, shears_.sources[k], start);
  }

  void sweep(bool tuning) override {
    for (Index k = 0; k < m_; ++k) {
      priors_[k]->draw(shears_.sources[k], no_noise_, streams_, problem_.learns_sources, tuning);
      shears_.move(k, *priors_[k], loadings_, &streams_.scalars);
      shears_.scale(k, rescale(k, shears_.sources[k], tuning));
    }
  }

 private:
  void reconstruct(Packs& means, Packs* draws) override {
    for (Index k = 0; k < m_; ++k)
      for (Index t = 0; t < std::ssize(tiles_.ones); ++t) means[t * m_ + k] = shears_.sources[k][t];
    if (draws) *draws = means;
  }

  Shears shears_;
  const Packs no_noise_;
};

// The fixed-point iteration of Hyvärinen (1999), with the slope g(s) = s / √(1 + s²).
MatrixXd most_non_gaussian(const SeparationProblem& problem, MatrixXd rotation) {
  const MatrixXd& x = problem.x;
  for (int iteration = 0; iteration < 60; ++iteration) {
    check_interrupt();
    const Eigen::ArrayXXd s = product(x, rotation.transpose()),
                          damping = (1 + s.square()).sqrt().inverse();
    MatrixXd next = product((s * damping).matrix().transpose(), x);
    for (Index k = 0; k < next.rows(); ++k)
      next.row(k) -= damping.col(k).cube().sum() * rotation.row(k);
    next.rowwise().normalize();
    const SymmetricEigen overlap(product(next, next.transpose()));
    if (!(overlap.values[0] > 1e-12)) break;
    next = product(product(overlap.vectors * overlap.values.cwiseSqrt().cwiseInverse().asDiagonal(),
                           overlap.vectors.transpose()),
                   next);
    const double least_cosine = next.cwiseProduct(rotation).rowwise().sum().cwiseAbs().minCoeff();
    rotation = next;
    if (least_cosine > 1 - 1e-6) break;
  }
  return rotation;
}

// The square of the third score's sum over its standard deviation, less the part that the first two
// explain. Each row of `runs` holds the three scores of some neighbouring tiles.
double efficient_score_statistic(const MatrixXd& runs) {
  MatrixXd terms(runs.rows(), 4);
  terms << runs, VectorXd::Ones(runs.rows());
  const MatrixXd r = Qr(terms).r;
  if (r.rows() < 4 || !(std::abs(r(2, 2)) > 1e-8 * runs.col(2).norm())) return 0;
  return square(r(2, 3)) * (1 - 2 / double(runs.rows()));  // the two have used up two runs
}

void find_scores(const Tiles& tiles, const SourcePriors& priors, const std::vector<Packs>& sources,
                 NoiseFreeFit& fit) {
  // Smooth sources make neighbouring tiles depend on each other, but long runs of them hardly do.
  const Index m = std::ssize(priors), size = tiles.size,
              run_count = std::min<Index>(tiles.count, 32);
  std::vector<Packs> slopes(m, Packs(tiles.ones.size()));
  tiles.for_each_pack([&](Index pack) {
    for (Index j = 0; j < m; ++j) {
      const Wide precision = tiles.masked(pack, 1.0 / priors[j]->variance[pack]),
                 mean = priors[j]->has_means() ? priors[j]->mean[pack] : 0.0;
      for (Index t = pack * size; t < (pack + 1) * size; ++t)
        slopes[j][t] = precision * (sources[j][t] - mean);
    }
  });
  fit.information = MatrixXd::Zero(m, m);
  for (Index j = 0; j < m; ++j) {
    for (Index k = 0; k < j; ++k) {
      MatrixXd runs = MatrixXd::Zero(run_count, 3);
      Wide first = 0.0, second = 0.0;
      tiles.for_each_pack([&](Index pack) {
        const Index t = pack * size, start = pack * lane_count<Wide>;
        const Wide scores[] = {dot(&slopes[j][t], &sources[k][t], size),  // of the unmixing matrix
                               dot(&slopes[k][t], &sources[j][t], size),
                               dot(&slopes[j][t], &slopes[k][t], size)};  // of the noise
        first += square(scores[0]), second += square(scores[1]);
        for (Index i = 0; i < lane_count<Wide> && start + i < tiles.count; ++i)
          for (Index c = 0; c < 3; ++c)
            runs((start + i) * run_count / tiles.count, c) += lane(scores[c], i);
      });
      fit.information(j, k) = sum_lanes(first), fit.information(k, j) = sum_lanes(second);
      fit.noise_statistic += efficient_score_statistic(runs);
    }
  }
}

}  // namespace

std::unique_ptr<Separator> make_noise_free_separator(const SeparationProblem& problem,
                                                     const SeparationStart& start,
                                                     const Schedule& schedule, Index chain) {
  return std::make_unique<NoiseFreeSeparator>(problem, start, schedule, chain);
}

NoiseFreeFit fit_noise_free(const SeparationProblem& problem, MatrixXd rotation, Index iterations) {
  const Index m = problem.sources;
  NoiseFreeFit fit;
  fit.loadings = MatrixXd::Zero(m, m + 1);
  fit.loadings.rightCols(m) =
      (problem.family->may_be_flat() ? most_non_gaussian(problem, rotation) : rotation).transpose();
  fit.log_densities.resize(m);
  Shears shears(problem, fit.loadings);
  const SourcePriors priors = problem.make_priors();
  for (Index iteration = 0; iteration < iterations; ++iteration) {
    const MatrixXd before = fit.loadings;
    const VectorXd heights = fit.log_densities;
    for (Index k = 0; k < m; ++k) {
      fit.log_densities[k] = priors[k]->fit(shears.sources[k], iteration, true);
      shears.move(k, *priors[k], fit.loadings, nullptr);
      const double c =
          std::sqrt(double(problem.tiles.length) / priors[k]->sums(shears.sources[k]).squares);
      shears.scale(k, c), priors[k]->rescale(c), fit.loadings.col(k + 1) /= c;
    }
    if (iteration > 4 && (fit.loadings - before).cwiseAbs().maxCoeff() < 1e-4 &&
        (fit.log_densities - heights).cwiseAbs().maxCoeff() < 0.5)
      break;
  }
  for (Index k = 0; k < m; ++k) fit.log_densities[k] = priors[k]->fit(shears.sources[k], 0, false);
  find_scores(problem.tiles, priors, shears.sources, fit);
  return fit;
}

}  // namespace conjugant
