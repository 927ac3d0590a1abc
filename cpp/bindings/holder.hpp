#pragma once

#include "bindings/arrays.hpp"

namespace conjugant::bindings {

// A core object together with the Python objects whose memory it views.
template <class Value>
struct Held {
  Value value;
  py::tuple owners;
};

}  // namespace conjugant::bindings
