#include "conjugant/engine/moments.hpp"

namespace conjugant {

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
void Moments<T>::add_row(const RowLoader<T>& loader, Index row) const {
  const auto outweighs = loader.entry(row, 0) * loader.masses[row] > packed[0] * packed[0];
  if (any(outweighs)) {
    for (Index j = 1; j < width(); ++j) {
      const T to = select(outweighs, loader.entry(row, j), shift()[j]);
      packed(0, j) += packed[0] * (shift()[j] - to);
      shift()[j] = to;
    }
  }
  absorb_by_rotations(lower(), loader.centred(shift(), row, 1).transposed());
  count() += loader.counts[row];
  log_det() += loader.log_dets[row];
  recentre();
}

void scan(const Stack& earlier, const Rows& rows, double forget, const Shape& batch, double* out) {
  const Index n = rows.length(), size = earlier.size();
  for_each_narrow_group(batch, {size, 4.0 * double(n * size)}, [&]<class T>(Group<T>& group) {
    const Input<T> input(group, earlier);
    RowLoader<T> loader(group, rows, 16);
    while (group.next()) {
      const Moments<T> moments{input.load()};
      loader.for_each_block([&](Index first, Index length) {
        for (Index row = 0; row < length; ++row) {
          moments.discount(forget);
          moments.add_row(loader, row);
          for (Index i = 0; i < group.count; ++i) {
            double* const to = out + ((group.first + i) * n + first + row) * size;
            for (Index e = 0; e < size; ++e) to[e] = lanes(moments.packed[e])[i];
          }
        }
      });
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

bool absorb(const std::optional<Stack>& earlier, const Rows& rows, const Shape& batch,
            double* out) {
  const Index m = rows.width(), size = (m + Moments<double>::extra_rows) * m;
  if (!earlier) return summarise(rows, batch, out);
  if (rows.length() > 4) {
    const double one = 1;
    summarise(rows, batch, out);
    merge(Stack::of(out, batch, earlier->rows, m), Stack::of(&one, {}), *earlier, batch, out);
    return all_finite(out, item_count(batch) * size);
  }
  for_each_narrow_group(batch, {size, 10.0 * double(size)}, [&]<class T>(Group<T>& group) {
    const Input<T> input(group, *earlier);
    RowLoader<T> loader(group, rows, 4);
    while (group.next()) {
      const Moments<T> moments{input.load()};
      loader.for_each_block([&](Index, Index length) {
        for (Index row = 0; row < length; ++row) moments.add_row(loader, row);
      });
      group.store(moments.packed, out);
    }
  });
  return all_finite(out, item_count(batch) * size);
}

template struct Moments<Lane>;
template struct Moments<double>;

}  // namespace conjugant
