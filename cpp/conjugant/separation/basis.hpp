// Orthonormal cosine transforms of any length, without padding.
#pragma once

#include <memory>

#include "conjugant/runtime/registers.hpp"

namespace conjugant {

// The record is cut into blocks of `frame` samples, of which the last has between half and one and
// a half frames. Neighbours are folded into each other by a sine window, which makes this the MDCT.
// One frame for the whole record gives the DCT-II, and frame 0 leaves the samples as they are.
// It is not to be shared among threads.
class Basis {
 public:
  Basis(Index length, Index frame);
  ~Basis();

  void analyse(double* x) const;
  void synthesise(double* x) const;

 private:
  class Plans;
  void fold(double* x, double direction) const;

  const Index frame_, full_blocks_;
  std::unique_ptr<Plans> plans_;
};

}  // namespace conjugant
