// What the sweeps with and without sensor noise share: the state, the moves that rescale a source,
// and the alignment of draws.
#pragma once

#include "conjugant/sampling/chains.hpp"
#include "conjugant/separation/tile_algebra.hpp"

namespace conjugant {

// All that is assumed of a recording.
struct TiledModel {
  std::shared_ptr<Tiling> tiling;
  std::shared_ptr<SourceFamily> family;
  LoadingPrior loadings;
  NoisePrior noise;
  bool learns_sources = true;  // their hyperparameters
  bool finds_spread = true;
  bool aligns = true;  // false where priors fix the sources' order, sign and scale
};

// A model with its recording, which must outlive this.
struct SeparationProblem : TiledModel {
  SeparationProblem(const MatrixXd& recording, const TiledModel& model);
  SourcePriors make_priors() const;

  const Tiles tiles;
  const MatrixXd& x;  // n × p
  const Packs y;      // its coefficients
  const Index sources;

 private:
  SeparationProblem(const MatrixXd& recording, const TiledModel& model, const Basis& basis);
};

struct SeparationStart {
  MatrixXd loadings, noise;  // (μ, Λ) and Ψ
  // Each may be empty, and is then fitted. They have a row for each source.
  MatrixXd hyper, variances, means;
};

// What one chain leaves.
struct SeparationResult {
  MatrixXd loadings, noise;            // a row for each draw, which holds its matrix row by row
  double log_likelihood = 0;           // its mean, by which modes are ranked
  MatrixXd sources, source_variances;  // n × m
  MatrixXd hyper, variances;           // at the last draw
};

class Separator {
 public:
  virtual ~Separator() = default;
  virtual void sweep(bool tuning) = 0;
  void record(Index draw);
  SeparationResult finish();

 protected:
  Separator(const SeparationProblem& problem, const SeparationStart& start,
            const Schedule& schedule, Index chain);

  // The sources' conditional means and, if asked, a draw of them. Returns the log-likelihood.
  virtual double reconstruct(Packs& means, Packs* draws) = 0;

  void start_prior(Index k, const Packs& estimate, const SeparationStart& start);
  // Moves scale between source k, whose draw is s, and its column. Returns the factor for s.
  double rescale(Index k, const Packs& s, bool tuning);
  MatrixXd mixing() const { return loadings_.rightCols(m_); }
  MatrixXd whitener() const { return transposed_view(noise_.whitener.lower).transpose(); }
  MatrixXd noise_precision() const { return transposed_view(noise_.precision); }

  const SeparationProblem& problem_;
  const Tiles& tiles_;
  const Index p_, m_;
  ChainStreams streams_;
  SourcePriors priors_;
  MatrixXd loadings_;
  Arena arena_;
  CovarianceState<double> noise_;

 private:
  // Aligned source j is (source order[j] - its centre) / scales[j].
  void align();
  void accumulate(bool with_spread);

  const Schedule& schedule_;
  const Basis basis_;
  VectorXd centres_, spreads_, scales_;
  std::vector<Index> order_;
  std::vector<StepSize<double>> unit_steps_;
  MatrixXd reference_, aligned_, draw_sums_, draw_squares_;
  Packs means_, draws_, mean_sums_;
  double means_taken_ = 0, draws_taken_ = 0;
  SeparationResult result_;
};

std::unique_ptr<Separator> make_noisy_separator(const SeparationProblem&, const SeparationStart&,
                                                const Schedule&, Index chain);
std::unique_ptr<Separator> make_noise_free_separator(const SeparationProblem&,
                                                     const SeparationStart&, const Schedule&,
                                                     Index chain);

// Runs a chain from each start, on the threads.
std::vector<SeparationResult> sample_separation(const SeparationProblem& problem,
                                                const std::vector<SeparationStart>& starts,
                                                const Schedule& schedule);

// out = map · y - centres · the constant, for each coefficient, with a Packs for each row of the
// map.
void unmix(const SeparationProblem& problem, const MatrixXd& map, const VectorXd& centres,
           std::vector<Packs>& out);
// The sources of a square mixture without noise, whose (μ, Λ) is this.
void unmix(const SeparationProblem& problem, const MatrixXd& loadings, std::vector<Packs>& out);

}  // namespace conjugant
