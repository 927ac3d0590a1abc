#include "conjugant/runtime/pool.hpp"

#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <system_error>
#include <thread>

namespace conjugant::pool {
namespace {

// The address space that a thread takes: its stack, and a heap of its own from glibc.
constexpr std::size_t thread_bytes = (8 + 64) << 20;

struct Offer {
  const void* owner;
  std::function<void()> work;
};

class Pool {
 public:
  void offer(const Offer& offer, int count) {
    std::unique_lock lock(mutex_);
    grow_to(count);
    count = std::min(count, size_);
    for (int i = 0; i < count; ++i) offers_.push_back(offer);
    lock.unlock();
    for (int i = 0; i < count; ++i) offered_.notify_one();
  }

  void withdraw(const void* owner) {
    const std::lock_guard lock(mutex_);
    std::erase_if(offers_, [&](const Offer& offer) { return offer.owner == owner; });
  }

 private:
  // Under a limit on the address space, the threads take at most a quarter of it, and never the
  // last of it: glibc aborts the process if a thread cannot allocate its thread-local data.
  bool has_room(int new_threads) const {
    rlimit limit;
    if (getrlimit(RLIMIT_AS, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return true;
    if (std::size_t(size_ + 1) * thread_bytes > limit.rlim_cur / 4) return false;
    const std::size_t bytes = std::size_t(new_threads + 2) * thread_bytes;
    void* const trial = mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return trial != MAP_FAILED && munmap(trial, bytes) == 0;
  }

  void grow_to(int size) {
    try {
      for (int made = 0; size_ < size && has_room(made + 1); ++made, ++size_)
        std::thread([this] { serve(); }).detach();
    } catch (const std::system_error&) {
      // The system has no more threads to give. A later call tries again.
    }
  }

  [[noreturn]] void serve() {
    for (;;) take()();
  }

  std::function<void()> take() {
    std::unique_lock lock(mutex_);
    offered_.wait(lock, [&] { return !offers_.empty(); });
    std::function<void()> work = std::move(offers_.front().work);
    offers_.pop_front();
    return work;
  }

  std::mutex mutex_;  // guards the members below
  std::condition_variable offered_;
  std::deque<Offer> offers_;
  int size_ = 0;
};

// Threads do not survive fork, and a mutex may be copied while locked. So the child abandons the
// pool and starts a new one. None is ever destroyed, which also keeps exit from blocking.
Pool* current = [] {
  pthread_atfork(nullptr, nullptr, [] { current = new Pool; });
  return new Pool;
}();

}  // namespace

void offer(const void* owner, int count, const std::function<void()>& work) {
  current->offer({owner, work}, count);
}

void withdraw(const void* owner) { current->withdraw(owner); }

}  // namespace conjugant::pool
