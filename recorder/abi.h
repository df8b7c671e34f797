// The segment's layout: the only contract between the agent and everything that reads it.
//
// A segment is a Header and then chunks, back to back, up to Header::used. A chunk is a
// ChunkHeader and an array of rows of one table. Chunks are only appended and never move.
//
// Compatibility. Fields are only appended to a struct, and tables to `Table`. A reader takes sizes
// from the segment, zero-extends a short row, ignores the tail of a long one and skips a table that
// it does not know. Any other change raises kFormatMajor.
//
// Ids. A row's id is its chunk's first_id plus its index, and is unique in its table. 0 is "none".
//
// Consistency. The writer may die at any instruction, and is never stopped for a reader:
//  - A row is filled before ChunkHeader::used counts it, and a chunk before Header::used does.
//  - Fields marked "counter" or "word" change by single aligned stores and mean something alone.
//  - Other fields that change are guarded by the row's `sequence`, which is odd during a change.
//  - Fields with no mark are set once.
//
// Times are ticks of Header::clock. Integers are little-endian. The structs are plain so that a
// reader can copy them; the writer orders its stores with the helpers in recorder/ordering.h.
#pragma once

#include <cstddef>
#include <cstdint>

#include "model/vocabulary.h"

namespace uctrace::abi {

inline constexpr uint64_t kSegmentMagic = 0x0045'4341'5254'4355;  // "UCTRACE\0"
inline constexpr uint16_t kFormatMajor = 1;
inline constexpr uint16_t kFormatMinor = 2;

// A segment is the POSIX shared-memory object "uctrace.<uid>.<pid>.<start in ns>". Its writer holds
// an exclusive flock on it for as long as it is mapped, so a free lock means an orphan, in whatever
// pid namespace. The lock is taken before the magic is written.
inline constexpr char kSegmentPrefix[] = "uctrace.";
inline constexpr uint64_t kMaxSegmentBytes = uint64_t{4} << 30;

enum class Clock : uint32_t { kCycles = 0, kMonotonicNs = 1 };

// One instant on all three clocks. Two of them give the rate of the ticks.
struct ClockSample {
  uint64_t ticks;
  uint64_t monotonic_ns;
  uint64_t realtime_ns;
};

struct Preamble {
  uint64_t magic;  // Written last.
  uint16_t major;
  uint16_t minor;
  uint32_t size;  // Of the Header; the first chunk starts here.
};

// What a reader needs to walk the frames of the process's Python: see recorder/python.h.
struct PythonFields {
  uint64_t minor;  // Word: 11 for 3.11; 0 if there is no Python that can be read. Follows the rest.
  uint64_t main_state;  // The addresses of the main thread's PyThreadState and of two types.
  uint64_t code_type;
  uint64_t text_type;
};

struct Header {
  Preamble preamble;
  uint64_t used;  // Counter: bytes of the header and all whole chunks.
  ClockSample start;
  Clock clock;
  int32_t pid;         // As the process sees it. A daemon asks the kernel instead.
  int32_t loader_pid;  // The process that loaded the agent: this one, or the one it is a fork of.
  int32_t loader_pgid;
  uint64_t loader_time_ns;   // Realtime.
  int32_t rank;              // Word: the launcher's claim, then MPI's own. -1 if unknown.
  int32_t world_size;        // Word: likewise; 0 if unknown.
  MpiPhase mpi_phase;        // Word.
  ThreadLevel thread_level;  // Word: what MPI provided.
  uint64_t exit_time;        // Word: when it began to exit; 0 before. Follows exit_code.
  uint64_t abort_time;       // Word: when MPI_Abort was called; 0 before. Follows the next two.
  int32_t abort_code;
  uint32_t abort_site;
  int32_t exit_code;
  uint32_t dump_requests;  // Counter: how often the process has asked for a `schedule` dump.
  uint64_t error_count;    // Counter: all errors, also those that the error table no longer holds.
  uint64_t drops[kDropKinds];  // Counters, by Drop.
  // Only in format 1.1, which has no note of an exit: a site without an op, whose address and
  // callers are the stack on which exit() ran while MPI was open.
  uint32_t exit_site;
  // Counter: at least as many as the live threads that MPI and UCX did not start. 0 if unknown.
  uint32_t application_threads;
  // Words: the launcher's claim, if it started several processes and MPI made this one rank 0 of 1.
  int32_t launched_rank;
  int32_t launched_size;  // Else 0. Follows launched_rank.
  // Word: when it was told to end by SIGTERM or its kin; 0 before. Follows the next two.
  uint64_t termination_time;
  int32_t termination_signal;
  int32_t termination_sender;
  // Word: when a copy between two processes last met a bad address. Follows the next two.
  uint64_t bad_copy_time;
  uint64_t bad_copy_address;
  int32_t bad_copy_pid;  // The process whose address it is.
  uint32_t reserved2;
  PythonFields python;
  uint64_t reserved[13];
};
static_assert(sizeof(Header) == 512);

enum class Table : uint32_t {
  kRing = 1,     // Record; one chunk per thread slot.
  kThread = 2,   // ThreadRow; one chunk of one row per thread slot.
  kStrings = 3,  // Bytes. A string's id is that of its first byte, and a NUL ends it.
  kOps = 4,
  kFacts = 5,
  kModules = 6,
  kSites = 7,
  kChannels = 8,
  kRequests = 9,
  kComms = 10,
  kRanges = 11,
  kCollectiveSites = 12,
  kHandleSites = 13,
  kErrors = 14,
  kInterfaces = 15,
  kHandlers = 16,
  kUctEndpoints = 17,
  kUcpEndpoints = 18,
  kTraffic = 19,
  kCrash = 20,       // One CrashRow.
  kCrashStack = 21,  // Bytes; `used` is the capacity. Never stored on disk.
  kCrashMaps = 22,   // Bytes of /proc/self/maps; `used` is the capacity.
  kCallers = 23,     // Return addresses, 64 bits each. A list has consecutive ids, and 0 ends it.
  kScriptSites = 24,
  kLabels = 25,  // The rows of these three are in abi_application.h.
  kLabelTotals = 26,
  kObjects = 27,
  kGpus = 28,  // And of these in abi_gpu.h.
  kGpuTraffic = 29,
  kOutput = 30,  // And of these in abi_process.h.
  kException = 31,
  kCrashScript = 32,
};
inline constexpr uint32_t kTableLimit = 33;

struct ChunkHeader {
  // Counter, stored with release: the rows in use. In a ring it counts all records ever published;
  // record n lies at index n % capacity, and the next few may be half-written: see folded.h.
  uint64_t used;
  uint64_t size;  // Bytes to the next chunk, a multiple of 64.
  Table table;
  uint32_t row_size;
  uint32_t capacity;  // In rows. For a ring, a power of two.
  uint32_t first_id;
  uint32_t thread;  // The thread slot (from 1) that owns the rows; 0 if the process does.
  uint32_t reserved;
  char name[24];  // The table's, or the trace object's for a ring that the application made.
};
static_assert(sizeof(ChunkHeader) == 64);

// ---- Rings ----

struct MpiFields {
  uint64_t duration;
  uint32_t comm;
  int32_t peer;  // Destination, root or target. Of a receive: as posted, then the actual source.
  int32_t tag;   // Likewise.
  Reduction reduction;
  MemoryKind memory;
  uint8_t gpu;
  uint8_t reserved;
  // A collective: its number on the communicator, from 1. A finished receive: the buffer's size.
  // A wait, test or start: how many requests it was given. A poll run: how many polls.
  // MPI_Abort: the code. kThreadChange: the id of the thread that wrote the records before it.
  uint64_t extra;
};

struct UcxFields {
  uint32_t ucp;     // The UCP operation's number in the thread of `site`; 0 if none or unknown.
  uint16_t ucp_op;  // Its op.
  MemoryKind memory;
  uint8_t gpu;
  uint32_t endpoint;  // A row of kUcpEndpoints or kUctEndpoints, by layer.
  uint32_t key;       // The active-message id, or a digest of the remote key.
  uint64_t address;   // The remote address, or the tag (the sender's, once a receive is complete).
  uint64_t extra;  // A UCP receive: the tag mask. UCT: a number shared with its completion, or 0.
};

// See model/application.h.
struct ApplicationFields {
  uint64_t duration;  // At the end of a region.
  uint32_t label;     // A row of kLabels.
  uint32_t object;    // A row of kObjects, in a trace object's record.
  uint64_t value;     // The bits of a point's double.
  uint64_t reserved;
};

// A call is written when it returns, after what it caused, so a ring that holds an operation also
// holds the call around it, unless that is still ThreadRow::call.
struct Record {
  uint64_t time;  // When it began; for a completion, when it was seen.
  uint16_t op;    // A row of kOps.
  uint16_t flags;
  int32_t status;  // An MPI error code or a ucs_status_t; 0 is success.
  // The application's call that this is, or belongs to: an MPI call, or a UCP call made outside
  // MPI. `call` numbers it in the thread slot that owns the site's row. Both 0 if there is none.
  uint32_t site;
  uint32_t call;
  uint64_t bytes;  // Of a receive: the buffer's size, then the message's. May be kUnknownBytes.
  union {
    MpiFields mpi;
    UcxFields ucx;
    ApplicationFields application;
  };
};
static_assert(sizeof(Record) == 64);

// ---- Threads ----

inline constexpr uint32_t kThreadWriting = 1;  // `call` and `receive` are being changed.
inline constexpr uint32_t kThreadInside = 2;   // The thread is inside `call`.
inline constexpr uint32_t kThreadStateStep = 4;
inline constexpr uint32_t kMaxPolls = 8;

// A loop that waits with a time-out: it posts a receive, tests it, cancels it, and does nothing
// else. Positions are in the thread's ring. All fields are words or follow `turns`.
struct RetryLoop {
  uint64_t turns;           // Receives that were cancelled in a row.
  uint64_t first_position;  // Where the first of them ended.
  uint64_t last_position;
  uint64_t last_time;
  uint32_t mixed;  // 1 if they differ in communicator, source or tag.
  uint32_t reserved;
  Record receive;  // The first of them, as it was posted.

  // Whether the thread may still be in the loop, now that its ring has so many records.
  constexpr bool IsOpen(uint64_t records) const {
    return turns >= 3 &&
           records - last_position <= 2 * ((last_position - first_position) / (turns - 1));
  }
};

// Written by the slot's thread alone. When it ends, another thread may take the slot over.
struct ThreadRow {
  uint32_t sequence;   // The bits above, plus kThreadStateStep for each call entered.
  int32_t tid;         // Word.
  uint32_t ended;      // Word: 1 once the thread has exited.
  uint32_t helper;     // 1 if it is a library's thread, which has made no MPI call.
  uint64_t left_time;  // Word: when the last call other than a fruitless poll returned.
  // The requests that a wait or a poll run is about are those whose RequestRow::waiter is
  // (slot << 32 | wait_mark).
  uint32_t wait_mark;           // Word.
  uint32_t untracked_requests;  // Word: how many more it is about, which have no row.
  // A poll run is open while poll_count is above 0. Any other call, or a poll that finds
  // something, ends it and moves `polls` to the ring.
  uint32_t poll_sequence;      // Guards poll_count and all of `polls` but `duration` and `extra`.
  uint32_t poll_count;         // Distinct polls in the run; above kMaxPolls if some found no room.
  uint64_t poll_time;          // Word: a recent poll's time. At most 256 polls old.
  SendProgress send_progress;  // Word: of the send in `call`, if it has one.
  uint32_t reserved[3];
  Record call;     // The current call with its arguments, or else the last one.
  Record receive;  // The receive of `call`, if that is a kSendReceive.
  // `time` is the first such poll; `extra` (counter) how many; `duration` (counter) the time inside
  // them, estimated from a sample.
  Record polls[kMaxPolls];
  uint64_t longest_wait;  // Word: the ticks of the longest call or loop that ended, MPI_Init aside.
  RetryLoop retries;
  uint64_t reserved2[2];
};
static_assert(sizeof(ThreadRow) == 832);

// ---- What the ids mean ----

struct OpRow {
  char name[44];
  Layer layer;
  OpKind kind;
  uint16_t traits;
};
static_assert(sizeof(OpRow) == 48);

// A later row replaces an earlier one with the same key. The keys are in model/facts.h.
struct FactRow {
  uint32_t key;  // String.
  uint32_t value;
};

// A later row takes precedence where two overlap.
struct ModuleRow {
  uint64_t bias;  // Run-time address minus ELF address.
  uint64_t start;
  uint64_t end;
  uint32_t path;  // String.
  uint32_t build_id_size;
  uint8_t build_id[32];
};
static_assert(sizeof(ModuleRow) == 64);

inline constexpr uint32_t kMaxCallers = 64;

// Per thread: one row per call site, op and list of callers, with lifetime totals.
struct SiteRow {
  uint64_t return_address;  // 0 for UCP calls made by MPI, and for sites that found no room.
  uint16_t op;
  uint16_t reserved;
  uint32_t callers;    // A list in kCallers, innermost first; 0 if no stack was taken.
  uint64_t count;      // Counter, raised on entry.
  uint64_t ticks;      // Counter, raised on return.
  uint64_t bytes;      // Counter.
  uint64_t fruitless;  // Counter: the polls among `count` that found nothing.
};
static_assert(sizeof(SiteRow) == 48);

// Where a site without an address lies in a script.
struct ScriptSiteRow {
  uint32_t site;
  uint32_t file;      // String.
  uint32_t function;  // String.
  uint32_t line;
};

// ---- MPI state ----

// Per thread: point-to-point totals. A receive is posted on the row of its arguments, wildcards
// included, and finishes on the row of its actual source and tag. Failed and cancelled operations
// are taken back. Every field from `flags` on is a counter or word.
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
};
static_assert(sizeof(ChannelRow) == 80);

enum class RequestState : uint8_t { kFree = 0, kActive = 1, kInactive = 2 };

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
  SendProgress send_progress;  // Word.
  // A collective: its number on the communicator. A send or receive: ChannelRow::sends or ::posted
  // of the starting thread, this one included.
  uint64_t number;
  uint64_t buffer;  // Its address. Of a collective with two, that of the one it fills.
};
static_assert(sizeof(RequestRow) == 72);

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
  uint8_t reserved;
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
// disagreement that has left CommRow::recent, and shows who waits least.
struct CollectiveSiteRow {
  CollectiveSignature signature;
  uint32_t comm;
  uint32_t site;
  uint64_t first;          // Number on the communicator.
  uint64_t last;           // Word.
  uint64_t count;          // Counter, raised on entry.
  uint64_t ticks;          // Counter, raised on return.
  uint64_t longest_ticks;  // Word.
};
static_assert(sizeof(CollectiveSiteRow) == 64);

// Handles other than requests, by the site that made them.
struct HandleSiteRow {
  uint32_t site;
  HandleKind kind;
  uint8_t reserved[3];
  uint64_t created;  // Counter.
  uint64_t freed;    // Counter.
};
static_assert(sizeof(HandleSiteRow) == 24);

// The first few errors and the newest few. Rows are used again.
struct ErrorRow {
  uint32_t sequence;
  Layer layer;       // kMpi; or kUcp or kUct for an endpoint's failure or an error that UCX logged.
  uint8_t returned;  // Word: 1 once the failed MPI call has returned to the application.
  uint16_t reserved;
  int32_t code;
  int32_t tid;
  uint64_t time;
  uint64_t number;  // From 1, in the order of Header::error_count.
  // The call that the thread was inside; op is 0 if none. For an MPI call that is not wrapped,
  // `site` is then `stack`.
  Record call;
  char name[32];        // MPI_ERR_TRUNCATE
  char arguments[256];  // count=60, datatype=MPI_INT, source=0, ...
  char text[384];       // The library's own words.
  uint32_t stack;       // A site without an op, whose address and callers are the thread's stack.
  uint32_t reserved2;
};
static_assert(sizeof(ErrorRow) == 776);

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
  uint64_t errors;   // Counter.
};
static_assert(sizeof(TrafficRow) == 40);

// ---- Crashes ----

enum class Machine : uint32_t { kUnknown = 0, kX86_64 = 1, kAarch64 = 2 };

// Where a thread was when the process began to end: at a signal, MPI_Abort or exit. A signal is a
// crash only if the process did not get over it.
struct CrashRow {
  uint32_t sequence;  // 0 until something was noted. Also guards the other tables of a crash.
  int32_t signal;     // 0 for MPI_Abort and exit.
  int32_t code;       // si_code.
  int32_t tid;
  uint64_t time;
  uint64_t fault_address;
  int32_t sender_pid;  // If a process sent it.
  uint32_t returned;   // Word: 1 once the program's handler has returned or jumped away.
  Machine machine;
  uint32_t stack_bytes;
  uint64_t stack_address;  // Of the first byte of kCrashStack.
  uint32_t maps_bytes;
  uint32_t script_frames;  // The rows of kCrashScript that belong to it.
  // By DWARF number. x86-64: rax rdx rcx rbx rsi rdi rbp rsp r8-r15 rip. aarch64: x0-x30 sp pc.
  uint64_t registers[40];
  char arguments[256];  // Of the MPI call that the thread was inside, as in ErrorRow.
};
static_assert(sizeof(CrashRow) == 640);

}  // namespace uctrace::abi
