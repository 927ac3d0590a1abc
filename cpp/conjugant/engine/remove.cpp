// Takes rows out of their moments by hyperbolic rotations, and keeps account of what that cancels.
#include "conjugant/engine/moments.hpp"
#include "conjugant/runtime/errors.hpp"

namespace conjugant {
namespace {

constexpr double largest_error = 1e-8;

// Returns what went wrong, or null.
const char* subtract(const Moments<double>& whole, const Moments<double>& part) {
  constexpr const char* foreign = "these rows are not among the data of this fit";
  const Index m = whole.width();
  const double remaining = whole.count() - part.count(), slack = 1e-12 * whole.count();
  if (remaining < -slack) return foreign;
  part.move_shift(whole.shift());
  const Matrix<double> l = whole.lower(), z = part.lower();
  std::vector<double> norms(m);
  for (Index j = 0; j < m; ++j)
    for (Index i = 0; i <= j; ++i) norms[j] = std::hypot(norms[j], l(j, i));

  for (Index j = 0, rank = 0; j < m; ++j) {
    const double before = l(j, j),
                 noise = rank_tolerance * (norms[j] + std::abs(whole.shift()[j]) * norms[0]);
    const Matrix<double> below = l.block(j, j, m - j, m - j);
    // Gather what z holds of this variable in its first column.

    for (Index k = 1; k <= j; ++k) {
      const double norm = std::hypot(z(j, 0), z(j, k));
      if (norm == 0) continue;
      const double cosine = z(j, 0) / norm, sine = z(j, k) / norm;
      for (Index i = j; i < m; ++i) {
        const double old = z(i, 0);
        z(i, 0) = cosine * old + sine * z(i, k);
        z(i, k) = cosine * z(i, k) - sine * old;
      }
    }
    const double pivot = z(j, 0), after = (before - pivot) * (before + pivot);
    if (before <= noise) {  // this variable depends on earlier ones: what its column holds belongs
                            // to later ones
      if (std::abs(pivot) > 1e3 * noise) return foreign;
      if (j + 1 < m)
        absorb_by_rotations(below.block(1, 1, m - j - 1, m - j - 1),
                            below.block(1, 0, m - j - 1, 1));
      fill(below.block(0, 0, m - j, 1), 0.0);
      continue;
    }
    // Independent roundings add in squares.
    double& cancelled = whole.cancelled()[j];
    cancelled = std::hypot(cancelled, 4 * norms[j] * before);
    if (after < -1e3 * (epsilon * cancelled + noise * before)) return foreign;
    if (double(rank++) >= remaining - slack) {  // so few rows span no more than this
      if (after > 1e3 * (epsilon * cancelled + noise * before)) return foreign;
      fill(below, 0.0);
      std::fill(&cancelled, whole.cancelled() + m, 0.0);
      break;
    }
    if (!(epsilon * cancelled <= largest_error * after))
      return "it would cancel more than 8 digits of a variable's spread; fit the remaining rows "
             "anew, or use filter(window=)";
    const double ratio = pivot / before, shrink = std::sqrt(after) / before;
    l(j, j) = std::sqrt(after);
    for (Index i = j + 1; i < m; ++i) {
      l(i, j) = (l(i, j) - ratio * z(i, 0)) / shrink;
      z(i, 0) = shrink * z(i, 0) - ratio * l(i, j);
    }
  }
  whole.count() = remaining > slack ? remaining : 0;
  whole.log_det() = remaining > slack ? whole.log_det() - part.log_det() : 0;
  whole.recentre();
  return nullptr;
}

}  // namespace

void remove(const Stack& whole, const Stack& part, const Shape& batch, double* out) {
  std::vector<const char*> faults(item_count(batch));
  for_each_group_of<double>(batch, 20.0 * double(whole.size() * whole.cols),
                            [&](Group<double>& group) {
                              const Input<double> first(group, whole), second(group, part);
                              while (group.next()) {
                                faults[group.first] = subtract({first.load()}, {second.load()});
                                group.store(first.values, out);
                              }
                            });
  for (Index item = 0; item < std::ssize(faults); ++item)
    if (faults[item])
      fail("cannot remove the rows", at_batch_index(batch, item), ": ", faults[item]);
}

}  // namespace conjugant
