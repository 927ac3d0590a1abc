// The thread pool, and the way to stop work that runs on it.
#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <optional>

#include "conjugant/runtime/registers.hpp"

namespace conjugant {

int thread_count();
void set_thread_count(int count);

// While a Watcher lives, the thread that made it calls look() about every 50 ms of long work.
// An exception from look() stops the work on every thread and reaches the caller.
class Watcher {
 public:
  Watcher();
  virtual ~Watcher();
  Watcher(const Watcher&) = delete;
  void look_if_due();

 private:
  virtual void look() = 0;
  Watcher* outer_;
  std::optional<std::chrono::steady_clock::time_point> due_;
};

// Long loops call this every millisecond or so. It throws when the work is to stop.
void check_interrupt();

// Hands out the numbers 0, ..., count - 1, each once, to whichever thread asks next.
class Tasks {
 public:
  explicit Tasks(Index count) : count_(count) {}
  std::optional<Index> next();

 private:
  const Index count_;
  std::atomic<Index> next_{0};
};

// Runs worker(tasks) on the calling thread and on as many others as can help. A nested call stays
// on its thread. Results must depend on the task numbers alone, never on who took them.
void run_workers(Index task_count, const std::function<void(Tasks&)>& worker);

template <class Body>
void parallel_for(Index count, Body body) {
  run_workers(count, [&](Tasks& tasks) {
    while (const auto task = tasks.next()) body(*task);
  });
}

}  // namespace conjugant
