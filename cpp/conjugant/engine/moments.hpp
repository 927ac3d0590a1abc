// All that a Normal model keeps of its data: the triangular factor of the rows [1 X Y] - shift.
//
// The shift follows the mean, so that no large sums cancel. Moving it changes only the factor's
// first column. For correlated rows, that column is whatever whitening makes of the ones.
#pragma once

#include "conjugant/engine/rows.hpp"
#include "conjugant/math/orthogonal.hpp"

namespace conjugant {

// The rows that follow the factor, counted from the end.
enum class MomentsRow { shift = -3, cancelled = -2, totals = -1 };

// A view of one packed (m + 3) × m array, where m = 1 + q + p.
template <class T>
struct Moments {
  Matrix<T> packed;

  static constexpr Index extra_rows = 3;
  Index width() const { return packed.cols; }
  // Column-major, so the packed rows are the upper factor R.
  Matrix<T> lower() const { return packed.block(0, 0, width(), width()).transposed(); }
  T* shift() const { return row(MomentsRow::shift); }
  // What removals have cancelled in each Lⱼⱼ²: its error is about ε times this.
  T* cancelled() const { return row(MomentsRow::cancelled); }
  T& count() const { return row(MomentsRow::totals)[0]; }
  T& log_det() const { return row(MomentsRow::totals)[1]; }  // log|Φ| of the rows
  T* row(MomentsRow which) const { return &packed(width() + extra_rows + Index(which), 0); }

  void move_shift(const T* to) const;
  void recentre() const;
  void discount(const T& factor) const;
  void merge(const Moments& other) const;                     // other is lost
  void add_row(const RowLoader<T>& loader, Index row) const;  // a row of the loaded block
};

// out = moments of the rows, after `earlier` if there is one. Returns whether they are finite,
// which they are not if the rows hold a NaN or an infinity.
bool absorb(const std::optional<Stack>& earlier, const Rows& rows, const Shape& batch, double* out);

// The same without `earlier`, and in one pass over blocks of rows.
bool summarise(const Rows& rows, const Shape& batch, double* out);

// The moments after each row. Before each row, all earlier ones are discounted by `forget`.
void scan(const Stack& earlier, const Rows& rows, double forget, const Shape& batch, double* out);

// out = discount · first + second. It may be the memory of first.
void merge(const Stack& first, const Stack& discount, const Stack& second, const Shape& batch,
           double* out);

// out = whole - part. Fails if that leaves a relative error above 1e-8.
void remove(const Stack& whole, const Stack& part, const Shape& batch, double* out);

// A column whose distance from the span of the earlier ones is below this share of the numbers that
// went into it is taken to lie in that span.
inline constexpr double rank_tolerance = 0x1p-45;

}  // namespace conjugant
