// Memory that the next step will read. A kernel fetches a little of it between its tiles, so that
// the wait for memory hides behind the arithmetic.
#pragma once

#include <algorithm>
#include <vector>

#include "conjugant/runtime/registers.hpp"

namespace conjugant {

class Lookahead {
 public:
  void clear() { runs_.clear(), lines_ = 0; }
  void add(const char* start, Index bytes) {
    runs_.push_back({start, bytes});
    lines_ += bytes / line + 1;
  }

  Index lines() const { return lines_; }

  CONJUGANT_INLINE void fetch(Index count) {
    while (count > 0 && !runs_.empty()) {
      Run& run = runs_.back();
      const Index bytes = std::min(count * line, run.bytes);
      for (Index at = 0; at < bytes; at += line, --count) __builtin_prefetch(run.next + at, 0, 2);
      run.next += bytes;
      if ((run.bytes -= bytes) == 0) runs_.pop_back();
    }
  }

 private:
  static constexpr Index line = 64;
  struct Run {
    const char* next;
    Index bytes;
  };
  std::vector<Run> runs_;
  Index lines_ = 0;
};

}  // namespace conjugant
