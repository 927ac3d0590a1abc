#include "conjugant/rooms/mixture.hpp"

#include "conjugant/math/elementary.hpp"
#include "conjugant/runtime/arena.hpp"

namespace conjugant::rooms {
namespace {

constexpr double least_weight = 0.03;  // of a class in a frame, so that it can come back

// xⁿ, for n >= 2.
CONJUGANT_INLINE Lane power(const Lane& x, Index n) {
  const Lane x2 = x * x;
  Lane result = n % 2 ? x2 * x : x2;
  for (Index left = n / 2 - 1; left > 0; --left) result *= x2;
  return result;
}

class Fitter {
 public:
  Fitter(const Sound& sound, const Field& scales, const MatrixXd& activity, const MixturePlan& plan)
      : mixture{scales.copy(), Field(scales.bins, sound.frames(), scales.rows), {}},
        sound_(sound),
        scales_(scales),
        plan_(plan),
        frames_(sound.frames()),
        classes_(scales.rows),
        precisions_(scales.copy()),
        first_weights_(activity.size() ? activity : MatrixXd::Ones(frames_, classes_)),
        counts_(frames_ * classes_, scales.cells),
        totals_(MatrixXd::Zero(frames_ * classes_, scales.cells + 1)) {}

  template <class H>
  void run(H h) {
    for_each_pack(scales_, [&](Index pack) {
      for (Index k = 0; k < classes_; ++k)
        h.invert(precisions_.at(pack, k)), h.fold(precisions_.at(pack, k));
    });
    for (Index pass = 0; pass < std::ssize(plan_.passes); ++pass) {
      for_each_range(scales_, [&](Index, Index first, Index end) { run(h, pass, first, end); });
      if (pass + 1 == std::ssize(plan_.passes)) break;
      for (Index cell = 0; cell < scales_.cells; ++cell)
        totals_.col(cell + 1) = totals_.col(cell) + counts_.col(cell);
    }
    mixture.activity = totals_.col(scales_.cells).reshaped(frames_, classes_);
  }

  Mixture mixture;

 private:
  // The classes' weights (frames × classes) in a cell, from the counts of the pass before.
  void find_weights(Index cell, Index reach, MatrixXd& weights, VectorXd& inverse_sums) const {
    const Index cells = (reach + cell_bins / 2) / cell_bins;
    weights.reshaped() = totals_.col(std::min(cell + cells + 1, scales_.cells)) -
                         totals_.col(std::max<Index>(cell - cells, 0));
    inverse_sums.setConstant(frames_, 1e-9);
    for (Index k = 0; k < classes_; ++k) inverse_sums += weights.col(k);
    inverse_sums = inverse_sums.cwiseInverse();
    for (Index k = 0; k < classes_; ++k)
      weights.col(k) = weights.col(k).cwiseProduct(inverse_sums).array() + least_weight;
  }

  // One pass over a range of packs.
  template <class H>
  void run(H h, Index pass, Index first, Index end) {
    const MixturePass& step = plan_.passes[pass];
    const bool is_last = pass + 1 == std::ssize(plan_.passes);
    Arena arena;
    const auto matrices = arena.matrix<Lane>(classes_, h.size());
    const auto counts = arena.matrix<Lane>(classes_, frames_);
    const auto pulls = arena.matrix<Lane>(frames_, classes_);
    MatrixXd weights = first_weights_;
    VectorXd scratch;
    for (Index pack = first; pack < end; ++pack) {
      const Index cell = pack / packs_per_cell;
      if (pack % packs_per_cell == 0) {
        if (pass > 0) find_weights(cell, plan_.passes[pass - 1].reach, weights, scratch);
        counts_.col(cell).setZero();
      }
      find_closeness(h, pack, matrices, pulls);
      share_points(pack, step, is_last, weights, counts, pulls);
      if (is_last) continue;
      add_across_lanes(counts.data, counts.size(), &counts_(0, cell));
      if (!plan_.prior_frames) continue;
      find_scatters(sound_.x, pack, classes_, pulls.data, matrices.data);
      for (Index k = 0; k < classes_; ++k) update(h, pack, k, &counts(k, 0), &matrices(k, 0));
    }
  }

  // out (frames, classes) ← q^(-1/2). `forms` is room for each class's R⁻¹ det(R)^(1/p).
  template <class H>
  void find_closeness(H h, Index pack, const Matrix<Lane> forms, const Matrix<Lane> out) const {
    for (Index k = 0; k < forms.rows; ++k) {
      Lane* const form = &forms(k, 0);
      h.copy(mixture.covariances.at(pack, k), form);
      h.scale(exp<Lane>(log(h.invert(form)) * (-2.0 / double(h.p))), form, form);
      h.fold(form);
    }
    for (Index t = 0; t < out.rows; ++t) {
      sound_.weights.prefetch(pack, t);
      if (!plan_.prior_frames) sound_.x.prefetch(pack, t + 8);  // else find_scatters has asked
      typename H::Square outer;
      h.outer(sound_.x.at(pack, t), outer);
      for (Index k = 0; k < out.cols; ++k) out(t, k) = h.dot(&forms(k, 0), outer);
    }
    // In a loop of its own, whose steps do not wait for each other.
    for (Index e = 0; e < out.size(); ++e) out[e] = inverse_sqrt<Lane>(out[e] + tiny);
  }

  // From q^(-1/2) in `pulls` to each point's shares g. The last pass keeps them. The others leave
  // the counts g w (classes, frames), and the pulls g w / q on the covariances.
  void share_points(Index pack, const MixturePass step, bool is_last, const MatrixXd& weights,
                    const Matrix<Lane> counts, const Matrix<Lane> pulls) {
    const Weight weight = step.on_onsets ? onset_weight : loudness_weight;
    for (Index t = 0; t < pulls.rows; ++t) {
      Lane total = 0.0;
      for (Index k = 0; k < pulls.cols; ++k)
        total += counts(k, t) = weights(t, k) * power(pulls(t, k), step.half_powers);
      const Lane unit = (is_last ? 1.0 : sound_.weights.at(pack, t)[weight]) / total;
      for (Index k = 0; k < pulls.cols; ++k) {
        const Lane count = counts(k, t) *= unit;
        if (is_last) mixture.shares.at(pack, t)[k] = count;
        else pulls(t, k) = count * square(pulls(t, k));
      }
    }
  }

  static void add_across_lanes(Lane* values, Index count, double* __restrict sums) {
    const double* const flat = lanes(*values);
    for (Index e = 0; e < count; ++e) {
      CONJUGANT_UNROLL
      for (Index i = 0; i < lanes_per_pack; ++i) sums[e] += flat[e * lanes_per_pack + i];
    }
  }

  // R = N p B / tr(Ψ⁻¹ B) + ν Ψ. The likelihood leaves the scale of B open, so the prior sets it.
  template <class H>
  void update(H h, Index pack, Index k, const Lane* counts, const Lane* scatter) {
    Lane count = 0.0;
    for (Index t = 0; t < frames_; ++t) count += counts[t];
    Lane* const r = mixture.covariances.at(pack, k);
    const Lane unit = 1.0 / (count + *plan_.prior_frames);
    h.scale(unit * count * double(h.p) / (h.dot(precisions_.at(pack, k), scatter) + tiny), scatter,
            r);
    h.add(unit * *plan_.prior_frames, scales_.at(pack, k), r);
  }

  const Sound& sound_;
  const Field& scales_;
  const MixturePlan& plan_;
  const Index frames_, classes_;
  Field precisions_;  // of the priors, folded
  const MatrixXd first_weights_;
  // A column for each cell, of frames × classes: this pass's counts, and the running sums of the
  // last one's.
  MatrixXd counts_, totals_;
};

}  // namespace

Mixture fit_mixture(const Sound& sound, const Field& scales, const MatrixXd& activity,
                    const MixturePlan& plan) {
  Fitter fitter(sound, scales, activity, plan);
  with_algebra(sound.microphones, [&](auto h) { fitter.run(h); });
  return std::move(fitter.mixture);
}

Field shared_out(const Sound& sound, const Field& shares) {
  Field spectra(shares.bins, shares.rows, 2 * shares.width);
  for_each_pack(spectra, [&](Index pack) {
    for (Index t = 0; t < shares.rows; ++t)
      for (Index k = 0; k < shares.width; ++k)
        set_element(spectra.at(pack, t), k,
                    element(sound.x.at(pack, t), 0) * shares.at(pack, t)[k]);
  });
  return spectra;
}

}  // namespace conjugant::rooms
