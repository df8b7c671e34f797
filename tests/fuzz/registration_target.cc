// The input is what a connection sends. Its first byte says in pieces of what size it arrives.
#include <algorithm>
#include <stdexcept>

#include "daemon/watch/registration.h"
#include "recorder/abi.h"
#include "tests/fuzz/targets.h"

namespace uctrace::fuzz {
namespace {

using Kind = daemon::AgentRequest::Kind;

struct Heard {
  std::vector<std::string> segments;
  size_t dump_requests = 0;
  std::string error;

  bool operator==(const Heard&) const = default;
};

Heard Listen(std::string_view stream, size_t piece) {
  daemon::AgentReader reader;
  Heard heard;
  while (!stream.empty() && heard.error.empty()) {
    const std::span<char> room = reader.Room();
    if (room.empty()) throw std::logic_error("there is no room for the next byte");
    const size_t count = stream.copy(room.data(), std::min(room.size(), piece));
    stream.remove_prefix(count);
    const Result<daemon::AgentRequest> request = reader.Advance(count);
    if (!request) {
      heard.error = request.error().message;
    } else if (request->kind == Kind::kRegister) {
      heard.segments.push_back(request->segment_name);
    } else if (request->kind == Kind::kDumpForError) {
      if (heard.segments.empty()) throw std::logic_error("a stranger may ask for a dump");
      ++heard.dump_requests;
    }
  }
  return heard;
}

bool Run(std::string_view input) {
  if (input.empty()) return false;
  const Heard heard = Listen(input.substr(1), 1 + static_cast<uint8_t>(input[0]));
  if (heard != Listen(input.substr(1), SIZE_MAX)) {
    throw std::logic_error("the size of the pieces changes their meaning");
  }
  if (heard.segments.empty()) return false;
  if (heard.segments.size() > 1) throw std::logic_error("one connection registered twice");
  // The daemon logs this name, and removes the file of that name from /dev/shm.
  const std::string& name = heard.segments[0];
  const auto is_plain = [](char c) { return c > ' ' && c <= '~' && c != '/'; };
  if (!name.starts_with(abi::kSegmentPrefix) || !std::ranges::all_of(name, is_plain)) {
    throw std::logic_error("a name that is no segment's was accepted");
  }
  return heard.error.empty();
}

std::string Bytes(abi::MessageKind kind) {
  const abi::Message message = {abi::kMessageMagic, 1, kind, "uctrace.1000.4711.1798171236000"};
  return {reinterpret_cast<const char*>(&message), sizeof message};
}

std::vector<std::string> Seeds() {
  const std::string registration = Bytes(abi::MessageKind::kRegister);
  return {'\x3f' + registration,
          '\x06' + registration + Bytes(abi::MessageKind::kDumpForError) + registration};
}

}  // namespace

const Target kRegistration = {Run, Seeds};

}  // namespace uctrace::fuzz
