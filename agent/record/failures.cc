#include "agent/record/failures.h"

#include <unistd.h>

#include <array>
#include <cstdio>

#include "agent/record/thread.h"
#include "agent/runtime/daemon_link.h"
#include "agent/runtime/recording.h"
#include "recorder/clock.h"
#include "recorder/scoped_lock.h"
#include "recorder/thread_id.h"

namespace uctrace::agent {
namespace {

constexpr uint64_t kFirst = 4;
constexpr uint64_t kNewest = 4;

pthread_mutex_t failures_mutex = PTHREAD_MUTEX_INITIALIZER;
constinit recorder::TableWriter<abi::ErrorRow> table(segment, abi::Table::kErrors);
std::array<abi::ErrorRow*, kFirst + kNewest> rows;

abi::ErrorRow*& RowFor(uint64_t number) {
  return rows[number <= kFirst ? number - 1 : kFirst + number % kNewest];
}

}  // namespace

bool TryReserveFailures() { return table.TryMakeRoom(rows.size()); }

uint64_t NoteFailure(abi::ErrorRow failure) {
  const recorder::ScopedLock lock(failures_mutex);
  abi::Header& header = segment.header();
  failure.number = header.error_count + 1;
  failure.time = recorder::ReadTicks(header.clock);
  failure.tid = recorder::ThreadId();
  abi::ErrorRow*& row = RowFor(failure.number);
  if (row == nullptr) {
    row = table.TryAdd(failure).row;
  } else {
    const recorder::ScopedChange change(row->sequence);
    failure.sequence = row->sequence;
    *row = failure;
  }
  recorder::Publish(header.error_count, failure.number);
  return failure.number;
}

void NoteFailureReturned(uint64_t number) {
  const recorder::ScopedLock lock(failures_mutex);
  abi::ErrorRow* row = RowFor(number);
  if (row != nullptr && row->number == number) recorder::Store(row->returned, 1);
}

void NoteUcxFailure(Layer layer, int32_t code, const char* name, const char* text) {
  if (!IsRecordedProcess()) return;
  abi::ErrorRow failure{};
  failure.layer = layer;
  failure.code = code;
  if (const Thread* thread = current_thread; thread != nullptr && thread->IsInCall()) {
    failure.call = thread->LastCall();
  }
  snprintf(failure.name, sizeof failure.name, "%s", name);
  snprintf(failure.text, sizeof failure.text, "%s", text);
  NoteFailure(failure);
  RequestDump();
}

}  // namespace uctrace::agent
