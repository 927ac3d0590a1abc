// Rows of data, and the loader that brings them into lanes.
#pragma once

#include <optional>

#include "conjugant/math/elementary.hpp"
#include "conjugant/runtime/groups.hpp"
#include "conjugant/runtime/lookahead.hpp"

namespace conjugant {

// With optional weights (the row has covariance Σ/w) and counts (it is repeated).
struct Rows {
  Stack x, y;                            // n × q and n × p
  std::optional<Stack> weights, counts;  // n × 1
  double constant = 1;                   // the first column; with 0, nothing is shifted
  // With ±1, the rows are (the next ± this)/2, as a Markov series needs. They must then be plain.
  double pairing = 0;

  Index overlap() const { return pairing != 0; }
  Index length() const { return std::max<Index>(y.rows - overlap(), 0); }
  Index width() const { return 1 + x.cols + y.cols; }
  bool are_plain() const { return !weights && !counts; }
  template <class F>
  Rows map(F f) const {
    return {f(x),
            f(y),
            weights ? std::optional(f(*weights)) : weights,
            counts ? std::optional(f(*counts)) : counts,
            constant,
            pairing};
  }
};

template <class T>
CONJUGANT_INLINE T paired(const T& row, const T& next, double pairing) {
  return 0.5 * next + (0.5 * pairing) * row;
}

// Plain rows are shifted by the mean of the first so many.
inline constexpr Index rows_for_shift = 8;

// Holds a block of rows of a group's items at a time.
template <class T>
class RowLoader {
 public:
  RowLoader(Group<T>& group, const Rows& rows, Index capacity)
      : block(std::clamp<Index>(rows.length(), 1, capacity)),
        masses(group.matrix(block)),
        counts(group.matrix(block)),
        log_dets(group.zeros(block)),
        group_(group),
        rows_(rows),
        x_(group.matrix(block + 1, rows.x.cols)),
        y_(group.matrix(block + 1, rows.y.cols)),
        values_(group.matrix(block, rows.width())) {
    fill(masses, 1.0), fill(counts, 1.0);
  }

  // Loads each block, and calls f(its first row, its length).
  template <class F>
  CONJUGANT_INLINE void for_each_block(F f) {
    for (Index first = 0, blocks = 1; first < rows_.length(); first += block, ++blocks) {
      if (blocks % (values_.cols > 100 ? 1 : 32) == 0) check_interrupt();
      const Index length = std::min(block, rows_.length() - first);
      load(first, length);
      f(first, length);
    }
  }

  // Entry j of the block's row i, which is [constant, x, y].
  T entry(Index i, Index j) const {
    return j == 0 ? rows_.constant : j <= x_.cols ? x_(i, j - 1) : y_(i, j - 1 - x_.cols);
  }

  // √(weight · count) · (row - shift) for these rows of the block. The constant is never shifted.
  Matrix<T> centred(const T* __restrict shift, Index first, Index length) const {
    const Index q = x_.cols, p = y_.cols;
    const T* __restrict x = &x_(first, 0);
    const T* __restrict y = &y_(first, 0);
    T* __restrict to = values_.data;
    for (Index i = 0; i < length; ++i) {
      *to++ = rows_.constant;
      CONJUGANT_UNROLL_BY(2)
      for (Index j = 1; j <= q; ++j) *to++ = *x++ - shift[j];
      CONJUGANT_UNROLL_BY(2)
      for (Index j = 1; j <= p; ++j) *to++ = *y++ - shift[q + j];
    }
    for (Index i = 0; i < length && !rows_.are_plain(); ++i) {
      const T root = sqrt(masses[first + i]);
      for (Index j = 0; j < values_.cols; ++j) values_(i, j) *= root;
    }
    return values_.block(0, 0, length, values_.cols);
  }

  // The block that starts at this row, or after the last block the next group's first.
  void look_ahead(Index row, Lookahead& ahead) const {
    const bool is_last = row >= rows_.length();
    const Index first = group_.first + (is_last ? group_.count : 0), top = is_last ? 0 : row;
    const Index end = std::min(first + group_.count, item_count(group_.batch));
    ahead.clear();
    for (const Stack* part : {&rows_.y, &rows_.x}) {
      const Reader reader(*part, group_.batch);
      if (part->cols == 0 || !part->has_contiguous_items()) continue;
      for (Index item = end - 1; item >= first; --item)
        ahead.add(reader.address(item) + top * part->row_stride,
                  8 * part->cols * std::min(block, rows_.length() - top));
    }
  }

  const Index block;
  // For each row of the block: weight · count, the count, and its part of log|Φ|.
  const Matrix<T> masses, counts, log_dets;

 private:
  void load(Index first, Index length) const {
    const auto read = [&](const Stack& stack, const Matrix<T>& to) {
      Reader(stack, group_.batch)
          .load_rows(group_.first, group_.count, first, length + rows_.overlap(), to.data);
      for (Index e = 0; rows_.overlap() && e < length * to.cols; ++e)
        to[e] = paired(to[e], to[e + to.cols], rows_.pairing);
    };
    if (x_.cols > 0) read(rows_.x, x_);
    read(rows_.y, y_);
    if (rows_.counts) read(*rows_.counts, counts), std::copy_n(counts.data, length, masses.data);
    for (Index i = 0; rows_.counts && i < length;
         ++i) {  // a row that is left out may hold anything
      const auto is_out = counts[i] == 0.0;
      if (!any(is_out)) continue;
      for (Index j = 0; j < x_.cols; ++j) x_(i, j) = select(is_out, 0.0, x_(i, j));
      for (Index j = 0; j < y_.cols; ++j) y_(i, j) = select(is_out, 0.0, y_(i, j));
    }
    if (!rows_.weights) return;
    read(*rows_.weights, masses);
    for (Index i = 0; i < length; ++i)
      log_dets[i] = -counts[i] * log(masses[i]), masses[i] *= counts[i];
  }

  const Group<T>& group_;
  const Rows& rows_;
  const Matrix<T> x_, y_, values_;
};

}  // namespace conjugant
