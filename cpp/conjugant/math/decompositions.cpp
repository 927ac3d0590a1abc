#include "conjugant/math/decompositions.hpp"

#include <Eigen/Eigenvalues>
#include <Eigen/Jacobi>

namespace conjugant {

MatrixXd product(const MatrixXd& a, const MatrixXd& b) { return a * b; }

SymmetricEigen::SymmetricEigen(const MatrixXd& symmetric) {
  const Eigen::SelfAdjointEigenSolver<MatrixXd> solver(symmetric);
  values = solver.eigenvalues();
  vectors = solver.eigenvectors();
}

Qr::Qr(const MatrixXd& a) : q(MatrixXd::Identity(a.rows(), a.rows())), r(a) {
  for (Index j = 0; j < a.cols(); ++j) {
    for (Index i = j + 1; i < a.rows(); ++i) {
      Eigen::JacobiRotation<double> rotation;
      rotation.makeGivens(r(j, j), r(i, j));
      r.applyOnTheLeft(j, i, rotation.adjoint());
      q.applyOnTheRight(j, i, rotation);
      r(i, j) = 0;
    }
  }
  r = MatrixXd(r.topRows(std::min(a.rows(), a.cols())));
}

MatrixXd inverse(const MatrixXd& a) {
  const Qr qr(a);
  MatrixXd result = qr.q.transpose();
  for (Index i = a.rows() - 1; i >= 0; --i) {
    for (Index j = i + 1; j < a.rows(); ++j) result.row(i) -= qr.r(i, j) * result.row(j);
    result.row(i) /= qr.r(i, i);
  }
  return result;
}

double log_abs_det(const MatrixXd& a) { return Qr(a).r.diagonal().array().abs().log().sum(); }

}  // namespace conjugant
