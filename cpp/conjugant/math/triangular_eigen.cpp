// The triangular operations on one large matrix, in panels so that Ctrl-C is heard between them.
#include "conjugant/math/eigen.hpp"
#include "conjugant/math/triangular.hpp"
#include "conjugant/runtime/threads.hpp"
// clang-format off
#include <Eigen/Cholesky>
// clang-format on

namespace conjugant {
namespace {

using Eigen::Lower;
using Eigen::Upper;

// Calls f(first, size) for the panels of [0, count), each of about 10⁸ operations or 96 columns.
template <class F>
void for_panels(Index count, Index operations_each, Fill fill, F f) {
  const Index width =
      fill == Fill::lower ? 96 : std::max<Index>(96, 100'000'000 / (operations_each + 1));
  for (Index first = 0; first < count; first += width) {
    if (first > 0) check_interrupt();
    f(first, std::min(width, count - first));
  }
}

// Calls apply(L', panel) for the panels of x, less the zero rows of a triangular x.
template <class Apply>
void for_column_panels(const Triangle<double>& l, const Matrix<double>& x, Fill fill, Apply apply) {
  const Matrix<double> whole{const_cast<double*>(l.entries), l.size, l.size, l.size, 1};
  for_panels(x.cols, l.size * l.size / 2, fill, [&](Index first, Index width) {
    const Index top = fill == Fill::lower ? first : 0, height = l.size - top;
    apply(transposed_view(whole.block(top, top, height, height)),
          x.block(top, first, height, width));
  });
}

bool is_column_major(const Matrix<double>& x) {
  return x.row_stride == 1 && x.col_stride >= x.rows;
}
bool is_contiguous_vector(const Matrix<double>& x) { return x.cols == 1 && x.row_stride == 1; }

}  // namespace

template <>
void solve_lower(const Triangle<double>& l, const Matrix<double>& x, Fill fill) {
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
  for_panels(x.cols, x.rows * x.rows / 2, fill, [&](Index first, Index width) {
    const Index top = fill == Fill::lower ? first : 0, height = x.rows - top;
    const Matrix<double> panel = x.block(top, first, height, width);
    EigenView corner = transposed_view(out.block(top, top, height, height));
    if (is_column_major(panel))
      corner.selfadjointView<Upper>().rankUpdate(transposed_view(panel.transposed()));
    else corner.selfadjointView<Upper>().rankUpdate(transposed_view(panel).transpose());
  });
}

template <>
void cholesky(const Matrix<double>& a, double* inverse_diagonal, double* pivots, double shift) {
  const Index n = a.rows;
  for (Index i = 0; i < n; ++i) pivots[i] = a(i, i), a(i, i) += shift;
  // Right-looking, on U = L': factor a corner, solve for the rows beside it, update the rest.
  EigenView u = transposed_view(a);
  bool definite = true;
  for_panels(n, 0, Fill::lower, [&](Index first, Index width) {
    if (!definite) return;
    const Index next = first + width, rest = n - next;
    const Eigen::LLT<MatrixXd> corner(u.block(first, first, width, width).transpose());
    definite = corner.info() == Eigen::Success;
    u.block(first, first, width, width).triangularView<Upper>() = corner.matrixU();
    if (rest == 0) return;
    EigenView beside = transposed_view(a.block(next, first, rest, width));
    EigenView remainder = transposed_view(a.block(next, next, rest, rest));
    corner.matrixL().solveInPlace(beside);
    remainder.selfadjointView<Upper>().rankUpdate(beside.transpose(), -1);
  });
  for (Index i = 0; i < n; ++i) {
    pivots[i] -= dot(&a(i, 0), &a(i, 0), i);
    inverse_diagonal[i] = 1 / a(i, i);
    definite = definite && a(i, i) < infinity;
  }
  if (!definite) a(n - 1, n - 1) = pivots[n - 1] = inverse_diagonal[n - 1] = not_a_number;
}

}  // namespace conjugant
