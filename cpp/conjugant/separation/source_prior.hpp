// What is assumed of one source. Given its latent state, the coefficients of a tile are independent
// normals with the tile's mean and variance; that is all that the sweeps know of it.
#pragma once

#include "conjugant/math/triangular.hpp"
#include "conjugant/separation/tiles.hpp"

namespace conjugant {

// Sums over the coefficients s of one source, with their tiles' means m and variances v.
struct SourceSums {
  double total, squares;         // Σ s (0 for a prior without means) and Σ s²
  double precise_squares, pull;  // Σ s²/v, Σ s m/v
};

class SourcePrior {
 public:
  virtual ~SourcePrior() = default;

  // Given z ~ N(s, τ), with one τ for each tile, updates the latent state and overwrites z with a
  // draw of s. With `learn`, it updates the hyperparameters too.
  virtual void draw(Packs& z, const Packs& tau, ChainStreams& streams, bool learn, bool tuning) = 0;

  // Returns the marginal log-density of s = z, and leaves its curvature, and the variances and
  // means with which the normal has its slope. With `learn`, the hyperparameters move uphill too.
  virtual double fit(const Packs& z, bool learn) = 0;

  // The model for c · s, and the change that this makes to the log-density of the hyperparameters'
  // prior, with its Jacobian.
  virtual void rescale(double c) = 0;
  virtual double log_rescale_ratio(double c) const = 0;

  // The mean of s, and the hyperparameters for s + shift. Only a prior with means has any that
  // move.
  virtual double centre() const { return 0; }
  virtual void shift_hyperparameters(double /*shift*/) {}

  SourceSums sums(const Packs& s) const;
  bool has_means() const { return !mean.empty(); }

  Packs variance, mean;  // for each tile; no means if they are 0
  Packs curvature;       // minus the second derivative of the log-density, averaged over the tile
  VectorXd hyper;        // empty until they are given or fitted

 protected:
  explicit SourcePrior(const Tiles& tiles)
      : variance(tiles.packs, 1.0), curvature(tiles.packs), tiles_(tiles) {}
  const Tiles& tiles_;
};

// A kind of prior, with its hyperpriors, whose defaults are in Python. A new kind derives from
// this, and the sweeps need no change.
struct SourceFamily {
  virtual ~SourceFamily() = default;
  virtual std::unique_ptr<SourcePrior> make(const Tiles& tiles) const = 0;
};

// v ~ InverseGamma(α, β) for each tile. Its hyperparameters are (α, β).
struct SparseFamily : SourceFamily {
  double rate_shape = 0, rate_rate = 0;      // β ~ Gamma(b₀, r₀)
  double log_shape_sd = 0, least_shape = 0;  // log α ~ N(0, sd²), cut off below

  std::unique_ptr<SourcePrior> make(const Tiles& tiles) const override;
};

// A Gaussian mixture, for tiles of one sample. Its hyperparameters are (weights, means, variances).
struct MixtureFamily : SourceFamily {
  Index components = 0;
  double concentration = 0, mean_variance = 0, shape = 0, scale = 0;

  std::unique_ptr<SourcePrior> make(const Tiles& tiles) const override;
};

inline SourceSums SourcePrior::sums(const Packs& s) const {
  Wide total = 0.0, squares = 0.0, precise_squares = 0.0, pull = 0.0;
  tiles_.for_each_pack([&](Index pack) {
    const Index first = pack * tiles_.size;
    const Wide q = dot(&s[first], &s[first], tiles_.size), precision = 1.0 / variance[pack];
    squares += q;
    precise_squares += q * precision;
    if (!has_means()) return;
    total += s[first];
    pull += s[first] * mean[pack] * precision;
  });
  return {sum_lanes(total), sum_lanes(squares), sum_lanes(precise_squares), sum_lanes(pull)};
}

}  // namespace conjugant
