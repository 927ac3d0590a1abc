#include "bindings/arrays.hpp"

namespace conjugant::bindings {

void bind_runtime(py::module_&);
void bind_math(py::module_&);
void bind_random(py::module_&);
void bind_distributions(py::module_&);
void bind_engine(py::module_&);
void bind_chains(py::module_&);
void bind_separation(py::module_&);
void bind_rooms(py::module_&);

}  // namespace conjugant::bindings

// The extra macro expands CONJUGANT_LEVEL before pybind11 pastes it into names.
#define CONJUGANT_MODULE(name, variable) PYBIND11_MODULE(name, variable)

CONJUGANT_MODULE(CONJUGANT_LEVEL, module) {
  using namespace conjugant::bindings;
  bind_runtime(module);
  bind_math(module);
  bind_random(module);
  bind_distributions(module);
  bind_engine(module);
  bind_chains(module);
  bind_separation(module);
  bind_rooms(module);
}
