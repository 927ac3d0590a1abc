#include "conjugant/math/orthogonal.hpp"

#include <span>

#include "conjugant/runtime/groups.hpp"
#include "conjugant/runtime/transpose.hpp"

namespace conjugant {
namespace {

template <class T>
struct Rotation {
  T cosine, sine;

  template <class U>
  CONJUGANT_INLINE void apply(U& kept, U& other) const {
    const U old = kept;
    kept = cosine * old + sine * other;
    other = cosine * other - sine * old;
  }
};

// The columns of z that may be other than 0 in row j.
CONJUGANT_INLINE std::pair<Index, Index> columns_in_row(Index j, Index n, Index cols, Fill fill) {
  if (fill == Fill::lower) return {0, std::min(j + 1 + std::max<Index>(cols - n, 0), cols)};
  return {fill == Fill::upper ? j : 0, cols};
}

// Rotates row j of z into Lⱼⱼ. It calls use(k, rotation) for each column k that takes part, which
// must do the same to the rows below.
template <class T, class Use>
CONJUGANT_INLINE void rotate_into_pivot(const Matrix<T>& lower, const Matrix<T>& z, Index j,
                                        Fill fill, T* added, Use use) {
  const auto [first, end] = columns_in_row(j, lower.rows, z.cols, fill);
  T& diagonal = lower.data[j * lower.col_stride + j];
  const T* const row = z.data + j;
  const Index stride = z.col_stride;
  // A power of two keeps the squares in range. The running sum is all that links the rotations.
  T largest = diagonal, scale = 1.0, gain = 0.0;
  for (Index k = first; k < end; ++k) largest = max(largest, abs(row[k * stride]));
  const bool is_scaled = !all((largest > 1e-100 || largest == 0.0) && largest < 1e100);
  if (is_scaled) scale = select(largest > 1e-100, select(largest < 1e100, 1.0, 0x1p-600), 0x1p600);
  T norm = scale * diagonal;
  const T start = norm * norm;
  for (Index k = first; k < end; ++k) {
    const T pivot = scale * row[k * stride];
    gain += pivot * pivot;
    const auto idle = pivot == 0.0 || start + gain < 1e-290;
    if (all(idle)) continue;
    const T grown = sqrt<T>(start + gain), inverse = 1.0 / grown;
    Rotation<T> rotation{norm * inverse, pivot * inverse};
    if (any(idle)) [[unlikely]] {
      rotation = {select(idle, 1.0, rotation.cosine), select(idle, 0.0, rotation.sine)};
      norm = select(idle, norm, grown);
    } else {
      norm = grown;
    }
    use(k, rotation);
  }
  diagonal = is_scaled ? norm / scale : norm;
  if (added) added[j] = is_scaled ? gain / scale / scale : gain;
}

// The columns of L before `end`, one at a time.
template <class T>
void rotate_columns(const Matrix<T>& lower, const Matrix<T>& z, Fill fill, T* added, Index end) {
  for (Index j = 0; j < end; ++j) {
    if (j % 32 == 31) check_interrupt();
    T* __restrict const column = lower.data + j * lower.col_stride;
    rotate_into_pivot(lower, z, j, fill, added, [&](Index k, Rotation<T> turn) CONJUGANT_LAMBDA {
      T* __restrict const other = z.data + k * z.col_stride;
      const Index last = fill == Fill::upper ? k + 1 : lower.rows;
      for (Index i = j + 1; i < last; ++i) turn.apply(column[i], other[i]);
    });
  }
}

// For one large matrix: finds the rotations of a few columns of L, and then runs them over strips
// of the rows below, which stay in registers.
class Panels {
 public:
  static constexpr int W = register_width;

  Panels(const Matrix<double>& lower, const Matrix<double>& z, Fill fill)
      : lower_(lower), z_(z), fill_(fill), steps_(arena_.matrix<Step>(z.cols).data) {}

  // Columns [j, j + W), below which the rows must fill whole registers.
  void rotate(Index j, double* added) {
    const Index first = columns_in_row(j, lower_.rows, z_.cols, fill_).first,
                end = columns_in_row(j + W - 1, lower_.rows, z_.cols, fill_).second;
    for (Index k = first; k < end; ++k) {
      steps_[k].column = nullptr;
      for (auto& turn : steps_[k].turns) turn = {1, 0};
    }
    CONJUGANT_UNROLL
    for (int c = 0; c < W; ++c) {
      double* const column = lower_.data + (j + c) * lower_.col_stride + j;
      double kept[W];
      CONJUGANT_UNROLL
      for (int i = c + 1; i < W; ++i) kept[i] = column[i];
      const auto note = [&](Index k, Rotation<double> turn) CONJUGANT_LAMBDA {
        double* const other = steps_[k].column = z_.data + k * z_.col_stride;
        steps_[k].turns[c] = turn;
        CONJUGANT_UNROLL
        for (int i = c + 1; i < W; ++i) turn.apply(kept[i], other[j + i]);
      };
      rotate_into_pivot(lower_, z_, j + c, fill_, added, note);
      CONJUGANT_UNROLL
      for (int i = c + 1; i < W; ++i) column[i] = kept[i];
    }
    Index count = 0;
    for (Index k = first; k < end; ++k)
      if (steps_[k].column && count++ != k) steps_[count - 1] = steps_[k];
    // A few columns of z at a time, so that the processor sees them read in order.
    for (const Step* step = steps_; step < steps_ + count; step += steps_at_once) {
      const std::span<const Step> steps(step, std::min(steps_at_once, steps_ + count - step));
      const Index last_column = (steps.back().column - z_.data) / z_.col_stride,
                  bottom = fill_ == Fill::upper ? last_column + 1 : lower_.rows;
      Index i = j + W;
      for (; i + W < bottom; i += 2 * W) run_strip<Pack<double, 2>>(steps, j, i);
      if (i < bottom) run_strip<Lane>(steps, j, i);
    }
  }

 private:
  static constexpr Index steps_at_once = 8;
  struct Step {
    double* column;  // of z
    Rotation<double> turns[W];
  };

  template <class Strip>
  CONJUGANT_INLINE void run_strip(std::span<const Step> steps, Index j, Index i) const {
    const auto load = [](const double* from) CONJUGANT_LAMBDA {
      return Strip::from_parts([&](int k) { return registers::load(from + k * W); });
    };
    const auto store = [](const Strip& x, double* to) CONJUGANT_LAMBDA {
      for (int k = 0; k < lane_count<Strip> / W; ++k) registers::store(x.part[k], to + k * W);
    };
    Strip kept[W];
    CONJUGANT_UNROLL
    for (int c = 0; c < W; ++c) kept[c] = load(&lower_(i, j + c));
    for (const Step& step : steps) {
      Strip other = load(step.column + i);
      CONJUGANT_UNROLL
      for (int c = 0; c < W; ++c) step.turns[c].apply(kept[c], other);
      store(other, step.column + i);
    }
    CONJUGANT_UNROLL
    for (int c = 0; c < W; ++c) store(kept[c], &lower_(i, j + c));
  }

  const Matrix<double> lower_, z_;
  const Fill fill_;
  Arena arena_;
  Step* const steps_;
};

}  // namespace

template <class T>
void absorb_by_reflections(const Matrix<T>& lower, const Matrix<T>& z) {
  const Index count = z.cols;
  for (Index j = 0; j < lower.rows; ++j) {
    if (j % 32 == 31) check_interrupt();
    // Reflect (Lⱼⱼ, zⱼ) onto (-norm, 0) with the vector (head, zⱼ), then flip the sign of column j.
    const T* const pivot = &z(j, 0);
    const T norm = sqrt<T>(square(lower(j, j)) + dot(pivot, pivot, count)),
            head = lower(j, j) + norm;
    // Past the rank of z, each column holds only the rounding of the last, until that underflows.
    const T weight = select(norm * head > 1e-305, 1.0 / (norm * head), 0.0);
    lower(j, j) = norm;
    for (Index i = j + 1; i < lower.rows; ++i) {
      T* const row = &z(i, 0);
      const T along = (head * lower(i, j) + dot(pivot, row, count)) * weight;
      lower(i, j) = along * head - lower(i, j);
      for (Index k = 0; k < count; ++k) row[k] -= along * pivot[k];
    }
  }
}

template <class T>
void absorb_by_rotations(const Matrix<T>& lower, const Matrix<T>& z, Fill fill, T* added) {
  const Index n = lower.rows;
  rotate_columns(lower, z, fill, added, is_scalar<T> ? n % Panels::W : n);
  if constexpr (is_scalar<T>) {
    Panels panels(lower, z, fill);
    for (Index j = n % Panels::W; j < n; j += Panels::W) {
      if (n - j > 64) check_interrupt();
      panels.rotate(j, added);
    }
  }
}

void lower_roots(const Stack& z, double* out) {
  const Index n = z.rows;
  for_each_group(z.batch, {z.size() + n * n, 4.0 * double(n * z.size())},
                 [&]<class T>(Group<T>& group) {
                   const Input<T> input(group, z);
                   // Rotations are blocked and pass over zeros, but take a root for each entry.
                   const bool rotates = is_scalar<T> && n >= (z.cols <= 2 * n ? 48 : 200);
                   const Matrix<T> lower = group.matrix(n, n),
                                   turned = group.matrix(rotates ? n + z.cols : 0, n).transposed();
                   while (group.next()) {
                     if (rotates) {
                       const Matrix<T> root = turned.block(0, 0, n, n),
                                       columns = turned.block(0, n, n, z.cols);
                       fill(root, 0.0), copy(input.load(), columns);
                       absorb_by_rotations(root, columns);
                       copy(root, lower);
                     } else {
                       fill(lower, 0.0);
                       absorb_by_reflections(lower, input.load());
                     }
                     group.store(lower, out);
                   }
                 });
}

#define INSTANTIATE(T)                                                     \
  template void absorb_by_reflections(const Matrix<T>&, const Matrix<T>&); \
  template void absorb_by_rotations(const Matrix<T>&, const Matrix<T>&, Fill, T*);
CONJUGANT_FOR_EACH_NUMBER(INSTANTIATE)

}  // namespace conjugant
