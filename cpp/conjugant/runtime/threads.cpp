#include "conjugant/runtime/threads.hpp"

#include <algorithm>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <utility>

#include "conjugant/runtime/pool.hpp"

namespace conjugant {
namespace {

constexpr std::chrono::milliseconds look_interval{50};

// What the threads of one run_workers call share.
struct Job {
  explicit Job(Index task_count) : tasks(task_count) {}
  Tasks tasks;
  std::atomic<bool> cancelled{false};
  std::mutex mutex;  // guards the members below
  std::condition_variable helper_left;
  int helpers = 0;
  bool closed = false;  // a helper that wakes after this must not touch the caller's stack
  std::exception_ptr error;

  template <class Work>
  void attempt(Work work) {
    try {
      work();
    } catch (...) {
      const std::lock_guard lock(mutex);
      if (!error) error = std::current_exception();
      cancelled = true;
    }
  }
};

struct Cancelled {};

thread_local Watcher* current_watcher = nullptr;
thread_local Job* current_job = nullptr;
std::atomic<int> configured_threads{1};

void take_part(Job& job, const std::function<void(Tasks&)>& worker) {
  current_job = &job;
  job.attempt([&] { worker(job.tasks); });
  current_job = nullptr;
}

void help(Job& job, const std::function<void(Tasks&)>* worker) {
  std::unique_lock lock(job.mutex);
  if (job.closed) return;
  ++job.helpers;
  lock.unlock();
  take_part(job, *worker);
  lock.lock();
  --job.helpers;
  job.helper_left.notify_one();
}

void wait_for_helpers(Job& job) {
  std::unique_lock lock(job.mutex);
  job.closed = true;
  while (!job.helper_left.wait_for(lock, look_interval, [&] { return job.helpers == 0; })) {
    lock.unlock();
    if (!job.cancelled) job.attempt(check_interrupt);
    lock.lock();
  }
}

}  // namespace

int thread_count() { return configured_threads; }
void set_thread_count(int count) { configured_threads = count; }

Watcher::Watcher() : outer_(current_watcher) { current_watcher = this; }
Watcher::~Watcher() { current_watcher = outer_; }

void Watcher::look_if_due() {
  const auto now = std::chrono::steady_clock::now();
  if (due_ && now < *due_) return;
  if (due_) look();
  due_ = now + look_interval;
}

void check_interrupt() {
  if (current_job && current_job->cancelled) throw Cancelled();
  if (current_watcher) current_watcher->look_if_due();
}

std::optional<Index> Tasks::next() {
  if (next_.load(std::memory_order_relaxed) >= count_) return std::nullopt;
  const Index task = next_.fetch_add(1, std::memory_order_relaxed);
  if (task >= count_) return std::nullopt;
  if (task > 0) check_interrupt();
  return task;
}

void run_workers(Index task_count, const std::function<void(Tasks&)>& worker) {
  const int helpers = int(std::min<Index>(thread_count(), task_count)) - 1;
  if (helpers <= 0 || current_job) {
    Tasks tasks(task_count);
    return worker(tasks);
  }
  const auto job = std::make_shared<Job>(task_count);
  job->attempt(
      [&] { pool::offer(job.get(), helpers, [job, work = &worker] { help(*job, work); }); });
  take_part(*job, worker);
  pool::withdraw(job.get());
  wait_for_helpers(*job);
  if (job->error) std::rethrow_exception(std::exchange(job->error, nullptr));
}

}  // namespace conjugant
