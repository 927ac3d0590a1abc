// Without noise the sources are Λ⁻¹ (x - μ). The moves change them and Λ together: adding multiples
// of the others and of a constant to source k takes the same multiples of its column from theirs.
#include "conjugant/separation/glide.hpp"

namespace conjugant {
namespace {

class Shears {
 public:
  Shears(const SeparationProblem& problem, const MatrixXd& loadings)
      : problem_(problem),
        m_(problem.sources),
        rows_(arena_.matrix<Wide>(m_ + 1, std::max<Index>(problem.tiles.size, 16))),
        gram_(arena_.zeros<Wide>(m_ + 1, m_ + 1)),
        total_(arena_.matrix<Wide>(m_ + 1, m_ + 1)),
        system_(arena_, arena_.matrix<double>(m_, m_)) {
    unmix(problem, loadings, sources);
  }

  // Draws the multiples for source k.
  void move(Index k, const SourcePrior& prior, MatrixXd& loadings, Stream<double>& stream) {
    std::vector<Index> columns;  // of (μ, Λ)
    for (Index j = problem_.loadings.mean_is_known;
         j <= (problem_.loadings.mixing_is_known ? 0 : m_); ++j)
      if (j != k + 1) columns.push_back(j);
    const Index count = std::ssize(columns);
    if (count == 0) return;
    cross_products(k, prior, columns);
    const CholeskyFactor<double> system = system_.of_size(count);
    const VectorXd own = loadings.col(k + 1);
    const MatrixXd slope = problem_.loadings.slope(loadings, {});
    VectorXd multiples(count), noise(count);
    for (Index a = 0; a < count; ++a) {
      multiples[a] = -sum_lanes(total_(count, a)) - own.dot(slope.col(columns[a]));
      for (Index b = 0; b <= a; ++b)
        system.lower(a, b) =
            sum_lanes(total_(a, b)) + problem_.loadings.bend(columns[a], columns[b], own);
    }
    stream.fill_normal(noise.data(), count);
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
    if (!problem_.learns_sources && !problem_.loadings.mixing_is_known && m_ > 1)
      glide_.move(loadings_, shears_.sources, streams_, tuning);
    for (Index k = 0; k < m_; ++k) {
      priors_[k]->draw(shears_.sources[k], no_noise_, streams_, problem_.learns_sources, tuning);
      shears_.move(k, *priors_[k], loadings_, streams_.scalars);
      shears_.scale(k, rescale(k, shears_.sources[k], tuning));
    }
  }

 private:
  double reconstruct(Packs& means, Packs* draws) override {
    for (Index k = 0; k < m_; ++k)
      for (Index t = 0; t < std::ssize(tiles_.ones); ++t) means[t * m_ + k] = shears_.sources[k][t];
    if (draws) *draws = means;
    double total = -double(tiles_.length) * log_abs_det(mixing());
    for (Index k = 0; k < m_; ++k) {
      scorer_->hyper = priors_[k]->hyper;
      total += scorer_->fit(shears_.sources[k], false);
    }
    return total;
  }

  Shears shears_;
  Glide glide_{problem_, priors_};
  const Packs no_noise_;
  // A prior of its own, since a fit would overwrite the variances that the chain has drawn.
  const std::unique_ptr<SourcePrior> scorer_ = problem_.family->make(tiles_);
};

}  // namespace

std::unique_ptr<Separator> make_noise_free_separator(const SeparationProblem& problem,
                                                     const SeparationStart& start,
                                                     const Schedule& schedule, Index chain) {
  return std::make_unique<NoiseFreeSeparator>(problem, start, schedule, chain);
}

}  // namespace conjugant
