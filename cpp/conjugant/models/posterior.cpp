#include "conjugant/models/posterior.hpp"

#include "conjugant/math/gamma.hpp"

namespace conjugant {
namespace {

using Noise = PriorRows::Noise;

template <class T>
class Posterior {
 public:
  Posterior(Group<T>& group, const Stack& moments, const PriorRows& prior)
      : prior_(prior),
        k_(prior.k),
        p_(prior.p()),
        c_(k_ + p_),
        moments_(group, moments),
        upper_(group, prior.upper),
        prior_df_(group, prior.df),
        before_(group.matrix(c_)),
        added_(group.matrix(c_)),
        norms_(group.matrix(c_)),
        factor_(group.arena, group.matrix(c_, c_)),
        inverse_(group.matrix(c_, c_)) {}

  // Combines the prior with the group's data.
  void load() {
    inverted_ = 0;
    const Moments<T> data{moments_.load()};
    const Matrix<T> l = upper_.load().transposed();
    for (Index j = 0; j < c_; ++j) before_[j] = l(j, j);
    df_ = prior_df_.load() + (data.count() - double(prior_.flat_rows));
    if (prior_.intercept) {
      for (Index j = 1; j < c_; ++j) l(j, 0) -= l(0, 0) * data.shift()[j];
      if (prior_.flat_rows == k_ && prior_.noise != Noise::proper) copy(data.lower(), l);
      else absorb_by_rotations(l, data.lower(), Fill::lower, added_.data);
    } else {
      const Matrix<T> z = data.lower().block(1, 0, c_, c_ + 1);
      for (Index j = 0; j < c_; ++j) z(j, 0) += data.packed[0] * data.shift()[j + 1];
      absorb_by_rotations(l, z, Fill::lower, added_.data);
    }
  }

  const Matrix<T>& upper() const { return upper_.values; }

  // Column j of L⁻ᵀ says which multiples of the data's columns leave the residual of column j. If
  // their sizes are 2⁴⁵ times that residual, it is no more than their rounding.
  T fault() {
    T result = -1.0;
    if (prior_.noise != Noise::known) result = select(df_ > double(p_ - 1), result, double(c_));
    const Index tested = prior_.noise == Noise::vague ? c_ : prior_.flat_rows;
    if (tested == 0) return result;
    invert(tested);
    for (Index j = 0; j < tested; ++j) {
      norms_[j] = prior_.intercept ? abs<T>(upper()[0] * shift()[j]) : 0.0;
      for (Index i = 0; i <= j; ++i) norms_[j] += abs(upper()(i, j));
    }
    for (Index j = tested - 1; j >= 0; --j) {
      T amplification = 0.0;
      for (Index i = 0; i <= j; ++i) amplification += abs(inverse_(j, i)) * norms_[i];
      result = select(amplification < 1 / rank_tolerance, result, double(j));
    }
    return result;
  }

  T log_evidence() {
    const Moments<T> data{moments_.values};
    const T h = 0.5 * (data.count() - double(prior_.flat_rows)), df = prior_df_.load();
    const T log_det = 2.0 * log_pivots(k_, c_);
    T total = double(p_) * (sum_of_logs(&before_[prior_.flat_rows], k_ - prior_.flat_rows) -
                            log_pivots(0, k_) - 0.5 * data.log_det() - h * log_pi) -
              h * log_det;
    if (prior_.noise == Noise::proper) total -= 0.5 * df * log_growth(k_, c_);
    if (any(h != cached_h_ || df != cached_df_)) {  // a batch often shares its counts
      cached_h_ = h, cached_df_ = df;
      if (prior_.noise == Noise::proper) {
        gammas_ = log_multigamma_ratio<T>(0.5 * (df - double(p_ - 1)), h, p_);
      } else {
        gammas_ = 0.25 * log_pi * double(p_ * (p_ - 1));
        for (Index i = 0; i < p_; ++i) gammas_ += log_gamma<T>(h - 0.5 * double(i));
      }
    }
    return total + gammas_;
  }

  // Adds one row, and returns its log predictive density.
  T add_row(const RowLoader<T>& loader, Index row) {
    inverted_ = 0;
    if (prior_.intercept) follow(loader, row);
    else std::fill_n(shift(), c_ + 1, T(0.0));
    const Matrix<T> z = loader.centred(shift(), row, 1);
    for (Index j = 0; j < c_; ++j) before_[j] = upper()(j, j);
    absorb_by_rotations(upper().transposed(),
                        z.block(0, prior_.intercept ? 0 : 1, 1, c_).transposed(), Fill::full,
                        added_.data);
    const T density = log_multigamma_ratio<T>(0.5 * (df_ + double(1 - p_)), 0.5 * double(p_), 1) -
                      0.5 * (double(p_) * (log_pi + loader.log_dets[row] + log_growth(0, k_)) +
                             df_ * log_growth(k_, c_)) -
                      log_pivots(k_, c_);
    df_ += 1.0;
    return density;
  }

  void write_parameters(Group<T>& group, const PosteriorOutputs& out) {
    if (!loc_.data)
      loc_ = group.matrix(k_, p_), row_root_ = group.matrix(k_, k_),
      scale_root_ = group.matrix(p_, p_);
    const Matrix<T> l = upper().transposed(), root = inverse_.block(0, 0, k_, k_).transposed();
    invert(k_);
    for (Index i = k_ - 1; i >= 0; --i) {
      if (i % 32 == 31) check_interrupt();
      T* __restrict const row = &loc_(i, 0);
      for (Index j = 0; j < p_; ++j) row[j] = l(k_ + j, i);
      for (Index s = i + 1; s < k_; ++s)
        for (Index j = 0; j < p_; ++j) row[j] -= l(s, i) * loc_(s, j);
      for (Index j = 0; j < p_; ++j) row[j] *= factor_.inverse_diagonal[i];
    }
    if (prior_.intercept) {  // back from the shifted rows: α = α̃ + shift_y - shift_x' β
      for (Index i = 1; i < k_; ++i) {
        for (Index j = 0; j < p_; ++j) loc_(0, j) -= shift()[i] * loc_(i, j);
        for (Index j = i; j < k_; ++j) root(0, j) -= shift()[i] * root(i, j);
      }
      for (Index j = 0; j < p_; ++j) loc_(0, j) += shift()[k_ + j];
    }
    const Matrix<T> triangular = factor_.lower.block(0, 0, k_, k_).transposed();
    fill(triangular, 0.0);
    absorb_by_rotations(triangular, root, Fill::upper);
    copy(triangular, row_root_);
    copy(l.block(k_, k_, p_, p_), scale_root_);
    group.store(loc_, out.loc);
    group.store(row_root_, out.row_root);
    group.store(scale_root_, out.scale_root);
    group.store(-2.0 * log_pivots(0, k_), out.row_log_det);
    group.store(2.0 * log_pivots(k_, c_), out.scale_log_det);
  }

 private:
  T* shift() const { return Moments<T>{moments_.values}.shift(); }

  // Until there are data, the shift is the coming row.
  void follow(const RowLoader<T>& loader, Index row) {
    T& count = Moments<T>{moments_.values}.count();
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

  const PriorRows& prior_;
  const Index k_, p_, c_;
  const Input<T> moments_, upper_;
  ScalarParameter<T> prior_df_;
  const Matrix<T> before_, added_;  // L's diagonal before the last update, and its squares' growth
  const Matrix<T> norms_;
  const CholeskyFactor<T> factor_;
  const Matrix<T> inverse_;
  Matrix<T> loc_, row_root_, scale_root_;
  T df_ = 0.0, gammas_ = 0.0, cached_h_ = not_a_number, cached_df_ = not_a_number;
  Index inverted_ = 0;
};

}  // namespace

void find_posterior(const Stack& moments, const PriorRows& prior, const Shape& batch,
                    const PosteriorOutputs& out) {
  const Cost cost{3 * moments.size(), 3.0 * double(moments.size() * moments.cols)};
  for_each_group(batch, cost, [&]<class T>(Group<T>& group) {
    Posterior<T> posterior(group, moments, prior);
    while (group.next()) {
      posterior.load();
      const T fault = out.fault || out.log_evidence ? posterior.fault() : T(0.0);
      if (out.fault) group.store(fault, out.fault);
      if (out.log_evidence)
        group.store(T(select(fault < 0.0, posterior.log_evidence(), not_a_number)),
                    out.log_evidence);
      if (out.upper) group.store(posterior.upper(), out.upper);
      if (out.loc) posterior.write_parameters(group, out);
    }
  });
}

void one_step_densities(const Stack& moments, const PriorRows& prior, const Rows& rows,
                        const Shape& batch, double* out) {
  const Index n = rows.length();
  const Cost cost{moments.size(), 4.0 * double(moments.size() * (moments.cols + n))};
  for_each_group(batch, cost, [&]<class T>(Group<T>& group) {
    Posterior<T> posterior(group, moments, prior);
    RowLoader<T> loader(group, rows, 8);
    while (group.next()) {
      posterior.load();
      auto proper = posterior.fault() < 0.0;
      loader.for_each_block([&](Index first, Index length) {
        for (Index row = 0; row < length; ++row) {
          if (first + row > 0 && !all(proper)) proper = proper || posterior.fault() < 0.0;
          const T density = select(proper, posterior.add_row(loader, row), not_a_number);
          for (Index i = 0; i < group.count; ++i)
            out[(group.first + i) * n + first + row] = lane(density, i);
        }
      });
    }
  });
}

}  // namespace conjugant
