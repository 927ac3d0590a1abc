// Aligned scratch memory that is freed all at once. Small requests never reach the heap.
#pragma once

#include <memory>
#include <vector>

#include "conjugant/runtime/matrix.hpp"

namespace conjugant {

class Arena {
 public:
  Arena() {}
  Arena(const Arena&) = delete;

  // An uninitialised row-major matrix.
  template <class T>
  Matrix<T> matrix(Index rows, Index cols = 1) {
    return {reinterpret_cast<T*>(allocate(rows * cols * Index(sizeof(T)))), rows, cols, cols, 1};
  }

  template <class T>
  Matrix<T> zeros(Index rows, Index cols = 1) {
    const Matrix<T> result = matrix<T>(rows, cols);
    fill(result, 0.0);
    return result;
  }

 private:
  struct alignas(64) Line {
    std::byte bytes[64];
  };
#if defined(__SANITIZE_ADDRESS__)
  static constexpr Index local_lines = 1;  // so that each matrix has bounds that it can check
#else
  static constexpr Index local_lines = 256;
#endif

  Line* allocate(Index bytes) {
    const Index lines = (bytes + 63) / 64;
    if (used_ + lines > local_lines) return heap_.emplace_back(new Line[lines]).get();
    used_ += lines;
    return local_ + used_ - lines;
  }

  Line local_[local_lines];
  Index used_ = 0;
  std::vector<std::unique_ptr<Line[]>> heap_;
};

}  // namespace conjugant
