#include "conjugant/models/moments.hpp"

#include <numeric>

namespace conjugant {

template <class T>
RowLoader<T>::RowLoader(Group<T>& group, const Rows& rows, Index capacity)
    : masses(group.matrix(capacity)),
      group_(group),
      rows_(rows),
      buffer_(group.matrix(capacity, rows.width())),
      values_(group.matrix(capacity, rows.width())) {
  fill(masses, 1.0);
}

template <class T>
const T* RowLoader<T>::read(const Stack& stack, Index first, Index length) {
  Reader(stack, group_.batch).load_rows(group_.first, group_.count, first, length, buffer_.data);
  return buffer_.data;
}

template <class T>
Matrix<T> RowLoader<T>::load(Index first, Index length) {
  const Matrix<T> z = values_.block(0, 0, length, values_.cols);
  for (Index i = 0; i < length; ++i) z(i, 0) = rows_.constant;
  Index column = 1;
  for (const Stack* part : {&rows_.x, &rows_.y}) {
    const Index cols = part->cols;
    if (cols == 0) continue;
    const T* __restrict from = read(*part, first, length);
    for (Index i = 0; i < length; ++i) {
      T* __restrict to = &z(i, column);
      CONJUGANT_UNROLL_BY(2)
      for (Index j = 0; j < cols; ++j) to[j] = *from++;
    }
    column += cols;
  }
  count = double(length), log_det = 0.0;
  if (rows_.counts) {
    std::copy_n(read(*rows_.counts, first, length), length, masses.data);
    count = std::accumulate(masses.data, masses.data + length, T(0.0));
  }
  if (rows_.weights) {
    const T* weights = read(*rows_.weights, first, length);
    for (Index i = 0; i < length; ++i) {
      const T repeats = rows_.counts ? masses[i] : 1.0;
      log_det -= repeats * log(weights[i]);
      masses[i] = repeats * weights[i];
    }
  }
  return z;
}

template <class T>
void RowLoader<T>::centre(const Matrix<T>& z, const T* __restrict shift) const {
  const Index rows = z.rows, cols = z.cols;
  for (Index i = 0; i < rows; ++i) {
    T* __restrict const row = &z(i, 0);
    if (rows_.constant != 0) {
      CONJUGANT_UNROLL_BY(2)
      for (Index j = 1; j < cols; ++j) row[j] -= shift[j];
    }
    if (!rows_.weights && !rows_.counts) continue;
    const T root = sqrt(masses[i]);
    for (Index j = 0; j < cols; ++j) row[j] *= root;
  }
}

template <class T>
void Moments<T>::move_shift(const T* to) const {
  for (Index j = 1; j < width(); ++j) {
    packed(0, j) += packed[0] * (shift()[j] - to[j]);
    shift()[j] = to[j];
  }
}

template <class T>
void Moments<T>::recentre() const {
  const T inverse = select(packed[0] > 1e-300, 1.0 / packed[0], 0.0);
  for (Index j = 1; j < width(); ++j) {
    const T mean = shift()[j] + packed(0, j) * inverse;
    packed(0, j) += packed[0] * (shift()[j] - mean);  // keeps what the rounded mean cannot hold
    shift()[j] = mean;
  }
}

template <class T>
void Moments<T>::discount(const T& factor) const {
  if (all(factor == 1.0)) return;
  const T root = sqrt(factor);
  for (Index e = 0; e < width() * width(); ++e) packed[e] *= root;
  for (Index j = 0; j < width(); ++j) cancelled()[j] *= factor;
  count() *= factor;
  log_det() *= factor;
}

template <class T>
void Moments<T>::merge(const Moments& other) const {
  // Both move to the shift of the heavier one. The other's row of cancellations is free to hold it.
  T* const common = other.cancelled();
  for (Index j = 0; j < width(); ++j) {
    cancelled()[j] += common[j];
    common[j] = select(packed[0] >= other.packed[0], shift()[j], other.shift()[j]);
  }
  move_shift(common);
  other.move_shift(common);
  absorb_by_rotations(lower(), other.lower(), Fill::lower);
  count() += other.count();
  log_det() += other.log_det();
  recentre();
}

template <class T>
void Moments<T>::add_row(RowLoader<T>& loader, Index row) const {
  const Matrix<T> z = loader.load(row, 1);
  const auto outweighs = z[0] * loader.masses[0] > packed[0] * packed[0];
  if (any(outweighs)) {
    for (Index j = 1; j < width(); ++j) {
      const T to = select(outweighs, z[j], shift()[j]);
      packed(0, j) += packed[0] * (shift()[j] - to);
      shift()[j] = to;
    }
  }
  loader.centre(z, shift());
  absorb_by_rotations(lower(), z.transposed());
  count() += loader.count;
  log_det() += loader.log_det;
  recentre();
}

void scan(const Stack& earlier, const Rows& rows, double forget, const Shape& batch, double* out) {
  const Index n = rows.length(), size = earlier.size();
  for_each_narrow_group(batch, {size, 4.0 * double(n * size)}, [&]<class T>(Group<T>& group) {
    const Input<T> input(group, earlier);
    RowLoader<T> loader(group, rows, 1);
    while (group.next()) {
      const Moments<T> moments{input.load()};
      for (Index row = 0; row < n; ++row) {
        if (row % 256 == 255) check_interrupt();
        moments.discount(forget);
        moments.add_row(loader, row);
        for (Index i = 0; i < group.count; ++i) {
          double* const to = out + ((group.first + i) * n + row) * size;
          for (Index e = 0; e < size; ++e) to[e] = lanes(moments.packed[e])[i];
        }
      }
    }
  });
}

void merge(const Stack& first, const Stack& discount, const Stack& second, const Shape& batch,
           double* out) {
  for_each_narrow_group(batch, {2 * first.size(), double(first.size() * first.cols)},
                        [&]<class T>(Group<T>& group) {
                          const Input<T> one(group, first), two(group, second);
                          ScalarParameter<T> factor(group, discount);
                          while (group.next()) {
                            const Moments<T> moments{one.load()};
                            moments.discount(factor.load());
                            moments.merge({two.load()});
                            group.store(moments.packed, out);
                          }
                        });
}

void absorb(const std::optional<Stack>& earlier, const Rows& rows, const Shape& batch,
            double* out) {
  const Index m = rows.width(), size = (m + Moments<double>::extra_rows) * m;
  if (!earlier || rows.length() > 4) {
    summarise(rows, batch, out);
    const double one = 1;
    if (earlier)
      merge(Stack::of(out, batch, earlier->rows, m), Stack::of(&one, {}), *earlier, batch, out);
    return;
  }
  for_each_narrow_group(batch, {size, 10.0 * double(size)}, [&]<class T>(Group<T>& group) {
    const Input<T> input(group, *earlier);
    RowLoader<T> loader(group, rows, 1);
    while (group.next()) {
      const Moments<T> moments{input.load()};
      for (Index row = 0; row < rows.length(); ++row) moments.add_row(loader, row);
      group.store(moments.packed, out);
    }
  });
}

template class RowLoader<Lane>;
template class RowLoader<double>;
template struct Moments<Lane>;
template struct Moments<double>;

}  // namespace conjugant
