// Errors that the caller can mend. They reach Python as ValueError.
#pragma once

#include <sstream>
#include <stdexcept>

namespace conjugant {

// Throws a message made of its arguments, as a stream would print them.
template <class... Pieces>
[[noreturn]] __attribute__((noinline, cold)) void fail(const Pieces&... pieces) {
  std::ostringstream message;
  message.precision(12);
  (message << ... << pieces);
  throw std::invalid_argument(message.str());
}

}  // namespace conjugant
