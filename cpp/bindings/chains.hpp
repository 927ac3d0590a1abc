// What the bindings of all samplers share.
#pragma once

#include "bindings/records.hpp"
#include "conjugant/sampling/chains.hpp"

namespace conjugant::bindings {

// A `conjugant.results.schedule.Schedule`, with its progress counter. A chain may run in `parts`,
// each of which counts its own sweeps.
class Run {
 public:
  explicit Run(py::handle plan, Index parts = 1)
      : schedule{field(plan, "chains"), field(plan, "warmup"),        field(plan, "draws"),
                 field(plan, "thin"),   plan.attr("key").cast<Key>(), &done_},
        report_(plan.attr("report")),
        parts_(parts) {}

  template <class Work>
  auto operator()(Work work) {
    const LongCall call([&] { report_(done_.load() / parts_); });
    return work();
  }

  const Schedule schedule;

 private:
  static Index field(py::handle plan, const char* name) { return plan.attr(name).cast<Index>(); }

  std::atomic<Index> done_{0};
  const py::object report_;
  const Index parts_;
};

}  // namespace conjugant::bindings
