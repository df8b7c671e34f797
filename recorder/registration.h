// What an agent says to a daemon.
//
// A daemon has one Unix stream socket for agents and gRPC clients, and tells them apart by their
// first bytes. An agent sends whole Messages, never reads, and keeps its connection open, so that
// the order of hang-ups tells the order of deaths. It talks only to a daemon of root or its own
// uid.
#pragma once

#include <cstdint>

namespace uctrace::abi {

// UCTRACE_SOCKET overrides it. A leading '@' names an abstract socket.
inline constexpr char kDefaultSocket[] = "/run/uctrace/uctraced.sock";

// Appended to a socket's path, it names the file in which the daemon publishes the node's defaults
// for the agent: lines of the form UCTRACE_BUFFER_SIZE=4194304.
inline constexpr char kNodeSettingsSuffix[] = ".settings";

inline constexpr uint32_t kMessageMagic = 0x52544355;  // "UCTR"

inline constexpr uint64_t kQuietAfterRequestNs = 10'000'000;

enum class MessageKind : uint16_t {
  // Carries a read-only descriptor of the segment. It is the first message of every connection: a
  // process whose program closed the socket connects and registers again when it has more to say.
  kRegister = 1,
  kDumpForError = 2,  // Header::dump_requests was raised, for an MPI or UCX error.
  // Likewise, by uctrace_dump. The calls of the next kQuietAfterRequestNs send nothing.
  kDumpForApplication = 3,
  kUsesGpu = 4,  // The table kGpus has got its first row.
};

struct Message {
  uint32_t magic;
  uint16_t version;  // 1. A daemon skips kinds that it does not know.
  MessageKind kind;
  char segment_name[56];  // Without a directory; ends with a NUL.
};
static_assert(sizeof(Message) == 64);

}  // namespace uctrace::abi
