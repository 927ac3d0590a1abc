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

// a = q r with a square q. The rows of r that are 0 because a is tall are left out.
struct Qr {
  explicit Qr(const MatrixXd& a);
  MatrixXd q, r;
};

MatrixXd inverse(const MatrixXd& a);
double log_abs_det(const MatrixXd& a);

}  // namespace conjugant
