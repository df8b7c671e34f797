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
#include "recorder/abi_messages.h"

namespace uctrace::abi {

inline constexpr uint64_t kSegmentMagic = 0x0045'4341'5254'4355;  // "UCTRACE\0"
inline constexpr uint16_t kFormatMajor = 2;
inline constexpr uint16_t kFormatMinor = 0;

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
  // Words: the request handles that need no row. MPI_REQUEST_NULL, and those that the library
  // gives to every operation that was complete at once. So do MPICH's built-in objects.
  uint64_t void_requests[3];
  uint64_t reserved[10];
};
static_assert(sizeof(Header) == 512);

enum class Table : uint32_t {
  kRing = 1,     // RingRecord in the segment, and Record once it is copied. One per thread slot.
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
  kPeers = 33,
  kSignatures = 34,
  // The handles that the thread's last wait was given, each as wide as a row. Only the slot's last
  // chunk counts, and its `used` changes with each wait.
  kAwaited = 35,
  kTagMasks = 36,  // 64 bits each.
  kLayers = 37,
  kLiveRequests = 38,  // Only in a segment. A copy has them as kRequests.
  kWindows = 39,       // The rows of these four are in abi_time.h.
  kScheduling = 40,
  kPredecessors = 41,  // These two are only in a copy, and sum up its rings.
  kExchanges = 42,
};
inline constexpr uint32_t kTableLimit = 43;

// So many records after a ring's `used` may be half-written.
inline constexpr uint32_t kMostUnpublished = 3;

struct ChunkHeader {
  // Counter, stored with release: the rows in use. In a ring it counts all records ever published;
  // record n lies at index n % capacity, and the next few may be half-written.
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
  // The active-message id, or a digest of the remote key. A UCP send or receive: the low half of
  // its buffer's address.
  uint32_t key;
  uint64_t address;  // The remote address, or the tag (the sender's, once a receive is complete).
  // A UCP receive: its tag mask, as a row of kTagMasks. UCT: a number that it shares with its
  // completion and with no other operation in flight, or 0.
  uint64_t extra;
};

// In Record::flags of a UCT operation whose origin is unknown. They say that `ucp` holds a clue,
// from which a reader finds the origin.
inline constexpr uint16_t kClueOfReceive = 1 << 13;  // The low half of an address in its buffer.
// `address` is its tag, and the clue is the low half of its buffer's address, or else of its size.
inline constexpr uint16_t kClueOfSend = 1 << 14;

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
  uint64_t left_time;  // Word: when the last call returned, but for those of an open poll run.
  // A wait is about the requests in kAwaited, and a poll run about those whose RequestRow::waiter
  // is (slot << 32 | wait_mark).
  uint32_t wait_mark;           // Word.
  uint32_t untracked_requests;  // Word: how many more it is about, which are in neither.
  // A poll run is open while poll_count is above 0. Any other call, or a poll that finds
  // something, ends it and moves `polls` to the ring.
  uint32_t poll_sequence;  // Guards poll_count and all of `polls` but `duration` and `extra`.
  uint32_t poll_count;     // Distinct polls in the run; above kMaxPolls if some found no room.
  uint64_t poll_time;      // Word: a recent poll's time. At most 256 polls old.
  SendState send_state;    // Word: of the send in `call`, if it has one.
  uint32_t packed;         // 1 if the next two are RingRecords.
  uint32_t reserved[2];
  union {  // The current call with its arguments, or else the last one.
    Record call;
    RingRecord packed_call;
  };
  union {  // The receive of `call`, if that is a kSendReceive.
    Record receive;
    RingRecord packed_receive;
  };
  // `time` is the first such poll; `extra` (counter) how many; `duration` (counter) the time inside
  // them, estimated from a sample.
  Record polls[kMaxPolls];
  uint64_t longest_wait;  // Word: the ticks of the longest call or loop that ended, MPI_Init aside.
  RetryLoop retries;
  uint64_t longest_outside;  // Word: the most ticks between two calls, less a few milliseconds.
  uint64_t reserved2;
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

// The layers that OpRow names. Records of a layer that a reader does not know have MpiFields.
struct LayerRow {
  char name[23];
  Layer layer;
};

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
  uint16_t signature;  // Word: the row of kSignatures that all its messages have; 0 if none has.
  uint32_t callers;    // A list in kCallers, innermost first; 0 if no stack was taken.
  uint64_t count;      // Counter, raised on entry.
  uint64_t ticks;      // Counter, raised on return.
  uint64_t bytes;      // Counter.
  uint64_t fruitless;  // Counter: the polls among `count` that found nothing.
  uint64_t outside_ticks;  // Counter: from the end of the thread's previous call to each of these.
};
static_assert(sizeof(SiteRow) == 56);
inline constexpr uint16_t kSeveralSignatures = UINT16_MAX;

// Where a site without an address lies in a script.
struct ScriptSiteRow {
  uint32_t site;
  uint32_t file;      // String.
  uint32_t function;  // String.
  uint32_t line;
};

// ---- Errors ----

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
