// The little that the agent knows of UCP's wire protocol. It is the same in all supported releases.
#pragma once

#include <sys/types.h>

#include <cstddef>
#include <cstdint>
#include <cstring>

namespace uctrace::agent::ucp::wire {

// Active-message ids.
inline constexpr uint8_t kWireup = 1;
inline constexpr uint8_t kReadyToSend = 9;
inline constexpr uint8_t kReadyToReceive = 11;
inline constexpr uint8_t kStreamData = 15;

// "Ready to send" is the tag, two ids, the buffer and the size.
inline constexpr size_t kSendSizeOffset = 32;
// "Ready to receive" is two ids and the buffer.
inline constexpr size_t kReceiveBufferOffset = 16;

// 0 if the packet is too short, or `size` is an error.
inline uint64_t WordAt(const void* packet, size_t size, size_t offset) {
  uint64_t word = 0;
  if (static_cast<ssize_t>(size) >= static_cast<ssize_t>(offset + sizeof word)) {
    memcpy(&word, static_cast<const char*>(packet) + offset, sizeof word);
  }
  return word;
}

// libucp exports all its handlers but these.
inline const char* HiddenHandlerName(uint8_t id) {
  if (id == kWireup) return "ucp_wireup_msg_handler";
  return id == kStreamData ? "ucp_stream_am_handler" : nullptr;
}

}  // namespace uctrace::agent::ucp::wire
