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

void find_scores(const Tiles& tiles, const SourcePriors& priors, const std::vector<Packs>& sources,
                 NoiseFreeFit& fit) {
  const Index m = std::ssize(priors), size = tiles.size;
  Packs slopes(m * size), products(8 * m * m, 0.0);
  const auto sums_of = [&](Index j, Index k) {
    return Matrix<Wide>{&products[8 * (j * (j - 1) + 2 * k)], 4, 4, 4, 1};
  };
  tiles.for_each_pack([&](Index pack) {
    for (Index j = 0; j < m; ++j) {
      const Wide precision = tiles.masked(pack, 1.0 / priors[j]->variance[pack]),
                 mean = priors[j]->has_means() ? priors[j]->mean[pack] : 0.0;
      for (Index slot = 0; slot < size; ++slot)
        slopes[j * size + slot] = precision * (sources[j][pack * size + slot] - mean);
    }
    for (Index j = 0; j < m; ++j) {
      for (Index k = 0; k < j; ++k) {
        const Wide *const first = &slopes[j * size], *const second = &slopes[k * size];
        const Wide terms[] = {dot(first, &sources[k][pack * size], size),
                              dot(second, &sources[j][pack * size], size), dot(first, second, size),
                              1.0};
        for (Index a = 0; a < 4; ++a)
          for (Index b = 0; b <= std::min<Index>(a, 2); ++b)
            sums_of(j, k)(a, b) += terms[a] * terms[b];
      }
    }
  });
  fit.information = MatrixXd::Zero(m, m);
  Arena arena;
  const CholeskyFactor<double> factor(arena, arena.matrix<double>(4, 4));
  for (Index j = 0; j < m; ++j) {
    for (Index k = 0; k < j; ++k) {
      const Matrix<double>& sums = factor.lower;
      for_each_entry(sums, [&](Index a, Index b) { sums(a, b) = sum_lanes(sums_of(j, k)(a, b)); });
      fit.information(j, k) = sums(0, 0), fit.information(k, j) = sums(1, 1);
      // Fitting the unmixing matrix takes up the part of the noise's score that the first two
      // explain. Entry (3, 2) of the factor is the sum of the rest, over its standard deviation.
      sums(3, 3) = 2 * double(tiles.count);
      factor.factor();
      if (sums(3, 3) > 0) fit.noise_statistic += square(sums(3, 2));
    }
  }
}

}  // namespace

std::unique_ptr<Separator> make_noise_free_separator(const SeparationProblem& problem,
                                                     const SeparationStart& start,
                                                     const Schedule& schedule, Index chain) {
  return std::make_unique<NoiseFreeSeparator>(problem, start, schedule, chain);
}

NoiseFreeFit fit_noise_free(const SeparationProblem& problem, MatrixXd rotation, Index iterations,
                            bool rotates_first) {
  const Index m = problem.sources;
  NoiseFreeFit fit;
  fit.loadings = MatrixXd::Zero(m, m + 1);
  fit.loadings.rightCols(m) =
      (rotates_first ? most_non_gaussian(problem, rotation) : rotation).transpose();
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
