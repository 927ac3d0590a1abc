#include "conjugant/separation/tile_algebra.hpp"

namespace conjugant {
namespace {

// Σ a[i · stride] b[i] for count >= 1.
CONJUGANT_INLINE Wide weighted_sum(const double* a, Index stride, const Wide* b, Index count) {
  Wide total = a[0] * b[0];
  for (Index i = 1; i < count; ++i) total += a[i * stride] * b[i];
  return total;
}

}  // namespace

TileAlgebra::TileAlgebra(const Tiles& tiles, const Packs& y, const SourcePriors& priors,
                         Index sensors)
    : tiles_(tiles),
      y_(y),
      priors_(priors),
      p_(sensors),
      unit_(p_ * p_),
      diagonal_(p_),
      inverse_diagonal_(p_),
      first_(p_),
      second_(p_),
      centred_(p_),
      noise_(p_ + std::ssize(priors)),
      totals_(p_ * (p_ + 1)),
      column_(p_) {}

void TileAlgebra::set(const MatrixXd& mixing, const MatrixXd& whitener, Index kept) {
  mixing_ = mixing;
  others_.clear();
  MatrixXd ordered(p_, mixing.cols());
  for (Index k = 0; k < mixing.cols(); ++k) {
    ordered.col(k == kept ? mixing.cols() - 1 : std::ssize(others_)) = mixing.col(k);
    if (k != kept) others_.push_back(k);
  }
  const Qr qr(product(whitener, ordered));
  r_ = qr.r, q = qr.q;
  to_coordinates = product(qr.q.transpose(), whitener);
  rank_ = std::min(p_, std::ssize(others_));
  whitener_log_det_ = 0;
  for (Index i = 0; i < p_; ++i) whitener_log_det_ += std::log(whitener(i, i));
}

// y less the integrated sources' means, which they have only in tiles of one sample.
CONJUGANT_INLINE const Wide* TileAlgebra::deviations(Index pack) {
  const Wide* const y = &y_[pack * tiles_.size * p_];
  if (!priors_[0]->has_means()) return y;
  for (Index i = 0; i < p_; ++i) {
    Wide value = y[i];
    for (const Index k : others_) value -= mixing_(i, k) * priors_[k]->mean[pack];
    centred_[i] = tiles_.masked(pack, value);
  }
  return centred_.data();
}

// Agee and Turner's update, for each column of R in turn.
CONJUGANT_INLINE void TileAlgebra::factor(Index pack, Index rank, Index integrated) {
  Wide* __restrict const a = column_.data();
  Wide* __restrict const unit = unit_.data();
  Wide* __restrict const diagonal = diagonal_.data();
  Wide* __restrict const inverse_diagonal = inverse_diagonal_.data();
  for (Index l = 0; l < integrated; ++l) {
    const double* const column = &r_(0, l);
    Wide weight = priors_[others_[l]]->variance[pack];
    Index j = std::min(l, rank - 1);
    for (Index i = 0; i <= j; ++i) a[i] = column[i];
    if (l < rank) {  // a new dimension, in which the factor is still the identity
      diagonal[l] = 1.0 + weight * square(column[l]);
      weight *= inverse_diagonal[l] = 1.0 / diagonal[l];
      for (Index i = 0; i < l; ++i) unit[l * rank + i] = column[l] * column[i] * weight;
      --j;
    }
    for (; j >= 0; --j) {
      const Wide pivot = a[j], old = diagonal[j];
      diagonal[j] = old + weight * pivot * pivot;
      const Wide ratio = weight * (inverse_diagonal[j] = 1.0 / diagonal[j]), gain = pivot * ratio;
      weight = ratio * old;
      for (Index i = 0; i < j; ++i) {
        a[i] -= pivot * unit[j * rank + i];
        unit[j * rank + i] += gain * a[i];
      }
    }
  }
}

CONJUGANT_INLINE void TileAlgebra::project(const Wide* __restrict y, Wide* __restrict x, Index p,
                                           Index rank) const {
  const double* const map = to_coordinates.data();
  for (Index i = 0; i < rank; ++i) x[i] = weighted_sum(map + i, p, y, p);
}

// x ← U⁻¹ x.
CONJUGANT_INLINE void TileAlgebra::half_solve(Wide* __restrict x, Index rank) const {
  const Wide* __restrict const unit = unit_.data();
  for (Index i = rank - 2; i >= 0; --i) {
    Wide value = x[i];
    for (Index j = i + 1; j < rank; ++j) value -= unit[j * rank + i] * x[j];
    x[i] = value;
  }
}

// x ← U⁻ᵀ D⁻¹ x.
CONJUGANT_INLINE void TileAlgebra::finish_solve(Wide* __restrict x, Index rank) const {
  const Wide* __restrict const unit = unit_.data();
  for (Index j = 0; j < rank; ++j) {
    Wide value = x[j] * inverse_diagonal_[j];
    for (Index i = 0; i < j; ++i) value -= unit[j * rank + i] * x[i];
    x[j] = value;
  }
}

// Calls body(pack, p, rank) with the pack's block factored. For small square mixtures the compiler
// knows the sizes, and unrolls their loops.
template <class Body>
void TileAlgebra::for_each_factored_pack(Body body) {
  const auto run = [&](auto p, auto rank, auto integrated) {
    tiles_.for_each_pack([&](Index pack) CONJUGANT_LAMBDA {
      factor(pack, rank, integrated);
      body(pack, p, rank);
    });
  };
  if (p_ != std::ssize(priors_) || p_ < 2 || p_ > 3) return run(p_, rank_, std::ssize(others_));
  with_fixed<2>(p_ - 1, [&](auto fewer) {
    const Fixed<fewer + 1> p;
    rank_ == p ? run(p, p, p) : run(p, fewer, fewer);
  });
}

// τ = 1 / a'Σ⁻¹a and z = τ a'Σ⁻¹y.
void TileAlgebra::observe(Packs& z, Packs& tau) {
  const Index size = tiles_.size;
  const double* const own = &r_(0, r_.cols() - 1);
  Wide* __restrict const w = first_.data();
  Wide* __restrict const filter = second_.data();
  for_each_factored_pack([&](Index pack, const Index p, const Index rank) CONJUGANT_LAMBDA {
    const Index rows = std::min(p, rank + 1);
    for (Index i = 0; i < rows; ++i) w[i] = own[i];
    half_solve(w, rank);
    Wide precision = rows > rank ? square(own[rank]) + 1e-300 : 1e-300;
    for (Index i = 0; i < rank; ++i) precision += w[i] * w[i] * inverse_diagonal_[i];
    finish_solve(w, rank);
    const Wide variance = tau[pack] = 1.0 / precision;
    for (Index i = 0; i < p; ++i)
      filter[i] = variance * weighted_sum(&to_coordinates(0, i), 1, w, rows);
    const Wide* const y = deviations(pack);
    for (Index slot = 0; slot < size; ++slot) z[pack * size + slot] = dot(filter, y + slot * p, p);
  });
}

// precision = Σ s² Σ⁻¹ and linear = Σ s Σ⁻¹ y.
void TileAlgebra::regress(const Packs& s, MatrixXd& precision, VectorXd& linear) {
  const Index rank = rank_, p = p_, size = tiles_.size;
  std::fill(totals_.begin(), totals_.end(), Wide(0.0));
  Packs beyond(p, 0.0);  // Σ s y, for the coordinates outside the block
  Wide all_squares = 0.0;
  Wide* __restrict const cross = first_.data();
  Wide* __restrict const x = second_.data();
  Wide* __restrict const block = totals_.data();
  Wide* __restrict const pulls = &totals_[p * p];
  for_each_factored_pack([&](Index pack, const Index p, const Index rank) CONJUGANT_LAMBDA {
    const Wide *const own = &s[pack * size], *const y = deviations(pack);
    const Wide squares = dot(own, own, size);
    for (Index i = 0; i < p; ++i) {
      Wide sum = own[0] * y[i];
      for (Index slot = 1; slot < size; ++slot) sum += own[slot] * y[slot * p + i];
      beyond[i] += cross[i] = sum;
    }
    all_squares += squares;
    project(cross, x, p, rank);
    half_solve(x, rank);
    finish_solve(x, rank);
    for (Index i = 0; i < rank; ++i) pulls[i] += x[i];
    for (Index j = 0; j < rank; ++j) {  // x is row j of U⁻¹
      x[j] = 1.0;
      for (Index c = j + 1; c < rank; ++c) x[c] = -dot(&unit_[c * rank + j], x + j, c - j);
      const Wide weight = squares * inverse_diagonal_[j];
      for (Index a = j; a < rank; ++a) {
        const Wide scaled = weight * x[a];
        for (Index b = j; b <= a; ++b) block[a * rank + b] += scaled * x[b];
      }
    }
  });
  precision = sum_lanes(all_squares) * MatrixXd::Identity(p, p);
  VectorXd sums(p);
  for (Index i = 0; i < p; ++i) sums[i] = sum_lanes(beyond[i]);
  linear = product(to_coordinates, sums);
  for (Index a = 0; a < rank; ++a) {
    linear[a] = sum_lanes(pulls[a]);
    for (Index b = 0; b <= a; ++b)
      precision(a, b) = precision(b, a) = sum_lanes(block[a * rank + b]);
  }
}

double TileAlgebra::log_likelihood(const MatrixXd& root) {
  const Index size = tiles_.size;
  Wide total = 0.0;
  LogSum log_dets;
  Wide* __restrict const x = first_.data();
  for_each_factored_pack([&](Index pack, const Index p, const Index rank) CONJUGANT_LAMBDA {
    const Wide* const y = deviations(pack);
    Wide sum = 0.0, determinant = 1.0;
    for (Index i = 0; i < rank; ++i) determinant *= diagonal_[i];  // each is at least 1
    if (all(determinant < 1e300)) log_dets.add(determinant, tiles_.used[pack], double(size));
    else sum = tiles_.used[pack] * sum_of_logs(diagonal_.data(), rank);
    for (Index slot = 0; slot < size; ++slot) {
      project(y + slot * p, x, p, rank);
      half_solve(x, rank);
      for (Index i = 0; i < rank; ++i) sum += x[i] * x[i] * inverse_diagonal_[i];
    }
    total += sum;
  });
  const double outside = product(to_coordinates, root).bottomRows(p_ - rank_).squaredNorm();
  return double(tiles_.length) * whitener_log_det_ -
         0.5 * (double(size) * log_dets.total() + sum_lanes(total) + outside);
}

// The mean is V R' (I + R V R')⁻¹ x. A draw is one from the prior, plus that mean of its misfit.
void TileAlgebra::reconstruct(Packs* means, Packs* draws, ChainStreams* streams,
                              const Matrix<double>* scatter, bool is_diagonal) {
  const Index rank = rank_, p = p_, m = std::ssize(priors_), size = tiles_.size;
  Packs s(m), sd(m);
  Wide *const x = first_.data(), *const misfit = second_.data();
  const auto add_mean = [&](Index pack, Wide* to_explain, const Wide* start, Wide* out,
                            Index slot) {
    half_solve(to_explain, rank);
    finish_solve(to_explain, rank);
    for (Index k = 0; k < m; ++k) {
      Wide value = priors_[k]->variance[pack] *
                   weighted_sum(&r_(0, k), 1, to_explain, std::min(k + 1, rank));
      if (start) value += start[k];
      out[k] = tiles_.masked(pack, priors_[k]->has_means() ? value + priors_[k]->mean[pack] : value,
                             slot);
    }
  };
  std::fill(totals_.begin(), totals_.end(), Wide(0.0));
  if (streams) streams->begin_pass(size * (m + rank));
  tiles_.for_each_pack([&](Index pack) {
    factor(pack, rank, m);
    const Wide* const y = deviations(pack);
    MaybeStream<Wide> stream;
    if (streams) stream = streams->of_pack(pack);
    for (Index k = 0; streams && k < m; ++k) sd[k] = sqrt(priors_[k]->variance[pack]);
    for (Index slot = 0, place = pack * size; slot < size; ++slot, ++place) {
      project(y + slot * p, x, p, rank);
      if (streams) {
        stream->fill_normal(noise_.data(), m + rank);
        for (Index k = 0; k < m; ++k) noise_[k] *= sd[k];
        for (Index i = 0; i < rank; ++i)
          misfit[i] = x[i] - noise_[m + i] - weighted_sum(&r_(i, i), r_.rows(), &noise_[i], m - i);
        Wide* const drawn = draws ? &(*draws)[place * m] : s.data();
        add_mean(pack, misfit, noise_.data(), drawn, slot);
        for (Index i = 0; scatter && i < p; ++i) {
          misfit[i] = y_[place * p + i] - weighted_sum(&mixing_(i, 0), p, drawn, m);
          for (Index j = is_diagonal ? i : 0; j <= i; ++j)
            totals_[i * p + j] += misfit[i] * misfit[j];
        }
      }
      if (means) add_mean(pack, x, nullptr, &(*means)[place * m], slot);
    }
  });
  if (scatter)
    for_each_entry(*scatter, [&](Index i, Index j) {
      (*scatter)(i, j) = sum_lanes(totals_[std::max(i, j) * p + std::min(i, j)]);
    });
}

}  // namespace conjugant
