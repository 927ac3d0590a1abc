// A positive-definite matrix is its lower-triangular factor L, with Σ = L L', in one of four forms.
#pragma once

#include "conjugant/math/triangular.hpp"
#include "conjugant/runtime/groups.hpp"

namespace conjugant {

struct Covariance {
  enum class Form {
    cholesky,    // L, n × n
    whitener,    // L⁻¹, n × n, from a precision matrix
    diagonal,    // the diagonal of L, n × 1
    recurrence,  // n × 4: see recurrence.hpp
  };
  Form form;
  Stack values;
  Stack log_det;  // log|Σ|

  Index size() const { return values.rows; }
  const Shape& batch() const { return values.batch; }
  bool is_dense() const { return form == Form::cholesky || form == Form::whitener; }
  // The cost of applying the factor to `cols` columns.
  double operations(Index cols) const {
    return double(cols * size()) * (is_dense() ? double(size()) / 2 : 4);
  }
  Index workspace() const { return item_count(batch()) == 1 ? 0 : values.size(); }
};

// The factors of a group's items.
template <class T>
class CovarianceFactor {
 public:
  CovarianceFactor(Group<T>& group, const Covariance& covariance);

  void whiten(const Matrix<T>& x, Fill fill = Fill::full) { apply(x, fill, true); }  // x ← L⁻¹ x
  void color(const Matrix<T>& x, Fill fill = Fill::full) { apply(x, fill, false); }  // x ← L x
  void write_dense(const Matrix<T>& out);                                            // out ← L
  const T& log_det() { return log_det_.load(); }

 private:
  void apply(const Matrix<T>& x, Fill fill, bool invert);
  template <class Entry>
  const Entry* inverse_diagonal(const Matrix<const Entry>& values);

  const Covariance::Form form_;
  MatrixParameter<T> values_;
  ScalarParameter<T> log_det_;
  Arena& arena_;
  void* inverse_diagonal_ = nullptr;  // of doubles when the factor is shared, of T otherwise
};

// out = L⁻¹ x or L x, for each item of a broadcast batch.
void apply_factor(const Covariance& covariance, const Stack& x, bool whiten, const Shape& batch,
                  double* out);

// out = L L', for each item of a stack of lower-triangular matrices.
void expand_factor(const Stack& lower, double* out);

}  // namespace conjugant
