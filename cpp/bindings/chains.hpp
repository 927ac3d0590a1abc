// What the bindings of all samplers share.
#pragma once

#include "bindings/arrays.hpp"
#include "conjugant/math/eigen.hpp"
#include "conjugant/models/chains.hpp"

namespace conjugant::bindings {

using Doubles = py::array_t<double, py::array::c_style | py::array::forcecast>;

// A `conjugant.results.schedule.Schedule`, with its progress counter.
class Run {
 public:
  explicit Run(py::handle plan)
      : schedule{field(plan, "chains"), field(plan, "warmup"),        field(plan, "draws"),
                 field(plan, "thin"),   plan.attr("key").cast<Key>(), &done_},
        report_(plan.attr("report")) {}

  template <class Work>
  void operator()(Work work) {
    const LongCall call([&] { report_(done_.load()); });
    work();
  }

  const Schedule schedule;

 private:
  static Index field(py::handle plan, const char* name) { return plan.attr(name).cast<Index>(); }

  std::atomic<Index> done_{0};
  const py::object report_;
};

// A copy of a matrix, or of a vector as one column.
inline MatrixXd to_eigen(py::handle value) {
  const auto array = value.cast<Doubles>();
  MatrixXd result(array.shape(0), array.ndim() > 1 ? array.shape(1) : 1);
  copy(Matrix<const double>{array.data(), result.rows(), result.cols(), result.cols(), 1},
       view_of(result));
  return result;
}

}  // namespace conjugant::bindings
