// What a process's MPI tables say. recorder/abi*.h define the fields that have no comment here.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "model/event.h"
#include "model/time_use.h"

namespace uctrace::model {

struct Thread {
  uint16_t slot = 0;
  int32_t tid = 0;
  bool ended = false;
  bool helper = false;
  // Its state changed too fast to be read, or it died while entering a call. It was not waiting.
  bool busy = false;
  bool inside = false;           // Inside `call`.
  std::optional<Event> call;     // The current call, or else the last one.
  std::optional<Event> receive;  // The receive of an MPI_Sendrecv in `call`.
  SendProgress send_progress = SendProgress::kUnknown;
  TimeNs left_time = 0;
  std::vector<Event> polls;  // The open run of fruitless polls, one per distinct poll.
  bool more_polls = false;   // The run has polls that found no room.
  TimeNs poll_time = 0;
  // It is in a loop that only posts, tests and cancels this receive: since `time`, `extra` times.
  std::optional<Event> retried;
  bool retries_others = false;             // And other receives too.
  std::optional<DurationNs> longest_wait;  // Format 1.1 does not have it.
  DurationNs longest_outside = 0;
  // What the current wait or the open poll run is about. Indexes Process::requests.
  std::vector<uint32_t> awaited;
  uint32_t untracked_requests = 0;
  uint64_t records = 0;  // Ever written to its ring.
  uint64_t ring_capacity = 0;
  std::vector<Window> windows;  // Oldest first. The first is at the end of its first call.
};

// Summed over the process's threads.
struct Channel {
  uint32_t comm = kNoComm;
  int32_t peer = kNoPeer;
  int32_t tag = kNoTag;
  bool uncertain = false;
  bool several_threads = false;  // Then Request::number does not order its requests.
  uint64_t sends = 0;
  uint64_t sent_bytes = 0;
  uint64_t posted = 0;
  uint64_t received = 0;
  uint64_t received_bytes = 0;
  uint64_t last_send_bytes = 0;
  uint64_t largest_send_bytes = 0;
  SiteId last_send_site = 0;
  SiteId largest_send_site = 0;
  uint32_t last_send_call = 0;
  uint32_t send_signature = 0;  // These index Process::signatures.
  uint32_t receive_signature = 0;
};

// Modulo 2^64.
struct TagSums {
  uint64_t tags = 0;
  uint64_t digests = 0;

  TagSums& operator+=(const TagSums& other) {
    return *this = {tags + other.tags, digests + other.digests};
  }
  TagSums& operator-=(const TagSums& other) {
    return *this = {tags - other.tags, digests - other.digests};
  }
  bool operator==(const TagSums&) const = default;
};

// Of the messages that a peer's channel of kMergedTags counts. Its other channels then have only
// the recent messages of their tags.
struct RetiredTags {
  uint32_t comm = kNoComm;
  int32_t peer = kNoPeer;
  TagSums sent;
  TagSums received;
};

struct Signature {
  uint64_t digest = 0;
  uint64_t elements = 0;
  uint64_t bytes = 0;
  std::string name;
  uint64_t layout = 0;
};

struct Exchange {
  ExchangeRole role = ExchangeRole::kSend;
  bool buffered = false;
  uint16_t begin = 0;
  uint16_t end = 0;
  uint16_t signature = 0;
  uint32_t comm = kNoComm;
  int32_t peer = kNoPeer;
  int32_t tag = kNoTag;
  uint32_t number = 0;
  SiteId site = 0;
  uint32_t bytes = 0;

  auto Key() const { return std::tuple(role, comm, peer, tag, number); }
};

struct Request {
  OpId op = 0;
  bool active = false;  // Else it is persistent and not started.
  bool cancelled = false;
  TimeNs time = 0;
  uint64_t bytes = 0;
  SiteId site = 0;
  uint32_t call = 0;
  uint32_t comm = kNoComm;
  int32_t peer = kNoPeer;
  int32_t tag = kNoTag;
  uint64_t number = 0;
  SendProgress send_progress = SendProgress::kUnknown;
  std::optional<uint64_t> buffer;  // Format 1.1 does not have it.
};

struct RankRange {
  int32_t first = 0;
  int32_t stride = 0;
  uint32_t count = 0;

  bool operator==(const RankRange&) const = default;
};

struct CollectiveSignature {
  OpId op = 0;
  Reduction reduction = Reduction::kNone;
  uint8_t type = 0;  // Indexes Process::signatures.
  int32_t root = kNoPeer;
  uint64_t bytes = kUnknownBytes;
};

struct Collective {
  uint64_t number = 0;
  CollectiveSignature signature;
  TimeNs time = 0;
  SiteId site = 0;
  uint32_t hash = 0;
};

// A communicator, window or file.
struct Comm {
  uint32_t comm = kNoComm;
  uint64_t identity = 0;
  HandleKind kind = HandleKind::kCommunicator;
  bool freed = false;
  bool inter = false;
  bool has_identity = true;
  SiteId site = 0;
  std::string name;
  uint32_t parent = kNoComm;
  std::vector<RankRange> members;  // Empty if unknown.
  std::vector<RankRange> remote_members;
  uint64_t collectives = 0;
  std::vector<Collective> recent;  // Oldest first.
};

struct CollectiveSite {
  CollectiveSignature signature;
  uint32_t comm = kNoComm;
  SiteId site = 0;
  uint64_t first = 0;
  uint64_t last = 0;
  uint64_t count = 0;
  DurationNs time = 0;
  DurationNs longest = 0;
  bool mixed = false;
  uint8_t send_type = 0;  // These index Process::signatures.
  uint8_t receive_type = 0;
};

struct HandleSite {
  SiteId site = 0;
  HandleKind kind = HandleKind::kCommunicator;
  uint64_t created = 0;
  uint64_t freed = 0;
};

// An MPI or UCX error.
struct Failure {
  uint64_t number = 0;
  Layer layer = Layer::kMpi;
  bool returned = false;
  int32_t code = 0;
  int32_t tid = 0;
  TimeNs time = 0;
  std::optional<Event> call;
  SiteId stack = 0;  // A site without an op, whose frames start inside MPI.
  std::string name;
  std::string arguments;
  std::string text;
};

struct Abort {
  TimeNs time = 0;
  int32_t code = 0;
  SiteId site = 0;
};

}  // namespace uctrace::model
