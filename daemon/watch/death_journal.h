// The deaths that a daemon has seen and not yet dumped, for its successor. Time, order and status
// can be learned only at the moment of a death.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "model/dump.h"
#include "os/fd.h"

namespace uctrace::daemon {

class DeathJournal {
 public:
  // Without a file, or with one that cannot be written, it remembers nothing for a successor.
  explicit DeathJournal(std::string file);

  // The highest Death::order that any daemon has written to this file.
  uint64_t last_order() const { return last_order_; }

  // `key` is Segment::Key.
  std::optional<model::Death> Find(uint64_t key) const;
  void Note(uint64_t key, const model::Death& death);
  void Forget(uint64_t key);

 private:
  void Rewrite();

  const std::string file_;
  os::ScopedFd appending_;
  std::map<uint64_t, model::Death> pending_;
  size_t lines_ = 0;
  uint64_t last_order_ = 0;
};

}  // namespace uctrace::daemon
