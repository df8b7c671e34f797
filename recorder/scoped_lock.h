#pragma once

#include <pthread.h>

#include <cerrno>

namespace uctrace::recorder {

// Holds a mutex on one of the writer's slow paths, and hides that path's errno from the program.
class ScopedLock {
 public:
  explicit ScopedLock(pthread_mutex_t& mutex) : mutex_(mutex) { pthread_mutex_lock(&mutex_); }
  ~ScopedLock() {
    pthread_mutex_unlock(&mutex_);
    errno = errno_;
  }
  ScopedLock(const ScopedLock&) = delete;
  ScopedLock& operator=(const ScopedLock&) = delete;

 private:
  pthread_mutex_t& mutex_;
  int errno_ = errno;
};

}  // namespace uctrace::recorder
