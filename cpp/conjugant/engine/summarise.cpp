// The moments of many rows. Cross-products are three times as fast as Householder's reflections and
// square the condition number, so each data set gets the fastest way that its own condition allows.
#include "conjugant/engine/moments.hpp"
#include "conjugant/engine/row_products.hpp"

namespace conjugant {
namespace {

// Cross-products lose a factor of the largest variance inflation in [1 X Y]; QR loses its root. A
// second pass repairs that loss, as long as the first has kept a few digits.
constexpr double inflation_for_one_pass = 1000, inflation_for_two_passes = 1e10;

template <class T>
class Summariser {
 public:
  Summariser(Group<T>& group, const Rows& rows)
      : group_(group),
        rows_(rows),
        m_(rows.width()),
        loader_(group, rows,
                is_scalar<T>         ? 256
                : rows.length() > 64 ? 32
                                     : 64),
        result_{group.matrix(m_ + Moments<T>::extra_rows, m_)},
        gram_(group.arena, group.zeros(m_, m_)),
        second_(group.arena, group.matrix(m_, m_)),
        scratch_(group.zeros(m_, m_)),
        columns_(group.matrix(m_, loader_.block)),
        squares_(group.matrix(m_)) {
    if (RowProducts::suits(rows)) by_rows_.emplace(group.arena, rows, group.batch);
  }

  const Matrix<T>& operator()() {
    fill(result_.packed, 0.0);
    if (rows_.length() == 0) return result_.packed;
    const T inflation = by_cross_products();
    const MaskOf<T> is_sound = inflation < inflation_for_two_passes;
    if (const auto needed = is_sound && inflation >= inflation_for_one_pass; any(needed))
      refine(needed);
    if (!all(is_sound)) by_orthogonal_steps(is_sound);
    result_.recentre();
    return result_.packed;
  }

 private:
  // The mean of the first block that has any mass. It is exact for a constant column.
  void choose_shift(Index length) const {
    T mass = 0.0, *const shift = result_.shift(), *const sums = squares_.data;
    const auto is_open = result_.count() == 0.0;
    for (Index j = 1; j < m_; ++j)
      shift[j] = select(is_open, loader_.entry(0, j), shift[j]), sums[j] = 0.0;
    T heaviest = loader_.masses[0];
    for (Index i = 1; i < length && !rows_.are_plain(); ++i) {
      const auto outweighs = is_open && loader_.masses[i] > heaviest;
      if (!any(outweighs)) continue;
      heaviest = max(heaviest, loader_.masses[i]);
      for (Index j = 1; j < m_; ++j) shift[j] = select(outweighs, loader_.entry(i, j), shift[j]);
    }
    const Matrix<T> z =
        loader_.centred(shift, 0, rows_.are_plain() ? std::min(length, rows_for_shift) : length);
    for (Index i = 0; i < z.rows; ++i) {
      mass += square(z(i, 0));
      for (Index j = 1; j < m_; ++j) sums[j] += z(i, 0) * z(i, j);
    }
    const T inverse = select(is_open && mass > 1e-300, rows_.constant / mass, 0.0);
    for (Index j = 1; j < m_; ++j) shift[j] += sums[j] * inverse;
  }

  void find_products_in_lanes() {
    loader_.for_each_block([&](Index first, Index length) {
      if (rows_.constant != 0 && any(result_.count() == 0.0)) choose_shift(length);
      if (rows_.are_plain()) result_.count() += double(length);
      for (Index i = 0; i < length && !rows_.are_plain(); ++i)
        result_.count() += loader_.counts[i], result_.log_det() += loader_.log_dets[i];
      add_products(loader_.centred(result_.shift(), 0, length).transposed(), first, gram_.lower);
    });
  }

  // Of the block that starts at row `first`.
  void add_products(const Matrix<T>& z, Index first, const Matrix<T>& total) {
    loader_.look_ahead(first + z.cols, ahead_);
    gram(z, first == 0 ? total : scratch_, Fill::full, &ahead_);
    if (first > 0) add_lower(scratch_, total);
  }

  void find_products_by_rows() {
    result_.count() = double(rows_.length());
    const Matrix<double> products = by_rows_->products();
    const Matrix<T> total = gram_.lower;
    for (Index item = 0; item < lane_count<T>; ++item) {
      if (item < group_.count) by_rows_->find(group_.first + item);
      for (Index i = 0, m = m_; i < m; ++i) {
        if (i > 0) lanes(result_.shift()[i])[item] = by_rows_->shift()[i];
        double* const to = lanes(total(i, 0)) + item;
        const double* const from = &products(i, 0);
        CONJUGANT_UNROLL_BY(1)
        for (Index j = 0; j <= i; ++j) to[j * lane_count<T>] = from[j];
      }
    }
  }

  // Returns a bound on the variance inflation, which is infinite if the factorisation fails.
  T by_cross_products() {
    by_rows_ ? find_products_by_rows() : find_products_in_lanes();
    const Matrix<T>& total = gram_.lower;
    if (rows_.constant == 0) total[0] = 1.0;  // a stand-in, so that the factorisation goes on
    for (Index j = 0; j < m_; ++j) squares_[j] = total(j, j);
    gram_.factor();
    T bound = 1.0;  // 1 / |the correlation matrix|
    auto is_ordinary = total(m_ - 1, m_ - 1) > 0.0;
    for (Index j = 0; j < m_; ++j) {
      for (Index i = j; i < m_; ++i) result_.lower()(i, j) = total(i, j);
      bound *= squares_[j] * square(gram_.inverse_diagonal[j]);
      is_ordinary = is_ordinary && squares_[j] > 1e-280;
    }
    if (rows_.constant == 0) result_.packed[0] = 0.0;
    if (const auto suffices = bound < inflation_for_one_pass; !all(suffices))
      bound = select(suffices, bound, largest_inflation());
    return select(is_ordinary, bound, infinity);
  }

  T largest_inflation() const {
    gram_.write_inverse(scratch_);
    T largest = 0.0;
    for (Index j = 0; j < m_; ++j) {
      T inflation = 0.0;
      for (Index i = j; i < m_; ++i) inflation += square(scratch_(i, j));
      inflation *= squares_[j];
      largest = select(inflation < infinity, max(largest, inflation), infinity);
    }
    return largest;
  }

  // CholeskyQR2: the rows, whitened by the first factor, are nearly orthogonal. The factor of their
  // cross-products corrects it.
  void refine(const MaskOf<T>& needed) {
    const Matrix<T>& total = second_.lower;
    fill(total, 0.0);
    loader_.for_each_block([&](Index first, Index length) {
      const Matrix<T> z = loader_.centred(result_.shift(), 0, length).transposed();
      solve_lower(gram_.triangle(), z);
      add_products(z, first, total);
    });
    if (rows_.constant == 0) total[0] = 1.0;
    second_.factor();
    multiply_lower(gram_.triangle(), total, Fill::lower);
    if (rows_.constant == 0) total[0] = 0.0;
    for (Index i = 0; i < m_; ++i)
      for (Index j = 0; j <= i; ++j)
        result_.lower()(i, j) = select(needed, total(i, j), result_.lower()(i, j));
  }

  // Replaces the factor in the lanes that are not accurate.
  void by_orthogonal_steps(const MaskOf<T>& accurate) {
    const Matrix<T> lower = scratch_.transposed();
    fill(lower, 0.0);
    loader_.for_each_block([&](Index, Index length) {
      const Matrix<T> z = loader_.centred(result_.shift(), 0, length);
      auto moderate = z[0] == z[0];  // reflections square the entries
      for (Index j = 0; j < m_; ++j) {
        T largest = lower(j, j);
        for (Index i = 0; i < z.rows; ++i) largest = max(largest, abs(columns_(j, i) = z(i, j)));
        moderate = moderate && (largest == 0.0 || largest > 1e-120) && squares_[j] < 1e280;
      }
      if (all(moderate) && rows_.are_plain())
        absorb_by_reflections(lower, columns_.block(0, 0, m_, z.rows));
      else absorb_by_rotations(lower, z.transposed());
    });
    for_each_entry(lower, [&](Index i, Index j) {
      result_.lower()(i, j) = select(accurate, result_.lower()(i, j), lower(i, j));
    });
  }

  const Group<T>& group_;
  const Rows& rows_;
  const Index m_;
  std::optional<RowProducts> by_rows_;
  Lookahead ahead_;
  RowLoader<T> loader_;
  const Moments<T> result_;
  const CholeskyFactor<T> gram_, second_;
  const Matrix<T> scratch_, columns_, squares_;
};

bool summarise_each(const Rows& rows, const Shape& batch, double* out) {
  const Index m = rows.width(), size = (m + Moments<double>::extra_rows) * m;
  std::atomic<bool> is_finite = true;
  for_each_narrow_group(batch, {3 * m * (m + 64), double((rows.length() + m) * m * (m + 16)) / 2},
                        [&]<class T>(Group<T>& group) {
                          Summariser<T> summariser(group, rows);
                          while (group.next()) {
                            group.store(summariser(), out);
                            if (!all_finite(out + group.first * size, group.count * size))
                              is_finite = false;
                          }
                        });
  return is_finite;
}

// The rows as `count` segments of `length`, along a new first axis before `ndim` batch axes.
Stack segmented(Stack stack, Index count, Index length, Index overlap, std::size_t ndim) {
  const std::size_t missing = ndim + 1 - stack.batch.size();
  stack.batch.insert(stack.batch.begin(), missing, 1);
  stack.batch_strides.insert(stack.batch_strides.begin(), missing, length * stack.row_stride);
  stack.batch[0] = count;
  stack.rows = length + overlap;
  return stack;
}

}  // namespace

// A few tall data sets become a batch of segments, which fills the lanes and the threads. Their
// number depends on the sizes alone.
bool summarise(const Rows& rows, const Shape& batch, double* out) {
  const Index n = rows.length(), m = rows.width(), items = item_count(batch),
              height = m + Moments<double>::extra_rows;
  if (items >= 16 || items == 0 || n < 128 * std::max<Index>(m, 8))
    return summarise_each(rows, batch, out);
  const Index longest = std::max<Index>(4096, 256 * m);
  const Index segments = 8 * std::min<Index>(1 + n / (8 * longest), 32), length = n / segments;
  const Index size = items * height * m;
  std::vector<double> parts((segments + 1) * size);
  Shape shape = batch;
  shape.insert(shape.begin(), segments);
  summarise_each(rows.map([&](const Stack& s) {
    return segmented(s, segments, length, rows.overlap(), batch.size());
  }),
                 shape, parts.data());
  summarise_each(rows.map([&](const Stack& s) {
    return s.row_range(segments * length, n % segments + rows.overlap());
  }),
                 batch, &parts[segments * size]);
  const double one = 1;
  for (Index left = segments + 1; left > 1; left -= left / 2) {
    const Shape pairs{left / 2 * items};
    merge(Stack::of(parts.data(), pairs, height, m), Stack::of(&one, {}),
          Stack::of(&parts[(left - left / 2) * size], pairs, height, m), pairs, parts.data());
  }
  std::copy_n(parts.data(), size, out);
  return all_finite(out, size);
}

}  // namespace conjugant
