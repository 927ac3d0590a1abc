// Eigen's dense routines as plain functions, so that they are compiled once.
#pragma once

#include "conjugant/math/eigen.hpp"

namespace conjugant {

MatrixXd product(const MatrixXd& a, const MatrixXd& b);

struct SymmetricEigen {
  explicit SymmetricEigen(const MatrixXd& symmetric);
  VectorXd values;  // ascending
  MatrixXd vectors;
};

// a = q r, for an a with no more columns than rows. q is square and r is as wide as it is high.
struct Qr {
  explicit Qr(const MatrixXd& a);
  MatrixXd q, r;
};

}  // namespace conjugant
