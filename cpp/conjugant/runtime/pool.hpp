// The threads that help a caller. They are made on first use, as far as the system allows, so an
// offer may find fewer takers than it asks for, or none.
#pragma once

#include <functional>

namespace conjugant::pool {

// Asks up to `count` threads to call work(), which must not throw.
void offer(const void* owner, int count, const std::function<void()>& work);

// Drops the owner's offers that no thread has taken yet.
void withdraw(const void* owner);

}  // namespace conjugant::pool
