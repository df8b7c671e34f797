// Communicators, windows and files, each with an identity that all its members agree on without
// exchanging a message.
#pragma once

#include <cstdint>

#include "agent/layers/mpi/invocation.h"
#include "agent/layers/mpi/members.h"
#include "recorder/abi.h"

namespace uctrace::agent::mpi {

struct Comm;

// A window's epochs of one side: see model/epochs.h.
struct EpochSide {
  Comm* newest = nullptr;  // Of its series, one for each group.
  Comm* open = nullptr;
  uint32_t groups = 0;
};

// MPI has its collectives called one at a time, so the row has one writer. The object is never
// freed, but some time after its handle was, it serves another.
struct Comm {
  abi::CommRow* row = nullptr;  // In private memory if the table had no room.
  Comm* made_before = nullptr;
  const Members* members = &kUnknownMembers;
  const Members* peers = &kUnknownMembers;  // Whom ranks name: the remote group, if it has one.
  uint64_t creations = 0;
  abi::HandleSiteRow* site = nullptr;
  Comm* next_freed = nullptr;
  abi::CollectiveSignature repeated{};  // Of a series.
  EpochSide exposure;
  EpochSide access;
  Comm* older_series = nullptr;  // Of the same window and side.

  bool is_inter() const { return (row->flags & abi::kCommInter) != 0; }
};

// From an MPI rank to a peer of the format. `comm` may be null.
[[gnu::always_inline]] inline int32_t PeerOf(const Comm* comm, int32_t rank) {
  if (rank >= 0 && comm != nullptr) return comm->peers->WorldRank(rank);
  if (rank == library.any_source) return kAnyPeer;
  return rank == library.proc_null ? kNullPeer : kUnknownPeer;
}

// Null if the handle is not one that the agent saw made.
Comm* FindComm(Word handle);

// The communicator, window or file that the call is on; null if none or unknown.
Comm* CommOf(const Invocation& invocation);

// The same, and names it in the call's record.
inline Comm* NoteComm(Call& call, const Invocation& invocation) {
  Comm* on = CommOf(invocation);
  if (on != nullptr) call.record().mpi.comm = on->row->comm;
  return on;
}

// MPI_COMM_WORLD and MPI_COMM_SELF.
void AddPredefinedComms(int32_t world_size);

// After a successful call: notes the communicator, window or file that it made, if any.
void AdoptResult(const Invocation& invocation, Comm* parent, uint32_t site);

// Before a call: forgets the one that it frees, if any.
void ForgetFreed(const Invocation& invocation);

// The starts of one persistent collective. It has no handle. Null if there is no room.
Comm* AddSeries(Comm& parent, const char* name);

// The series of a window's epochs with one group. It ends with the window. Null if there is no
// room.
Comm* AddEpochs(const Comm& window, const char* name, const Members& group);

// Whether such series still leave most of the table to communicators.
bool HasRoomForEpochs();

// Counts a start, and returns its number in the series.
uint64_t CountRepetition(Comm& series, const abi::Record& start);

// Marks it as freed.
void Retire(Comm& comm);

void SetName(Comm& comm, const char* name);

}  // namespace uctrace::agent::mpi
