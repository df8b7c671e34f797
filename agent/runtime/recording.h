// The process's one recording: its segment, settings, strings and facts.
#pragma once

#include <atomic>
#include <bit>
#include <cstdint>

#include "recorder/segment.h"
#include "recorder/table_writer.h"

namespace uctrace::agent {

extern constinit recorder::Segment segment;

// Creates the segment, once, when MPI or UCX starts or the program annotates. False if this process
// is not recorded; then `segment` must not be used, and every wrapper only forwards.
bool StartRecording();

// A process that a launcher has started as a rank is also recorded if it ends before MPI_Init.
// MayBeLaunchedRank is a quick first test. The start is safe in a signal handler, and leaves out
// the modules, which the note on the end has too.
bool MayBeLaunchedRank();
void AllowRecordingOfEarlyEnd();
void StartRecordingOfEarlyEnd();
bool HasEndedEarly();

// False before that, and in the child of a fork.
bool IsRecording();

// Also false in a child that was made without fork's handlers. Safe in a signal handler.
bool IsRecordedProcess();

// The most that the first thread's ring may take.
uint64_t RingBytes();
// Of later threads, and of annotations. It is smaller only where tracing has enlarged the first.
uint64_t LaterRingBytes();

template <typename Row>
uint32_t CapacityOf(uint64_t ring_bytes) {
  return std::bit_floor(ring_bytes / sizeof(Row));
}

// Whether a daemon is to keep the whole run. Each record then has a time of its own.
bool IsTraced();

// A table's cap, given for the default UCTRACE_TABLE_SIZE. The caps keep one table from starving
// the others.
uint32_t ScaledCap(uint32_t rows);

// Returns the string's id, or 0 if there is no room.
uint32_t AddString(const char* text);

void SetFact(const char* key, const char* value);

// Explains a decision on standard error, if UCTRACE_LOG asks for it.
[[gnu::format(printf, 1, 2)]] void Log(const char* format, ...);

// Notes that a layer is recorded (`why_not` is null), or why it is not.
void SetLayerFact(const char* key, const char* why_not);

}  // namespace uctrace::agent
