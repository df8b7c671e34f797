#include "daemon/watch/registration.h"

#include <cstring>

#include "recorder/abi.h"

namespace uctrace::daemon {

bool IsSegmentName(std::string_view name) {
  return name.starts_with(abi::kSegmentPrefix) &&
         name.find_first_not_of("0123456789.", sizeof abi::kSegmentPrefix - 1) == std::string::npos;
}

std::span<char> AgentReader::Room() {
  return std::span(reinterpret_cast<char*>(&message_), sizeof message_).subspan(received_);
}

Result<AgentRequest> AgentReader::Advance(size_t count) {
  received_ += count;
  if (received_ < sizeof message_) return AgentRequest{};
  received_ = 0;
  if (message_.magic != abi::kMessageMagic) return Error{"it is neither an agent nor a client"};
  if (registered_) {
    if (message_.kind == abi::MessageKind::kDumpForApplication) {
      return AgentRequest{AgentRequest::Kind::kDumpForApplication};
    }
    if (message_.kind == abi::MessageKind::kUsesGpu) {
      return AgentRequest{AgentRequest::Kind::kUsesGpu};
    }
    const bool failed = message_.kind == abi::MessageKind::kDumpForError;
    return failed ? AgentRequest{AgentRequest::Kind::kDumpForError} : AgentRequest{};
  }
  if (message_.kind != abi::MessageKind::kRegister) return Error{"it has not registered"};
  std::string name(message_.segment_name,
                   strnlen(message_.segment_name, sizeof message_.segment_name));
  if (!IsSegmentName(name)) return Error{"that is not the name of a segment"};
  registered_ = true;
  return AgentRequest{AgentRequest::Kind::kRegister, std::move(name)};
}

}  // namespace uctrace::daemon
