// The whole terminal, for as long as a live view is shown.
#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "model/result.h"
#include "os/fd.h"

namespace uctrace::cli {

enum class Key : uint8_t {
  kTimeUp,
  kOther,  // Also a change of size.
  kQuit,
  kSort,
  kUp,
  kDown,
  kArrowLeft,
  kArrowRight,
  kPageUp,
  kPageDown,
  kHome,
  kEnd,
};

// While it exists, what goes to stderr is held back.
class Screen {
 public:
  struct Line {
    std::string text;  // Printable.
    bool marked = false;
  };

  // Null unless stdin and stdout are a terminal that can move its cursor.
  static std::unique_ptr<Screen> TryOpen();
  ~Screen();
  Screen(const Screen&) = delete;
  Screen& operator=(const Screen&) = delete;

  static size_t rows();
  static size_t columns();

  // Lines that are too long are cut.
  static void Show(std::span<const Line> lines);
  static Key AwaitKey(os::Clock::time_point deadline);

  // The last line that went to stderr since the last call.
  std::string TakeNote();

 private:
  Screen();

  os::ScopedFd stderr_;
  os::ScopedFd notes_;
};

}  // namespace uctrace::cli
