// The triangular operations on one large matrix, in parts of a fixed size. The threads share them
// out, and Ctrl-C is heard between them.
#include "conjugant/math/eigen.hpp"
#include "conjugant/math/triangular.hpp"
#include "conjugant/runtime/stack.hpp"
#include "conjugant/runtime/threads.hpp"
// clang-format off
#include <Eigen/Cholesky>
// clang-format on

namespace conjugant {
namespace {

using Eigen::Lower;
using Eigen::Upper;

// A panel has about 10⁸ operations, or 96 columns.
Index panel_width(Index operations_each, Fill fill) {
  return fill == Fill::lower ? 96 : std::max<Index>(96, 100'000'000 / (operations_each + 1));
}

// Calls f(first, size) for the panels of [0, count), in turn.
template <class F>
void for_panels(Index count, Index width, F f) {
  for (Index first = 0; first < count; first += width) {
    if (first > 0) check_interrupt();
    f(first, std::min(width, count - first));
  }
}

bool is_column_major(const Matrix<double>& x) {
  return x.row_stride == 1 && x.col_stride >= x.rows;
}

// Calls f(0), ..., f(count - 1), on the threads if each has work enough to repay waking them.
template <class F>
void share_out(Index count, Index operations, F f) {
  if (operations > 2'000'000) return parallel_for(count, f);
  for (Index i = 0; i < count; ++i) f(i);
}

// Calls apply(L, strip) for strips of the columns of x, each with one column in each lane, less the
// zero rows of a triangular x. The lane kernels are faster than Eigen's triangular ones.
template <class Apply>
void for_strips(const Triangle<double>& l, const Matrix<double>& x, Fill fill, Apply apply) {
  constexpr Index width = lane_count<Wide>;
  share_out((x.cols + width - 1) / width, x.rows * x.size() / 2, [&](Index number) {
    const Index first = number * width, top = fill == Fill::lower ? first : 0;
    const Matrix<double> part = x.block(top, first, x.rows - top, std::min(width, x.cols - first));
    Arena arena;
    const Matrix<Wide> strip = arena.matrix<Wide>(part.rows);
    const Stack columns{reinterpret_cast<const char*>(part.data),
                        {part.cols},
                        {8 * part.col_stride},
                        part.rows,
                        1,
                        8 * part.row_stride};
    Reader(columns, columns.batch).load(0, part.cols, strip.data);
    apply(Triangle<double>{&l(top, top), l.inverse_diagonal ? l.inverse_diagonal + top : nullptr,
                           l.size},
          strip);
    if (part.row_stride == 1)
      return store_items(strip.data, part.rows, part.cols, part.data, part.col_stride);
    for (Index i = 0; i < part.rows; ++i) std::copy_n(lanes(strip[i]), part.cols, &part(i, 0));
  });
}

bool suits_strips(const Matrix<double>& x) {
  return x.cols >= 12 && x.rows >= 12 && x.rows <= 1500;
}

// Calls apply(L', panel) for the panels of x, less the zero rows of a triangular x.
template <class Apply>
void for_column_panels(const Triangle<double>& l, const Matrix<double>& x, Fill fill, Apply apply) {
  const Matrix<double> whole{const_cast<double*>(l.entries), x.rows, x.rows, l.size, 1};
  const Index width = panel_width(x.rows * x.rows / 2, fill);
  share_out((x.cols + width - 1) / width, x.rows * x.size() / 2, [&](Index number) {
    const Index first = number * width, top = fill == Fill::lower ? first : 0,
                height = x.rows - top;
    apply(transposed_view(whole.block(top, top, height, height)),
          x.block(top, first, height, std::min(width, x.cols - first)));
  });
}

bool is_contiguous_vector(const Matrix<double>& x) { return x.cols == 1 && x.row_stride == 1; }

// The lower triangle of out += sign · x x', in bands of rows.
void add_gram(const Matrix<double>& x, const Matrix<double>& out, double sign) {
  const Index n = x.rows, height = n < 256 ? n : 192, bands = (n + height - 1) / height;
  share_out(bands, n * x.size() / 2, [&](Index number) {
    const Index end = n - number * height,
                first = std::max<Index>(end - height, 0);  // longest first
    EigenView corner = transposed_view(out.block(first, first, end - first, end - first)),
              beside = transposed_view(out.block(first, 0, end - first, first));
    const auto add = [&](const auto& all) {
      const auto band = all.middleRows(first, end - first);
      corner.selfadjointView<Upper>().rankUpdate(band, sign);
      if (first > 0) beside.noalias() += sign * all.topRows(first) * band.transpose();
    };
    if (is_column_major(x)) add(transposed_view(x.transposed()));
    else add(transposed_view(x).transpose());
  });
}

}  // namespace

template <>
void solve_lower(const Triangle<double>& l, const Matrix<double>& x, Fill fill) {
  if (suits_strips(x))
    return for_strips(l, x, fill,
                      [](const auto& part, const auto& strip) { solve_lower(part, strip); });
  for_column_panels(l, x, fill, [](const EigenView& upper, const Matrix<double>& panel) {
    const auto lower = upper.transpose().triangularView<Lower>();
    if (is_contiguous_vector(panel))
      lower.solveInPlace(Eigen::Map<VectorXd>(panel.data, panel.rows));
    else if (is_column_major(panel)) lower.solveInPlace(transposed_view(panel.transposed()));
    else upper.triangularView<Upper>().solveInPlace<Eigen::OnTheRight>(transposed_view(panel));
  });
}

template <>
void multiply_lower(const Triangle<double>& l, const Matrix<double>& x, Fill fill) {
  if (suits_strips(x))
    return for_strips(l, x, fill,
                      [](const auto& part, const auto& strip) { multiply_lower(part, strip); });
  for_column_panels(l, x, fill, [](const EigenView& upper, const Matrix<double>& panel) {
    if (is_contiguous_vector(panel)) {
      for (Index i = panel.rows - 1; i >= 0; --i)
        panel[i] = dot(upper.col(i).data(), panel.data, i + 1);
    } else if (is_column_major(panel)) {
      EigenView view = transposed_view(panel.transposed());
      view = upper.transpose().triangularView<Lower>() * view;
    } else {
      EigenView view = transposed_view(panel);
      view = view * upper.triangularView<Upper>();
    }
  });
}

template <>
void gram(const Matrix<double>& x, const Matrix<double>& out, Fill fill, Lookahead*) {
  transposed_view(out).setZero();
  for_panels(x.cols, panel_width(x.rows * x.rows / 2, fill), [&](Index first, Index width) {
    const Index top = fill == Fill::lower ? first : 0, height = x.rows - top;
    add_gram(x.block(top, first, height, width), out.block(top, top, height, height), 1);
  });
}

template <>
void cholesky(const Matrix<double>& a, double* inverse_diagonal, double* pivots, double shift) {
  const Index n = a.rows;
  for (Index i = 0; i < n; ++i)
    pivots[i] = a(i, i), a(i, i) += shift, inverse_diagonal[i] = not_a_number;
  // Right-looking, on U = L': factor a corner, solve for the rows beside it, update the rest.
  EigenView u = transposed_view(a);
  bool definite = true;
  for_panels(n, 96, [&](Index first, Index width) {
    if (!definite) return;
    const Index next = first + width, rest = n - next;
    const Eigen::LLT<MatrixXd> corner(u.block(first, first, width, width).transpose());
    definite = corner.info() == Eigen::Success;
    u.block(first, first, width, width).triangularView<Upper>() = corner.matrixU();
    for (Index i = first; i < next; ++i) inverse_diagonal[i] = 1 / a(i, i);
    if (rest == 0) return;
    const Matrix<double> below = a.block(next, first, rest, width);
    solve_lower(Triangle<double>{&a(first, first), inverse_diagonal + first, a.row_stride},
                below.transposed());
    add_gram(below, a.block(next, next, rest, rest), -1);
  });
  for (Index i = 0; i < n; ++i) {
    pivots[i] -= dot(&a(i, 0), &a(i, 0), i);
    definite = definite && a(i, i) < infinity;
  }
  if (!definite) a(n - 1, n - 1) = pivots[n - 1] = inverse_diagonal[n - 1] = not_a_number;
}

}  // namespace conjugant
