// The rows of MPI's and UCX's tables. The rules at the top of abi.h hold for them.
#pragma once

#include <cstdint>

#include "model/vocabulary.h"
#include "recorder/ring_record.h"

namespace uctrace::abi {

// ---- MPI state ----

// Per thread: the point-to-point totals of a recent tag. A receive is posted on the row of its
// arguments, wildcards included, and finishes on the row of its actual source and tag. Failed and
// cancelled operations are taken back. A row that has long been idle is retired and serves another
// tag. Between those changes, every field from `flags` on is a counter or word.
inline constexpr uint32_t kChannelUncertain = 1;  // A receive was freed in flight, or failed.
struct ChannelRow {
  uint32_t comm;
  int32_t peer;
  int32_t tag;
  uint32_t flags;
  uint64_t sends;  // Raised when a send starts.
  uint64_t sent_bytes;
  uint64_t posted;
  uint64_t received;  // Raised when the application is told that a receive has finished.
  uint64_t received_bytes;
  uint64_t last_send_bytes;
  uint64_t largest_send_bytes;
  uint32_t last_send_site;
  uint32_t largest_send_site;
  uint32_t sequence;
  uint32_t last_send_call;
  uint32_t send_signature;  // Rows of kSignatures, of the last send and receive; 0 if unknown.
  uint32_t receive_signature;
};
static_assert(sizeof(ChannelRow) == 96);

// Sums over messages, of their tags and of a digest of those. The difference between the two ends
// of a channel tells which tags are still under way.
struct TagSums {
  uint64_t tags;
  uint64_t digests;
};

// Per thread: the totals of all tags with one peer, which are counted beside the ChannelRow. Once a
// communicator's own row is gone, they move to the row of kFreedComms.
inline constexpr uint32_t kPeerHasRetired = 2;  // Its ChannelRows no longer add up to it.
struct PeerRow {
  uint32_t sequence;
  uint32_t comm;
  int32_t peer;    // kNoPeer while the row is free.
  uint32_t flags;  // Word: kPeerHasRetired, and kChannelUncertain of the retired rows.
  uint64_t sends;  // Counters.
  uint64_t sent_bytes;
  uint64_t posted;
  uint64_t received;
  uint64_t received_bytes;
  TagSums sent_tags;  // Counters, of the retired rows.
  TagSums received_tags;
};
static_assert(sizeof(PeerRow) == 88);

// The sequence of basic datatypes that a message repeats.
struct SignatureRow {
  uint64_t digest;  // The sum of DigestText(name) * kSignatureBase^n over its elements, from n = 0.
  uint64_t elements;
  uint64_t bytes;
  uint32_t name;  // String: of its basic datatype, if it has one element.
  uint32_t reserved;
  // The sum of a digest of kind and size * kSignatureBase^offset over its elements, so that names
  // for one representation agree. 0 if it may hold anything, as MPI_BYTE and MPI_PACKED do.
  uint64_t layout;
};
inline constexpr uint64_t kSignatureBase = 0x9e3779b97f4a7c15;

constexpr uint64_t PowerOfSignatureBase(uint64_t exponent) {
  uint64_t power = 1;
  for (uint64_t square = kSignatureBase; exponent != 0; exponent /= 2, square *= square) {
    if (exponent % 2 == 1) power *= square;
  }
  return power;
}

// A SendProgress in its low two bits. The rest tells the writer which send that is about.
using SendState = uint32_t;
constexpr SendProgress ProgressOf(SendState state) { return static_cast<SendProgress>(state & 3); }

enum class RequestState : uint8_t {
  kFree = 0,
  kActive = 1,
  kInactive = 2,
  kSuperseded = 3,  // Its handle is another's now, and the thread that ended it has yet to say how.
};

// Requests that the application has not yet seen finish. A send that was complete when its call
// returned may have no row. That of a kSendReceive describes its receive. Rows are used again.
struct RequestRow {
  uint32_t sequence;
  uint16_t op;  // The call that made it.
  RequestState state;
  uint8_t cancelled;  // Word: MPI_Cancel was called.
  uint64_t waiter;    // Word: see ThreadRow::wait_mark.
  uint64_t time;      // When it was started.
  uint64_t bytes;
  uint32_t site;
  uint32_t call;
  uint32_t comm;
  int32_t peer;
  int32_t tag;
  SendState send_state;  // Word.
  // A collective: its number on the communicator. A send or receive: ChannelRow::sends or ::posted
  // of the starting thread, this one included.
  uint64_t number;
  uint64_t buffer;  // Its address. Of a collective with two, that of the one it fills.
  uint64_t handle;  // Word.
};
static_assert(sizeof(RequestRow) == 80);

// A RequestRow as the agent keeps it. Notes of the writer's own follow it.
struct LiveRequest {
  uint32_t sequence;
  RequestState state;
  uint8_t cancelled;
  uint8_t ending;  // These two are the writer's own.
  uint8_t persistent;
  uint64_t waiter;
  RingRecord call;
  uint64_t number;
  uint64_t buffer;
  uint64_t handle;
  SendState send_state;
  uint32_t signature;  // A row of kSignatures.
};
static_assert(sizeof(LiveRequest) == 96);

// World ranks first, first + stride, ... A list's rows have consecutive ids. Members outside
// MPI_COMM_WORLD have first = kUnknownPeer and stride 0.
struct RangeRow {
  int32_t first;
  int32_t stride;
  uint32_t count;
};

// What all members of a collective must agree on. Arguments that may differ are left out:
// root is kNoPeer and bytes is kUnknownBytes.
struct CollectiveSignature {
  uint16_t op;
  Reduction reduction;
  uint8_t type;  // A row of kSignatures, if the call has one datatype. It is no part of digests.
  int32_t root;
  uint64_t bytes;
};

struct CollectiveEntry {
  CollectiveSignature signature;
  uint64_t time;
  uint32_t site;
  uint32_t hash;  // Of the signatures of all collectives up to this one; ops count by their names.
};
static_assert(sizeof(CollectiveEntry) == 32);

inline constexpr uint32_t kRecentCollectives = 8;
inline constexpr uint8_t kCommFreed = 1;
inline constexpr uint8_t kCommInter = 2;
inline constexpr uint8_t kCommNoIdentity = 4;  // Reaches beyond the job (spawn, connect).

// A communicator, window or file. The row of a freed one may be used again. A persistent collective
// has a row of its own, named after it, whose collectives are its starts.
struct CommRow {
  uint32_t sequence;
  uint32_t comm;
  uint64_t identity;  // The same in all members.
  HandleKind kind;
  uint8_t flags;
  uint16_t reserved;
  uint32_t site;  // Where it was made.
  uint32_t name;  // String: from MPI_Comm_set_name, or a file's path.
  uint32_t parent;
  uint32_t members;  // The first row of kRanges; 0 if they found no room.
  uint32_t member_ranges;
  uint32_t remote_members;  // Of an intercommunicator.
  uint32_t remote_ranges;
  uint64_t collectives;  // How many were entered. Number n is in recent[(n - 1) % 8].
  uint64_t reserved2;
  CollectiveEntry recent[kRecentCollectives];
};
static_assert(sizeof(CommRow) == 320);

// Per thread: each distinct collective that a site has made on a communicator. It places a
// disagreement that has left CommRow::recent, and shows who waits least. The rows of a communicator
// are used again once its own is gone.
struct CollectiveSiteRow {
  CollectiveSignature signature;
  uint32_t comm;
  uint32_t site;
  uint64_t first;          // Number on the communicator.
  uint64_t last;           // Word.
  uint64_t count;          // Counter, raised on entry.
  uint64_t ticks;          // Counter, raised on return.
  uint64_t longest_ticks;  // Word.
  uint32_t sequence;
  uint8_t mixed;  // 1 if it counts all of the site's signatures that have no row of their own.
  // Of collective number `first`, if it has two datatypes: the rows of kSignatures of those that
  // matter in this member. Else 0.
  uint8_t send_type;
  uint8_t receive_type;
  uint8_t reserved;
};
static_assert(sizeof(CollectiveSiteRow) == 72);

// Handles other than requests, by the site that made them.
struct HandleSiteRow {
  uint32_t site;
  HandleKind kind;
  uint8_t reserved[3];
  uint64_t created;  // Counter.
  uint64_t freed;    // Counter.
};
static_assert(sizeof(HandleSiteRow) == 24);

// ---- UCX state ----
// Addresses are digests. An endpoint's peer is the process that has its `remote_address` as the
// `address` of an interface or endpoint.

struct InterfaceRow {
  uint32_t transport;  // String.
  uint32_t device;     // String.
  uint32_t domain;     // String: the memory domain.
  uint32_t reserved;
  uint64_t address;
};
static_assert(sizeof(InterfaceRow) == 24);

// The function that this process runs for an active-message id.
struct HandlerRow {
  uint32_t id;
  uint32_t name;  // String; 0 if the symbol is not exported.
  uint64_t function;
};

struct UctEndpointRow {
  uint32_t interface;
  int32_t error;            // Word: the ucs_status_t that it failed with.
  uint64_t address;         // Word; 0 unless it was given to a peer.
  uint64_t remote_address;  // Word; 0 until it is connected.
};
static_assert(sizeof(UctEndpointRow) == 24);

struct UcpEndpointRow {
  uint32_t uct_endpoint;  // Word: one that it has used, and so has the same peer.
  int32_t error;          // Word.
};

// Lifetime totals per UCT endpoint, op and memory. UCX's own lock orders the writers.
struct TrafficRow {
  uint32_t endpoint;
  uint16_t op;
  MemoryKind memory;
  uint8_t gpu;       // A row of kGpus, as in records.
  uint64_t count;    // Counter: operations that the transport accepted.
  uint64_t bytes;    // Counter.
  uint64_t retries;  // Counter: attempts refused for lack of resources.
  uint64_t errors;   // Counter: those that were refused, and those whose completion failed.
};
static_assert(sizeof(TrafficRow) == 40);

}  // namespace uctrace::abi
