#include "agent/runtime/recording.h"

#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cinttypes>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "agent/runtime/daemon_link.h"
#include "agent/runtime/hooks.h"
#include "agent/runtime/modules.h"
#include "agent/runtime/process_facts.h"
#include "agent/runtime/settings.h"
#include "agent/runtime/thread_start.h"
#include "agent/runtime/tracing.h"
#include "model/facts.h"
#include "recorder/clock.h"
#include "recorder/job_identity.h"
#include "recorder/scoped_lock.h"
#include "recorder/units.h"

namespace uctrace::agent {

constinit recorder::Segment segment;

namespace {

// Left over for the small rings of UCX's own threads, so that the two settings bound the segment.
constexpr uint64_t kHelperAllowance = 256 << 10;
// A segment may grow to so many threads' rings.
constexpr uint64_t kMostRings = 96;
// And for annotations: so many rings, and so much more.
constexpr uint64_t kSpareRings = 16;
constexpr uint64_t kSpareBytes = 64 << 20;

enum class State : uint8_t { kNotStarted, kRecording, kOff };

struct Loader {
  pid_t pid;
  pid_t pgid;
  uint64_t time_ns;
} loader;

std::atomic<State> state{State::kNotStarted};
pthread_mutex_t start_mutex = PTHREAD_MUTEX_INITIALIZER;
pthread_mutex_t text_mutex = PTHREAD_MUTEX_INITIALIZER;
constinit recorder::TableWriter<char> strings(segment, abi::Table::kStrings);
constinit recorder::TableWriter<abi::FactRow> facts(segment, abi::Table::kFacts);
uint64_t ring_bytes = 0;
uint64_t later_ring_bytes = 0;
uint64_t table_bytes = 0;
bool traced = false;
pid_t recorded_pid = 0;
std::atomic<pid_t> awaits_mpi{0};  // This process, if its end before MPI_Init is to be recorded.
bool ended_early = false;
std::atomic<bool> complete{false};

[[gnu::constructor]] void NoteLoader() {
  loader = {getpid(), getpgrp(), recorder::ReadNs(CLOCK_REALTIME)};
}

bool IsSwitchedOn(const char* variable) {
  return recorder::ParseSwitch(SettingOf(variable)).value_or(false);
}

// Null if it is set and not valid.
std::optional<uint64_t> SizeOf(const recorder::SizeSetting& setting) {
  const char* text = SettingOf(setting.variable);
  if (*text == '\0') return setting.otherwise;
  const std::optional<uint64_t> size = recorder::ParseSize(text);
  return size && *size >= setting.least && *size <= setting.most ? size : std::nullopt;
}

void WarnIfInvalid(const recorder::SizeSetting& setting) {
  if (SizeOf(setting)) return;
  char key[64];
  char text[256];
  snprintf(key, sizeof key, "%s%s", fact::kWarningPrefix, setting.variable);
  snprintf(text, sizeof text, "%s='%.64s' is not a size from %s; the default was used",
           setting.variable, SettingOf(setting.variable), setting.range);
  SetFact(key, text);
  Log("%s", text);
}

void ChooseRingSizes() {
  const recorder::SizeSetting& setting = recorder::kBufferSize;
  const std::optional<uint64_t> size = SizeOf(setting);
  ring_bytes = later_ring_bytes = size.value_or(setting.otherwise);
  if (!traced || (size && *SettingOf(setting.variable) != '\0')) return;
  ring_bytes = DefaultTracedRingBytes();
  later_ring_bytes = std::max(ring_bytes / 8, setting.otherwise);
}

void AskForTrace() {
  WarnIfInvalid(recorder::kTraceSize);
  char bytes[24];
  snprintf(bytes, sizeof bytes, "%" PRIu64,
           SizeOf(recorder::kTraceSize).value_or(recorder::kTraceSize.otherwise));
  SetFact(fact::kTraceSize, bytes);
}

// The child shares the parent's segment and socket, and must use neither.
void StopInChild() {
  complete = true;
  if (state.exchange(State::kOff) != State::kRecording) return;
  hooks::OnFork();
  segment.Disown();
  CloseDaemonLink();
}

// Returns 0 or an errno.
int CreateSegment() {
  const uint64_t least = table_bytes + ring_bytes;
  const uint64_t spare = kSpareRings * later_ring_bytes + kSpareBytes;
  const int error = segment.Create(
      std::min(least + kMostRings * later_ring_bytes + spare, abi::kMaxSegmentBytes));
  if (error != 0) return error;
  segment.SetTableBudget(table_bytes - kHelperAllowance);
  segment.SetSpareRoom(spare, ring_bytes + kHelperAllowance);
  if (strings.TryMakeRoom(16 << 10) && facts.TryMakeRoom(128) && hooks::OnSegmentCreated()) {
    return 0;
  }
  segment.Remove();
  return ENOSPC;
}

// Allocates nothing.
bool TryStart() {
  LoadNodeSettings();
  if (IsSwitchedOn("UCTRACE_DISABLE")) {
    Log("not recording: UCTRACE_DISABLE is set");
    return false;
  }
  traced = IsSwitchedOn(recorder::kTraceVariable);
  ChooseRingSizes();
  table_bytes = SizeOf(recorder::kTableSize).value_or(recorder::kTableSize.otherwise);
  if (const int error = CreateSegment()) {
    Log("not recording: cannot create a segment in /dev/shm: %s", strerror(error));
    return false;
  }
  if (loader.pid == 0) NoteLoader();  // Another library's constructor has started MPI.
  recorded_pid = getpid();
  abi::Header& header = segment.header();
  header.loader_pid = loader.pid;
  header.loader_pgid = loader.pgid;
  header.loader_time_ns = loader.time_ns;
  RecordProcessFacts();
  WarnIfInvalid(recorder::kBufferSize);
  WarnIfInvalid(recorder::kTableSize);
  if (traced) AskForTrace();
  if (ended_early) SetFact(fact::kEndedEarly, "1");
  StartCountingThreads();
  hooks::OnRecordingStarted();
  Log("recording into /dev/shm/%s", segment.name());
  RegisterWithDaemon();
  return true;
}

}  // namespace

bool StartRecording() {
  if (complete.load()) return IsRecording();
  const recorder::ScopedLock lock(start_mutex);
  if (state.load() == State::kNotStarted) state = TryStart() ? State::kRecording : State::kOff;
  if (!complete.load() && IsRecording()) {
    RecordModules();
    pthread_atfork(nullptr, nullptr, StopInChild);
    on_exit(hooks::OnExit, nullptr);
  }
  complete = true;
  return IsRecording();
}

bool MayBeLaunchedRank() {
  return std::ranges::any_of(std::array{"PMIX_RANK", "PMI_RANK", "SLURM_STEP_ID"},
                             [](const char* variable) { return getenv(variable) != nullptr; });
}

void AllowRecordingOfEarlyEnd() {
  if (loader.pid == 0) NoteLoader();
  awaits_mpi = loader.pid;
}

void StartRecordingOfEarlyEnd() {
  // The interrupted thread may be the one that holds the lock.
  if (state.load() != State::kNotStarted || awaits_mpi == 0 || awaits_mpi != getpid() ||
      pthread_mutex_trylock(&start_mutex) != 0) {
    return;
  }
  if (state.load() == State::kNotStarted && recorder::IdentifyJob().rank >= 0) {
    ended_early = true;
    state = TryStart() ? State::kRecording : State::kOff;
  }
  pthread_mutex_unlock(&start_mutex);
}

bool HasEndedEarly() { return ended_early; }

bool IsRecording() { return state.load(std::memory_order_acquire) == State::kRecording; }

bool IsRecordedProcess() { return IsRecording() && getpid() == recorded_pid; }

uint64_t RingBytes() { return ring_bytes; }
uint64_t LaterRingBytes() { return later_ring_bytes; }

bool IsTraced() { return traced; }

uint32_t ScaledCap(uint32_t rows) {
  constexpr uint64_t kMostIds = 1 << 23;  // A record has 24 bits for one.
  return std::min(rows * table_bytes / recorder::kTableSize.otherwise, kMostIds);
}

uint32_t AddString(const char* text) {
  static char cut[4096];  // The caller may be on a fiber's small stack.
  const recorder::ScopedLock lock(text_mutex);
  const size_t length = strnlen(text, sizeof cut - 1);
  memcpy(cut, text, length);
  cut[length] = '\0';
  const bool room = strings.size() < ScaledCap(4 << 20);
  const uint32_t id = room ? strings.TryAddAll({cut, length + 1}).id : 0;
  if (id == 0) segment.CountDrop(Drop::kOtherRows);
  return id;
}

void SetFact(const char* key, const char* value) {
  const abi::FactRow row{AddString(key), AddString(value)};
  if (row.key == 0 || row.value == 0) return;
  const recorder::ScopedLock lock(text_mutex);
  if (facts.TryAdd(row).row == nullptr) segment.CountDrop(Drop::kOtherRows);
}

void SetLayerFact(const char* key, const char* why_not) {
  const char* value = why_not == nullptr ? fact::kRecorded : why_not;
  SetFact(key, value);
  Log("%s: %s", key, value);
}

void Log(const char* format, ...) {
  if (!IsSwitchedOn("UCTRACE_LOG")) return;
  const int saved = errno;
  char text[512];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(text, sizeof text, format, arguments);
  va_end(arguments);
  dprintf(STDERR_FILENO, "uctrace[%d]: %s\n", getpid(), text);
  errno = saved;
}

}  // namespace uctrace::agent
