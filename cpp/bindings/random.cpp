#include "bindings/arrays.hpp"
#include "conjugant/random/philox.hpp"

namespace conjugant::bindings {

void bind_random(py::module_& module) {
  // One block, computed in lanes, to be checked against the generator's known answers.
  module.def("philox", [](Key key, std::uint64_t low, std::uint64_t high) {
    const auto block = philox<BitsOf<Lane>>(key, low, high);
    return py::make_tuple(lane(block.low, 1), lane(block.high, 1));
  });
}

}  // namespace conjugant::bindings
