// The ways in which a process ends itself.
#include <cerrno>
#include <cstdlib>

#include "agent/layers/process/libc.h"
#include "agent/layers/process/note.h"
#include "agent/layers/process/process.h"
#include "agent/layers/process/python.h"
#include "agent/layers/process/signals.h"
#include "agent/runtime/recording.h"
#include "recorder/clock.h"

namespace uctrace::agent::process {
namespace {

constinit Libc<void(int)> next_exit("exit"), next_raw_exit("_exit"), next_quick_exit("quick_exit");

// Only a process that a launcher has started, and that is about to use MPI, pays for any of this.
[[gnu::constructor]] void Prepare() {
  ResolveAll(next_exit, next_raw_exit, next_quick_exit);
  if (!MayBeLaunchedRank()) return;
  const ScopedQuiet quiet;
  const bool has_mpi = dlsym(RTLD_NEXT, "PMPI_Init") != nullptr;
  if (!has_mpi && !python::ExpectStart()) return;
  on_exit(NoteExit, nullptr);
  if (!has_mpi) return;
  AllowRecordingOfEarlyEnd();
  EnsureAlternateStack();
  WatchSignals();
}

// A sandbox may allow no system call but the exit, and a note takes several.
bool IsPlainEnd(int code) {
  return code == 0 && IsRecording() && segment.header().mpi_phase == MpiPhase::kNotStarted;
}

}  // namespace

void NoteAbort() {
  if (!TryNoteHandledSignal()) NoteLeaving(/*aborts=*/true);
}

// exit() comes here first, and a return from main only once its handlers run.
void NoteExit(int code, void* /*unused*/) {
  const int saved = errno;
  StartRecordingOfEarlyEnd();
  if (IsRecordedProcess()) {
    abi::Header& header = segment.header();
    code &= 0xff;
    const bool owes_mpi = header.mpi_phase == MpiPhase::kNotStarted
                              ? HasEndedEarly()
                              : header.mpi_phase != MpiPhase::kFinalized;
    if (!TryNoteHandledSignal() && (code != 0 || owes_mpi)) NoteLeaving(/*aborts=*/false);
    recorder::Store(header.exit_code, code);
    if (header.exit_time == 0)
      recorder::Publish(header.exit_time, recorder::ReadTicks(header.clock));
  }
  errno = saved;
}

#define UCTRACE_EXIT(symbol, next, noted)       \
  UCTRACE_INTERPOSE(void, symbol, (int code)) { \
    if (noted) NoteExit(code, nullptr);         \
    (*(next))(code);                            \
  }
UCTRACE_EXIT(exit, next_exit, true)
UCTRACE_EXIT(quick_exit, next_quick_exit, true)
UCTRACE_EXIT(_exit, next_raw_exit, !IsPlainEnd(code))
UCTRACE_EXIT(_Exit, next_raw_exit, !IsPlainEnd(code))

}  // namespace uctrace::agent::process
