#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <system_error>
#include <thread>
#include <vector>

namespace uctrace::store {

// Calls work(0) to work(count - 1) on up to so many threads, of which the caller's is one.
template <typename Work>
void ForEachOnThreads(size_t count, size_t threads, const Work& work) {
  std::atomic<size_t> next = 0;
  const auto drain = [&] {
    for (size_t index = next++; index < count; index = next++) work(index);
  };
  std::vector<std::jthread> helpers;
  try {
    while (helpers.size() + 1 < threads) helpers.emplace_back(drain);
  } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch)
    // At the limit on processes, fewer threads do the same work.
  }
  drain();
}

// Likewise, on several cores if there are enough calls to pay for that.
template <typename Work>
void ForEachInParallel(size_t count, const Work& work) {
  constexpr size_t kLeastPerThread = 8;
  constexpr size_t kMostThreads = 16;  // Login nodes are shared.
  const size_t threads = std::min(
      {count / kLeastPerThread, size_t{std::thread::hardware_concurrency()}, kMostThreads});
  ForEachOnThreads(count, threads, work);
}

}  // namespace uctrace::store
