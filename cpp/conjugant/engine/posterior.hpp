// The conjugate posterior of Y = X B + E is one triangular factor of the prior's rows and the data:
//
//   L = [L₁₁ 0; L₂₁ L₂₂],   Vₙ⁻¹ = L₁₁ L₁₁',   Bₙ = L₁₁⁻ᵀ L₂₁',   Ψₙ = L₂₂ L₂₂'.
//
// With a known Σ, Ψₙ is the residual scatter.
#pragma once

#include "conjugant/engine/moments.hpp"
#include "conjugant/engine/prior.hpp"
#include "conjugant/engine/row_density.hpp"

namespace conjugant {

// One posterior in each lane.
template <class T>
class Posterior {
 public:
  Posterior(Group<T>& group, const Prior& prior)
      : prior_(prior),
        k_(prior.k),
        p_(prior.p()),
        c_(k_ + p_),
        upper_(group, prior.upper),
        prior_df_(group, prior.df),
        before_(group.matrix(c_)),
        added_(group.matrix(c_)),
        work_(group.matrix(c_)),
        factor_(group.arena, group.matrix(c_, c_)),
        inverse_(group.matrix(c_, c_)) {
    if (!prior.known_noise) return;
    known_noise_.emplace(group, *prior.known_noise);
    white_ = group.matrix(p_, p_);
  }

  // Combines the group's prior with these data, whose memory it takes over.
  void load(const Moments<T>& data) {
    inverted_ = 0, data_ = data;
    const Matrix<T> l = upper_.load().transposed();
    for (Index j = 0; j < c_; ++j) before_[j] = l(j, j);
    df_ = prior_df_.load() + (data.count() - double(prior_.flat_rows));
    if (prior_.intercept) {
      for (Index j = 1; j < c_; ++j) l(j, 0) -= l(0, 0) * data.shift()[j];
      if (prior_.flat_rows == k_ && prior_.noise != CovarianceKind::proper) copy(data.lower(), l);
      else absorb_by_rotations(l, data.lower(), Fill::lower, added_.data);
    } else {
      const Matrix<T> z = data.lower().block(1, 0, c_, c_ + 1);
      for (Index j = 0; j < c_; ++j) z(j, 0) += data.packed[0] * data.shift()[j + 1];
      absorb_by_rotations(l, z, Fill::lower, added_.data);
    }
  }

  // L', for the rows less the moments' shift if there is an intercept.
  const Matrix<T>& upper() const { return upper_.values; }

  // The first column of [X Y] that depends on earlier ones; k + p if Σ has too few df; else -1.
  //
  // Column j of L⁻ᵀ says which multiples of the data's columns leave the residual of column j. If
  // their sizes are 2⁴⁵ times that residual, it is no more than their rounding.
  T fault() {
    T result = -1.0;
    if (prior_.noise != CovarianceKind::known)
      result = select(df_ > double(p_ - 1), result, double(c_));
    const Index tested = prior_.noise == CovarianceKind::vague ? c_ : prior_.flat_rows;
    if (tested == 0) return result;
    invert(tested);
    for (Index j = 0; j < tested; ++j) {
      work_[j] = prior_.intercept ? abs<T>(upper()[0] * shift()[j]) : 0.0;
      for (Index i = 0; i <= j; ++i) work_[j] += abs(upper()(i, j));
    }
    for (Index j = tested - 1; j >= 0; --j) {
      T amplification = 0.0;
      for (Index i = 0; i <= j; ++i) amplification += abs(inverse_(j, i)) * work_[i];
      result = select(amplification < 1 / rank_tolerance, result, double(j));
    }
    return result;
  }

  // Of the loaded data. With flat parts, it is up to their arbitrary constant.
  T log_evidence() {
    const T h = 0.5 * (data_.count() - double(prior_.flat_rows));
    const T log_volume = sum_of_logs(&before_[prior_.flat_rows], k_ - prior_.flat_rows) -
                         log_pivots(0, k_) - 0.5 * data_.log_det();
    return double(p_) * log_volume + (known_noise_ ? noise_known(h) : noise_integrated_out(h));
  }

  // Adds one row, and returns its log predictive density.
  T add_row(const RowLoader<T>& loader, Index row) {
    inverted_ = 0;
    if (prior_.intercept) follow(loader, row);
    else std::fill_n(shift(), c_ + 1, T(0.0));
    const Matrix<T> z = loader.centred(shift(), row, 1);
    const Matrix<T> line = z.block(0, prior_.intercept ? 0 : 1, 1, c_).transposed();
    const T distance = known_noise_ ? distance_of(line) : T(0.0);
    for (Index j = 0; j < c_; ++j) before_[j] = upper()(j, j);
    absorb_by_rotations(upper().transposed(), line, Fill::full, added_.data);
    const T log_v = loader.log_dets[row] + log_growth(0, k_), df = df_;
    df_ += 1.0;
    if (known_noise_) return normal_row_density<T>(p_, log_v, distance, known_noise_->log_det());
    return StudentRowDensity<T>(p_, df)(log_v, log_growth(k_, c_), scale_log_det());
  }

  T row_log_det() const { return -2.0 * log_pivots(0, k_); }    // log|Vₙ|
  T scale_log_det() const { return 2.0 * log_pivots(k_, c_); }  // log|Ψₙ|

  // Bₙ, and the lower factors of Vₙ and Ψₙ.
  void write_parameters(const Matrix<T>& loc, const Matrix<T>& row_root,
                        const Matrix<T>& scale_root) {
    const Matrix<T> l = upper().transposed(), root = inverse_.block(0, 0, k_, k_).transposed();
    invert(k_);
    for (Index i = k_ - 1; i >= 0; --i) {
      if (i % 32 == 31) check_interrupt();
      T* __restrict const row = &loc(i, 0);
      for (Index j = 0; j < p_; ++j) row[j] = l(k_ + j, i);
      for (Index s = i + 1; s < k_; ++s)
        for (Index j = 0; j < p_; ++j) row[j] -= l(s, i) * loc(s, j);
      for (Index j = 0; j < p_; ++j) row[j] *= factor_.inverse_diagonal[i];
    }
    if (prior_.intercept) {  // back from the shifted rows: α = α̃ + shift_y - shift_x' β
      for (Index i = 1; i < k_; ++i) {
        for (Index j = 0; j < p_; ++j) loc(0, j) -= shift()[i] * loc(i, j);
        for (Index j = i; j < k_; ++j) root(0, j) -= shift()[i] * root(i, j);
      }
      for (Index j = 0; j < p_; ++j) loc(0, j) += shift()[k_ + j];
    }
    const Matrix<T> triangular = factor_.lower.block(0, 0, k_, k_).transposed();
    fill(triangular, 0.0);
    absorb_by_rotations(triangular, root, Fill::upper);
    copy(triangular, row_root);
    copy(l.block(k_, k_, p_, p_), scale_root);
    inverted_ = 0;
  }

 private:
  T* shift() const { return data_.shift(); }

  // The parts of the evidence that hold Σ, where h is half the residual degrees of freedom.
  T noise_known(const T& h) {
    copy(upper().block(k_, k_, p_, p_).transposed(), white_);
    known_noise_->whiten(white_, Fill::lower);
    return -h * (double(p_) * log_two_pi + known_noise_->log_det()) - 0.5 * squared_norm(white_);
  }

  T noise_integrated_out(const T& h) {
    const bool is_proper = prior_.noise == CovarianceKind::proper;
    const T df = prior_df_.load();
    if (any(h != cached_h_ || df != cached_df_)) {  // a batch often shares its counts
      cached_h_ = h, cached_df_ = df;
      if (is_proper) {
        gammas_ = log_multigamma_ratio<T>(0.5 * (df - double(p_ - 1)), h, p_);
      } else {
        gammas_ = 0.25 * log_pi * double(p_ * (p_ - 1));
        for (Index i = 0; i < p_; ++i) gammas_ += log_gamma<T>(h - 0.5 * double(i));
      }
    }
    const T total = gammas_ - h * (double(p_) * log_pi + scale_log_det());
    return is_proper ? total - 0.5 * df * log_growth(k_, c_) : total;
  }

  // e'Σ⁻¹e / v for a line [x y]: substitution leaves w = L₁₁⁻¹x and e = y - L₂₁w, and v = 1 + w'w.
  T distance_of(const Matrix<T>& line) {
    const Matrix<T> l = upper().transposed();
    for (Index j = 0; j < c_; ++j) {
      work_[j] = line[j];
      for (Index i = 0; i < std::min(j, k_); ++i) work_[j] -= l(j, i) * work_[i];
      if (j < k_) work_[j] = work_[j] / l(j, j);
    }
    const Matrix<T> e = work_.block(k_, 0, p_, 1);
    known_noise_->whiten(e);
    return squared_norm(e) / (1.0 + dot(work_.data, work_.data, k_));
  }

  // Until there are data, the shift is the coming row.
  void follow(const RowLoader<T>& loader, Index row) {
    T& count = data_.count();
    for (Index j = 1; any(count == 0.0) && j < c_; ++j) {
      const T to = select(count == 0.0, loader.entry(row, j), shift()[j]);
      upper()(0, j) += upper()[0] * (shift()[j] - to);
      shift()[j] = to;
    }
    count += 1.0;
  }

  // The leading block of L⁻¹.
  void invert(Index size) {
    if (inverted_ >= size) return;
    const CholeskyFactor<T> leading = factor_.of_size(inverted_ = size);
    copy(upper().block(0, 0, size, size).transposed(), leading.lower);
    leading.invert_diagonal();
    leading.write_inverse(inverse_.block(0, 0, size, size));
  }

  T log_pivots(Index first, Index end) const {
    return sum_of_logs(upper().data + first * (c_ + 1), end - first, c_ + 1);
  }

  // Σ log (Lⱼⱼ / its value before)², which keeps its digits when the growth is slight.
  T log_growth(Index first, Index end) const {
    T excess = 0.0;
    for (Index j = first; j < end; ++j) {
      const T ratio = select(before_[j] > 1e-140, added_[j] / square(before_[j]), infinity);
      excess += ratio + excess * ratio;
    }
    const T slight = log1p(excess);
    if (all(excess < 1e300 && excess > 0.0)) return slight;
    return select(excess < 1e300 && excess > 0.0, slight,
                  2.0 * (log_pivots(first, end) - sum_of_logs(&before_[first], end - first)));
  }

  const Prior& prior_;
  const Index k_, p_, c_;
  const Input<T> upper_;
  Moments<T> data_;
  ScalarParameter<T> prior_df_;
  const Matrix<T> before_, added_;  // L's diagonal before the last update, and its squares' growth
  const Matrix<T> work_;
  const CholeskyFactor<T> factor_;
  const Matrix<T> inverse_;
  std::optional<CovarianceFactor<T>> known_noise_;
  Matrix<T> white_;
  T df_ = 0.0, gammas_ = 0.0, cached_h_ = not_a_number, cached_df_ = not_a_number;
  Index inverted_ = 0;
};

}  // namespace conjugant
