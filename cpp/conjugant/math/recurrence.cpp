#include "conjugant/math/recurrence.hpp"

#include "conjugant/math/eigen.hpp"
#include "conjugant/runtime/groups.hpp"

namespace conjugant::recurrence {
namespace {

// Calls f(steps, result) for each item, with a rows × cols result in `out`.
template <class F>
void for_each_item(const Stack& steps, Index rows, Index cols, double* out, F f) {
  for_each_group_of<double>(steps.batch, 100.0 * double(steps.rows), [&](Group<double>& group) {
    const Input<double> input(group, steps);
    while (group.next())
      f(input.load(), Matrix<double>{out + group.first * rows * cols, rows, cols, cols, 1});
  });
}

}  // namespace

void variances(const Stack& steps, double* out) {
  for_each_item(steps, steps.rows, 1, out,
                [](const Matrix<double>& step, const Matrix<double>& result) {
                  double memory = 0;  // Var h
                  for (Index i = 0; i < step.rows; ++i) {
                    result[i] = square(step(i, read)) * memory + square(step(i, noise));
                    memory = square(step(i, decay)) * memory + square(step(i, gain));
                  }
                });
}

// A Kalman filter: the new state is the mean of h given the kept variables so far.
void marginal(const Stack& steps, const bool* keep, Index count, double* out) {
  for_each_item(
      steps, count, 4, out, [&](const Matrix<double>& step, const Matrix<double>& result) {
        double unknown = 0;  // Var(h | the kept variables so far)
        for (Index i = 0, k = 0; i < step.rows; ++i) {
          const double g = step(i, read), c = step(i, noise), a = step(i, decay), b = step(i, gain);
          if (keep[i]) {
            const double variance = g * g * unknown + c * c;
            result(k, read) = g;
            result(k, noise) = std::sqrt(variance);
            result(k, decay) = a;
            result(k++, gain) = (a * g * unknown + b * c) / std::sqrt(variance);
            unknown *= square(a * c - b * g) / variance;
          } else {
            if (k > 0) result(k - 1, decay) *= a, result(k - 1, gain) *= a;
            unknown = a * a * unknown + b * b;
          }
        }
      });
}

// A backward information filter: later given variables narrow each innovation.
void conditional(const Stack& steps, const bool* keep, Index count, double* out) {
  for_each_item(
      steps, count, 4, out, [&](const Matrix<double>& step, const Matrix<double>& result) {
        double information = 0;  // about the next h, from the given variables after it
        double carry = 1;        // how the next h reaches the next kept variable
        for (Index i = step.rows - 1, k = count; i >= 0; --i) {
          const double g = step(i, read), c = step(i, noise), a = step(i, decay), b = step(i, gain);
          if (keep[i]) {
            const double precision = 1 + information * b * b, root = std::sqrt(precision);
            result(--k, read) = g - c * b * information * a / precision;
            result(k, noise) = c / root;
            result(k, decay) = carry * a / precision;
            result(k, gain) = carry * b / root;
            information *= a * a / precision;
            carry = 1;
          } else {
            const double passed = a - b * g / c;
            information = square(g / c) + information * passed * passed;
            carry *= passed;
          }
        }
      });
}

// Whitens the first recurrence with the second. The two states are jointly normal, and each row's
// sum is the variance of the part of its innovation that they explain.
void mismatch(const Stack& steps, const Stack& model, const Shape& batch, double* out) {
  for_each_group_of<double>(batch, 200.0 * double(steps.rows), [&](Group<double>& group) {
    const Input<double> first(group, steps), second(group, model);
    while (group.next()) {
      const Matrix<double> one = first.load(), two = second.load();
      Eigen::Matrix2d states = Eigen::Matrix2d::Zero(), transition;
      double total = 0;
      for (Index i = 0; i < one.rows; ++i) {
        const Eigen::Vector2d explained =
            Eigen::Vector2d(one(i, read), -two(i, read)) / two(i, noise);
        const Eigen::Vector2d fresh(one(i, gain), two(i, gain) * one(i, noise) / two(i, noise));
        total += explained.dot(states * explained);
        transition << one(i, decay), 0, two(i, gain) * explained[0],
            two(i, decay) + two(i, gain) * explained[1];
        states = transition * states * transition.transpose() + fresh * fresh.transpose();
      }
      group.store(total, out);
    }
  });
}

}  // namespace conjugant::recurrence
