#include "conjugant/rooms/gibbs.hpp"

#include <numbers>

#include "conjugant/random/stream.hpp"
#include "conjugant/runtime/arena.hpp"

namespace conjugant::rooms {
namespace {

constexpr double root_half = 1 / std::numbers::sqrt2;  // the sd of each part of a complex normal

struct Problem {
  const Field& x;
  const RoomState &centres, &start;
  const RoomPrior& prior;
  const Schedule& schedule;
};

// a ← L, where a = L Lᴴ.
void find_root(const AnySize& h, Lane* a) {
  h.factor(a);
  for (Index i = 0; i < h.p; ++i) a[h.diagonal(i)] = 1.0 / a[h.diagonal(i)];
}

// r ← L Lᴴ and root ← L, for a draw from the complex inverse Wishart whose scale is in `root`.
// If Bᴴ B is a standard Wishart matrix and C Cᴴ is the scale, then L = C B⁻¹.
void draw_inverse_wishart(Stream<Lane>& stream, Index p, double df, Lane* root, Lane* r) {
  const AnySize h{p};
  AnySize::Square b;
  stream.fill_normal(b, h.size());
  for (Index i = 0; i < p; ++i) b[h.diagonal(i)] = 2 * (df - double(p - 1 - i));
  stream.replace_by_chi(b, p, p + 1);
  h.scale(root_half, b, b);
  find_root(h, root);
  h.clear(r);
  for (Index j = p - 1; j >= 0; --j) {  // solves L B = C by columns
    const Lane inverse = 1.0 / b[h.diagonal(j)];
    root[h.diagonal(j)] *= inverse;
    for (Index i = j + 1; i < p; ++i) {
      Complex sum = h.below(root, i, j);
      for (Index k = j + 1; k <= i; ++k) sum.add(-h.entry(root, i, k), h.below(b, k, j));
      h.set_below(root, i, j, sum * inverse);
    }
    for (Index i = j; i < p; ++i) {
      for (Index k = j; k < i; ++k) {
        Complex sum = h.below(r, i, k);
        sum.add(h.entry(root, i, j), h.entry(root, k, j).conj());
        h.set_below(r, i, k, sum);
      }
      r[h.diagonal(i)] += h.entry(root, i, j).power();
    }
  }
}

// The sums of one range of packs. The lanes are added up at the end.
struct Totals {
  std::vector<Lane> variances, between_chains;
  MatrixXd energies;
};

// One chain, for the frequencies of one pack.
template <class H>
class Chain {
 public:
  Chain(H h, const Problem& problem, Index pack, Index number, Totals& totals)
      : h_(h),
        problem_(problem),
        pack_(pack),
        number_(number),
        frames_(problem.x.rows),
        classes_(problem.start.classes()),
        m_(classes_ - 1),
        totals_(totals),
        stream_(problem.schedule.key, (std::uint64_t(number) << 40) + pack * lanes_per_pack),
        roots_(arena_.matrix<Lane>(classes_, h.size())),
        scatters_(arena_.matrix<Lane>(classes_, h.size())),
        signals_(arena_.matrix<Lane>(classes_, 2 * h.p)),
        amplitudes_(arena_.matrix<Lane>(classes_)),
        energies_(arena_.matrix<Lane>(h.p, classes_)),
        chis_(arena_.matrix<Lane>(frames_, m_)),
        r(arena_.matrix<Lane>(classes_, h.size())),
        v(arena_.matrix<Lane>(frames_, classes_)),
        sums(arena_.zeros<Lane>(frames_, 2 * m_)),
        squares(arena_.zeros<Lane>(frames_, m_)) {
    std::copy_n(problem.start.covariances.at(pack), r.size(), r.data);
    std::copy_n(problem.start.powers.at(pack), v.size(), v.data);
    copy(r, roots_);
    for (Index k = 0; k < classes_; ++k) find_root(AnySize{h.p}, &roots_(k, 0));
  }

  void sweep(bool tuning) {
    const RoomPrior& prior = problem_.prior;
    const Index p = h_.p;
    fill(energies_, 0.0);
    for (Index k = 0; k < classes_; ++k)
      h_.scale(prior.frames, problem_.centres.covariances.at(pack_, k), &scatters_(k, 0));
    fill(chis_, 2 * (prior.shape + double(p)));
    stream_.replace_by_chi(chis_.data, chis_.size(), 1);
    for (Index t = 0; t < frames_; ++t) renew_frame(t, !tuning);
    copy(scatters_, roots_);
    for (Index k = 0; k < classes_; ++k)
      draw_inverse_wishart(stream_, p, double(p + frames_) + prior.frames, &roots_(k, 0), &r(k, 0));
  }

  void record(Index draw) {
    const auto exists = Field::bins_of(pack_) < double(problem_.x.bins);
    for (Index e = 0; e < energies_.size(); ++e)
      totals_.energies(e, number_ * problem_.schedule.draws + draw) +=
          sum_lanes(select(exists, energies_[e], 0.0));
  }

 private:
  // Adds the conditional mean and second moment of each source at microphone 0, given the
  // whitener W of the frame's covariance.
  CONJUGANT_INLINE void add_moments(Index t, const Lane* whitener) {
    const H h = h_;
    typename H::Vector white, column;
    std::copy_n(problem_.x.at(pack_, t), 2 * h.p, white);
    h.multiply_lower(whitener, white);
    for (Index k = 0; k < m_; ++k) {
      h.each(0, h.p, [&](Index i) CONJUGANT_LAMBDA {
        set_element(column, i, h.entry(&r(k, 0), i, 0) * v(t, k));
      });
      h.multiply_lower(whitener, column);
      Complex mean{0.0, 0.0};
      h.each(0, h.p, [&](Index i) CONJUGANT_LAMBDA {
        mean.add(element(column, i).conj(), element(white, i));
      });
      sums(t, 2 * k) += mean.re, sums(t, 2 * k + 1) += mean.im;
      squares(t, k) += mean.power() + (v(t, k) * r(k, 0) - h.energy(column));
    }
  }

  // A signal is √v L u, where R = L Lᴴ and u is standard normal. A draw u from that prior becomes
  // one from the posterior by adding √v Lᴴ S⁻¹ (x - the sum of the prior's signals).
  void renew_frame(Index t, bool adds_moments) {
    const H h = h_;
    typename H::Square whitener;
    typename H::Vector gap, work;
    stream_.fill_normal(signals_.data, signals_.size());
    mix(h, classes_, &v(t, 0), r.data, whitener);
    h.whitener(whitener);
    if (adds_moments) add_moments(t, whitener);
    std::copy_n(problem_.x.at(pack_, t), 2 * h.p, gap);
    for (Index k = 0; k < classes_; ++k) {
      const Lane step = -root_half * (amplitudes_[k] = sqrt(v(t, k)));
      h.each(0, h.p, [&](Index i) CONJUGANT_LAMBDA {
        const Complex signal = h.lower_times(&roots_(k, 0), &signals_(k, 0), i);
        gap[2 * i] += step * signal.re, gap[2 * i + 1] += step * signal.im;
      });
    }
    h.multiply_lower(whitener, gap), h.multiply_adjoint(whitener, gap);
    for (Index k = 0; k < classes_; ++k) {
      std::copy_n(gap, 2 * h.p, work);
      h.multiply_adjoint(&roots_(k, 0), work);
      for (Index e = 0; e < 2 * h.p; ++e)  // √v u
        work[e] = root_half * amplitudes_[k] * signals_(k, e) + v(t, k) * work[e];
      if (k < m_) {  // v ~ InverseGamma(α + p, α μ + cᴴ R⁻¹ c)
        const Lane scale =
            problem_.prior.shape * problem_.centres.powers.at(pack_, t)[k] + h.energy(work);
        v(t, k) = 2.0 * scale / square(chis_(t, k));
      }
      h.multiply_lower(&roots_(k, 0), work);
      typename H::Square outer;
      h.outer(work, outer);
      h.add(1.0 / v(t, k), outer, &scatters_(k, 0));
      h.each(0, h.p, [&](Index i) CONJUGANT_LAMBDA { energies_(i, k) += outer[h.diagonal(i)]; });
    }
  }

  const H h_;
  const Problem& problem_;
  const Index pack_, number_, frames_, classes_, m_;
  Totals& totals_;
  Stream<Lane> stream_;
  Arena arena_;
  const Matrix<Lane> roots_, scatters_, signals_, amplitudes_, energies_, chis_;

 public:
  const Matrix<Lane> r, v;
  const Matrix<Lane> sums, squares;  // over the sweeps after the warm-up
};

template <class H>
void sample_pack(H h, const Problem& problem, Index pack, Totals& totals, RoomPosterior& out) {
  const Schedule& schedule = problem.schedule;
  const Index m = problem.start.sources(), count = problem.x.rows * m;
  const double per_sweep = 1 / double(schedule.draws * schedule.thin),
               per_chain = 1 / double(schedule.chains);
  Lane* const means = out.means.at(pack);
  std::fill_n(means, 2 * count, 0.0);
  std::vector<Lane> second_moments(count, 0.0), squared_means(count, 0.0);
  for (Index number = 0; number < schedule.chains; ++number) {
    Chain<H> chain(h, problem, pack, number, totals);
    run_chains(chain, schedule, 1, double(count * h.size()) * 20);
    for (Index e = 0; e < 2 * count; ++e) means[e] += per_chain * per_sweep * chain.sums[e];
    for (Index e = 0; e < count; ++e) {
      second_moments[e] += per_chain * per_sweep * chain.squares[e];
      squared_means[e] += per_chain * square(per_sweep) * element(chain.sums.data, e).power();
    }
    std::copy_n(chain.r.data, chain.r.size(), out.last.covariances.at(pack));
    std::copy_n(chain.v.data, chain.v.size(), out.last.powers.at(pack));
  }
  const auto exists = Field::bins_of(pack) < double(problem.x.bins);
  for (Index e = 0; e < count; ++e) {
    const Lane squared_mean = element(means, e).power();
    totals.variances[e] += select(exists, max<Lane>(second_moments[e] - squared_mean, 0.0), 0.0);
    totals.between_chains[e % m] += select(exists, squared_means[e] - squared_mean, 0.0);
  }
}

}  // namespace

RoomPosterior sample_room(const Field& x, const RoomState& centres, const RoomState& start,
                          const RoomPrior& prior, const Schedule& schedule) {
  const Problem problem{x, centres, start, prior, schedule};
  const Index p = x.width / 2, m = start.sources();
  RoomPosterior out{Field(x.bins, x.rows, 2 * m),
                    MatrixXd::Zero(x.rows, m),
                    VectorXd::Zero(m),
                    MatrixXd::Zero(p * (m + 1), schedule.chains * schedule.draws),
                    {start.covariances.copy(), start.powers.copy()}};
  std::vector<Totals> totals(
      most_ranges, {std::vector<Lane>(x.rows * m, 0.0), std::vector<Lane>(m, 0.0), out.energies});
  for_each_range(x, [&](Index range, Index first, Index end) {
    for (Index pack = first; pack < end; ++pack)
      with_algebra(p, [&](auto h) { sample_pack(h, problem, pack, totals[range], out); });
  });
  for (const Totals& part : totals) {
    for (Index e = 0; e < x.rows * m; ++e)
      out.variances(e / m, e % m) += sum_lanes(part.variances[e]);
    for (Index k = 0; k < m; ++k) out.between_chains[k] += sum_lanes(part.between_chains[k]);
    out.energies += part.energies;
  }
  return out;
}

}  // namespace conjugant::rooms
