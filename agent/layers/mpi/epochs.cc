// The groups of MPI_Win_post and MPI_Win_start, stored as model/epochs.h says.
#include "model/epochs.h"

#include <atomic>
#include <utility>

#include "agent/layers/mpi/comms.h"
#include "agent/layers/mpi/handlers.h"
#include "agent/layers/mpi/handles.h"

namespace uctrace::agent::mpi {
namespace {

// They share the table of communicators, which a program with ever new groups must not fill.
constexpr uint32_t kMostGroupsPerSide = 32;

EpochSide& SideOf(Comm& window, Op op) {
  return op == Op::MPI_Win_start || op == Op::MPI_Win_complete ? window.access : window.exposure;
}

Comm* FindSeries(const EpochSide& side, const Members& group) {
  Comm* series = side.newest;
  while (series != nullptr && series->members != &group) series = series->older_series;
  return series;
}

Comm* SeriesFor(Comm& window, Op op, const Members& given) {
  EpochSide& side = SideOf(window, op);
  if (Comm* known = FindSeries(side, given)) return known;
  const bool room = side.groups < kMostGroupsPerSide && HasRoomForEpochs();
  const Members& group = room ? given : kUnknownMembers;
  if (Comm* known = FindSeries(side, group)) return known;
  Comm* series = AddEpochs(
      window, op == Op::MPI_Win_start ? model::kAccessEpochs : model::kExposureEpochs, group);
  if (series == nullptr) return nullptr;
  ++side.groups;
  series->older_series = std::exchange(side.newest, series);
  return series;
}

void CountEpoch(Comm& series, const abi::Record& call) {
  series.repeated = {call.op, Reduction::kNone, 0, kNoPeer, kUnknownBytes};
  CountRepetition(series, call);
}

void NoteEpochClosed(Comm* window, const abi::Record& call) {
  if (window == nullptr) return;
  Comm* series = std::exchange(SideOf(*window, static_cast<Op>(call.op)).open, nullptr);
  if (series != nullptr) CountEpoch(*series, call);
}

}  // namespace

int OpenEpoch(Thread& thread, const Invocation& invocation) {
  Call call = Begin(thread, invocation);
  abi::Record& record = call.record();
  Comm* window = NoteComm(call, invocation);
  const Word group = library.Handle(invocation[Parameter::group]);
  record.time = thread.Now();
  if (window != nullptr && group != library.group_empty) {
    Comm* series = SeriesFor(*window, invocation.op, MembersOfGroup(group));
    SideOf(*window, invocation.op).open = series;
    if (series != nullptr) CountEpoch(*series, record);
  }
  return Run(call, invocation, [] {});
}

int CloseEpoch(Thread& thread, const Invocation& invocation) {
  Call call = Begin(thread, invocation);
  Comm* window = NoteComm(call, invocation);
  const bool polls = invocation.Is(kTraitPoll);
  if (!polls) return Run(call, invocation, [&] { NoteEpochClosed(window, call.record()); });
  call.EnterPoll();
  const int result = invocation.Forward();
  if (result == 0 && *PointerOf<int>(invocation[Parameter::flag]) == 0) {
    call.LeaveFruitless();
  } else if (call.ReturnFromPoll()) {
    if (result == 0) NoteEpochClosed(window, call.record());
    call.Leave(result);
  }
  return result;
}

}  // namespace uctrace::agent::mpi
