// Eigen, and views of our matrices for it.
#pragma once

#include "conjugant/runtime/matrix.hpp"  // first: it includes the intrinsics without false warnings
// clang-format off
#include <Eigen/Core>
// clang-format on

namespace conjugant {

using Eigen::MatrixXd;
using Eigen::VectorXd;
using EigenView = Eigen::Map<MatrixXd, 0, Eigen::OuterStride<>>;

// Eigen's matrices are column-major, so a row-major matrix appears as its transpose.
inline EigenView transposed_view(const Matrix<double>& row_major) {
  return {row_major.data, row_major.cols, row_major.rows,
          Eigen::OuterStride<>(row_major.row_stride)};
}

inline Matrix<double> view_of(MatrixXd& a) { return {a.data(), a.rows(), a.cols(), 1, a.rows()}; }

}  // namespace conjugant
