// Reads what an agent says (recorder/registration.h) from bytes that are not trusted. No I/O.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "model/result.h"
#include "recorder/registration.h"

namespace uctrace::daemon {

bool IsSegmentName(std::string_view name);

struct AgentRequest {
  enum class Kind : uint8_t { kNothing, kRegister, kDumpForError, kDumpForApplication, kUsesGpu };

  Kind kind = Kind::kNothing;
  std::string segment_name;  // Of kRegister. IsSegmentName holds for it.
};

// One connection's stream, in pieces of any size.
class AgentReader {
 public:
  // `registered` is for a connection whose registration an earlier daemon has read.
  explicit AgentReader(bool registered) : registered_(registered) {}
  AgentReader() = default;

  // Where the next bytes belong. It is never empty, and ends where a message does.
  std::span<char> Room();

  // Takes `count` bytes that were put there. The first request is kRegister, and no later one is.
  // After an error the connection is of no further use.
  Result<AgentRequest> Advance(size_t count);

 private:
  abi::Message message_{};
  size_t received_ = 0;
  bool registered_ = false;
};

}  // namespace uctrace::daemon
