// The enumerations and special values that the segment and the model share.
// Their numbers are part of the stored format: append, never renumber.
#pragma once

#include <cstdint>

namespace uctrace {

enum class Layer : uint8_t { kNone = 0, kMpi = 1, kUcp = 2, kUct = 3, kApplication = 4 };

// What a call or operation does. A reader treats a kind that it does not know as kOther.
enum class OpKind : uint8_t {
  kOther = 0,  // May block for reasons that are not recorded (MPI_Comm_spawn, MPI_Buffer_detach).
  kInit = 1,
  kFinalize = 2,
  kAbort = 3,
  kSend = 4,
  kReceive = 5,
  kSendReceive = 6,
  kProbe = 7,
  kWait = 8,        // With kTraitPoll, the MPI_Test family.
  kCollective = 9,  // Also making and freeing a communicator, window or file.
  kStart = 10,      // MPI_Start and MPI_Startall.
  kLocal = 11,      // Waits for nobody: datatypes, groups, MPI_Cancel, MPI_Request_free.
  kPut = 12,
  kGet = 13,
  kAtomic = 14,
  kEpoch = 15,   // One-sided synchronisation that is not collective; UCP flushes.
  kFileIo = 16,  // Independent file access.
  kActiveMessage = 17,
  kEndpoint = 18,  // An endpoint is created or closed.
  kEndpointError = 19,
  kThreadChange = 20,  // Only in rings: another thread took this one over.
  kPoint = 21,         // These three are the application's: see model/application.h.
  kRegion = 22,
  kObjectRecord = 23,
};

enum OpTrait : uint16_t {
  kTraitNonblocking = 1 << 0,  // Returns a request.
  kTraitPersistent = 1 << 1,   // Returns an inactive request for MPI_Start.
  kTraitPoll = 1 << 2,         // Returns at once, whether or not it found anything.
  kTraitAnyOf = 1 << 3,        // One request releases it (MPI_Waitany, MPI_Waitsome).
  kTraitSynchronous = 1 << 4,  // A send that ends only once it is matched.
  kTraitBuffered = 1 << 5,     // A send that never waits for its receiver.
  kTraitMatched = 1 << 6,      // MPI_Mprobe takes the message; MPI_Mrecv only moves its data.
  // Whom a member of a collective needs. With none of these three, that is up to the library.
  kTraitNeedsAll = 1 << 7,    // No member can finish before all have entered.
  kTraitFromRoot = 1 << 8,    // Members need the root.
  kTraitToRoot = 1 << 9,      // The root needs all members.
  kTraitNeighbour = 1 << 10,  // Members need only their neighbours in the topology.
  kTraitZeroCopy = 1 << 11,
};

enum EventFlag : uint16_t {
  // The end of an earlier operation, whose op, site and numbers this event repeats.
  kFlagCompletion = 1 << 0,
  kFlagTimeReused = 1 << 1,  // The time is that of the enclosing call, or of an event in it.
  kFlagPollRun = 1 << 2,     // Stands for a run of fruitless polls.
  kFlagAnySource = 1 << 3,   // Posted with MPI_ANY_SOURCE.
  kFlagAnyTag = 1 << 4,
  kFlagLater = 1 << 5,  // Issued from progress, after the UCP call that caused it had returned.
  // The cause cannot be known. The site and call say only what the thread was inside.
  kFlagOriginUnknown = 1 << 6,
  kFlagInProgress = 1 << 7,  // Returned before it was complete.
  // One message of a call with several: the receive of MPI_Sendrecv, a request of MPI_Startall.
  kFlagPart = 1 << 8,
  kFlagCancelled = 1 << 9,
  kFlagReleased = 1 << 10,    // With kFlagCompletion: freed while in flight, so its end is unseen.
  kFlagUnfinished = 1 << 11,  // The call had not returned, or was left by an exception or a jump.
  kFlagUntimed = 1 << 12,     // The duration was not measured. A poll's time is that of its return.
};

// Peers are ranks of MPI_COMM_WORLD, or one of these.
inline constexpr int32_t kNoPeer = -1;
inline constexpr int32_t kAnyPeer = -2;
inline constexpr int32_t kNullPeer = -3;     // MPI_PROC_NULL.
inline constexpr int32_t kUnknownPeer = -4;  // Out of range, or outside MPI_COMM_WORLD.

inline constexpr int32_t kNoTag = -1;
inline constexpr int32_t kAnyTag = -2;
inline constexpr int32_t kMergedTags = -3;  // A channel for all that no row of a tag counts.

// For abi::TagSums. Sums of it must not follow from sums of the tags.
constexpr uint64_t DigestTag(int32_t tag) {
  const uint64_t spread = (static_cast<uint32_t>(tag) + uint64_t{1}) * 0x9e3779b97f4a7c15;
  return spread * ((spread >> 29) | 1);
}

inline constexpr uint64_t kUnknownBytes = ~uint64_t{0};

// A process numbers its communicators, windows and files, and never uses a number again.
inline constexpr uint32_t kNoComm = 0;  // In a channel: all communicators that found no room.
inline constexpr uint32_t kWorldComm = 1;
inline constexpr uint32_t kSelfComm = 2;
inline constexpr uint32_t kFreedComms =
    ~uint32_t{0};  // In a channel: all that were freed long ago.

enum class HandleKind : uint8_t {
  kCommunicator = 0,
  kWindow = 1,
  kFile = 2,
  kDatatype = 3,
  kGroup = 4,
  kOperation = 5,
  kRequest = 6,
};

enum class Reduction : uint8_t {
  kNone = 0,
  kUser = 1,  // Cannot be compared between processes.
  kMax,
  kMin,
  kSum,
  kProd,
  kLand,
  kBand,
  kLor,
  kBor,
  kLxor,
  kBxor,
  kMinloc,
  kMaxloc,
  kReplace,
  kNoOp,
};

enum class MemoryKind : uint8_t { kHost = 0, kDevice = 1, kManaged = 2, kPinnedHost = 3 };

// What UCP says of a send that MPI has not yet reported finished.
enum class SendProgress : uint32_t { kUnknown = 0, kPending = 1, kDone = 2 };

enum class ExchangeRole : uint8_t { kSend = 0, kReceive = 1, kCollective = 2 };

enum class MpiPhase : uint32_t {
  kNotStarted = 0,
  kStarting = 1,
  kRunning = 2,
  kFinalizing = 3,
  kFinalized = 4,
};

enum class ThreadLevel : uint32_t { kSingle = 0, kFunneled = 1, kSerialized = 2, kMultiple = 3 };

// Why the agent left something out. Each has a counter.
enum class Drop : uint32_t {
  kThreads = 0,          // Threads that are not recorded at all.
  kSites = 1,            // Calls counted without their call site.
  kChannelTags = 2,      // Messages counted without their tag.
  kChannelComms = 3,     // Messages counted without tag and communicator.
  kChannels = 4,         // Messages not counted.
  kRequests = 5,         // Requests without a row.
  kCommunicators = 6,    // Communicators without a row, and calls on one that was never seen made.
  kCollectiveSites = 7,  // Collectives missing from the table of collective sites.
  kEndpoints = 8,        // Endpoints whose traffic is counted without its peer.
  kTraffic = 9,          // Endpoints with a kind of operation that is not counted.
  kOtherRows = 10,       // Strings, facts, modules, handle sites, interfaces.
  kCompletions = 11,     // UCX operations whose completion cannot be followed.
  kAnnotations = 12,     // Calls of uctrace.h whose label, region or object found no room.
  kGpus = 13,            // Operations on CUDA memory that are counted without their GPU or peer.
};
inline constexpr uint32_t kDropKinds = 24;  // With room to grow.

}  // namespace uctrace
