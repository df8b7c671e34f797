#include "agent/layers/mpi/comms.h"

#include <pthread.h>

#include <algorithm>
#include <atomic>

#include "agent/layers/mpi/handles.h"
#include "agent/layers/mpi/requests.h"
#include "agent/layers/mpi/rows_by_comm.h"
#include "agent/record/handle_map.h"
#include "recorder/digest.h"
#include "recorder/scoped_lock.h"

namespace uctrace::agent::mpi {
namespace {

using recorder::Mix;
using enum Parameter;

constexpr uint32_t kCommCap = 40 << 10;
constexpr uint32_t kFreedKept = 32;  // Evidence outlives its communicator.

pthread_mutex_t comms_mutex = PTHREAD_MUTEX_INITIALIZER;
constinit HandleMap<Comm> comms_by_handle;
constinit recorder::TableWriter<abi::CommRow> comm_rows(segment, abi::Table::kComms);
constinit LocalMap<uint64_t> repeat_counts;
constinit LocalMap<uint32_t> name_strings;
uint32_t last_number = kSelfComm;
Comm* oldest_freed = nullptr;
Comm* newest_freed = nullptr;
uint32_t freed_count = 0;
uint32_t freed_until_search = 2 * kFreedKept;
Comm* spare_comms = nullptr;
Comm* newest_made = nullptr;
size_t comms_made = 0;
std::atomic<uint32_t> epoch_series{0};

// For communicators that are not made by all members of a parent: how many like it came before.
uint64_t CountRepeat(uint64_t key) {
  const recorder::ScopedLock lock(comms_mutex);
  uint64_t* count = repeat_counts.Find(key, 0);
  if (count == nullptr && repeat_counts.TryMakeRoom() && (count = TryNew<uint64_t>())) {
    repeat_counts.Add(key, 0, count);
  }
  return Mix(key, count == nullptr ? 0 : ++*count);
}

// Of all freed ones but the newest `kept`, those that no request is on any longer.
void FindSpareComms(uint32_t kept) {
  const CommsOfRequests needed;
  Comm** link = &oldest_freed;
  Comm* last_needed = nullptr;
  for (uint32_t left = freed_count; left > kept; --left) {
    Comm* old = *link;
    if (needed.Has(old->row->comm)) {
      link = &(last_needed = old)->next_freed;
    } else {
      *link = std::exchange(old->next_freed, std::exchange(spare_comms, old));
      --freed_count;
    }
  }
  if (kept == 0) newest_freed = last_needed;
  // The search looks at every request, so it waits until it is worth that.
  freed_until_search =
      std::max<uint32_t>({kFreedKept, freed_count / 2, static_cast<uint32_t>(needed.rows() / 64)});
}

Comm* TryStore(abi::CommRow row) {
  const recorder::ScopedLock lock(comms_mutex);
  if (row.comm == kNoComm) row.comm = ++last_number;
  const bool room = comm_rows.size() < ScaledCap(kCommCap) && comm_rows.TryMakeRoom(1);
  if (spare_comms == nullptr && freed_count > 0 && (freed_until_search == 0 || !room))
    FindSpareComms(room ? kFreedKept : 0);
  if (spare_comms != nullptr) {
    Comm* comm = std::exchange(spare_comms, spare_comms->next_freed);
    const recorder::ScopedChange change(comm->row->sequence);
    row.sequence = comm->row->sequence;
    *comm->row = row;
    return comm;
  }
  Comm* comm = TryNew<Comm>();
  if (comm != nullptr) comm->row = room ? comm_rows.TryAdd(row).row : TryNew<abi::CommRow>(row);
  if (!room) segment.CountDrop(Drop::kCommunicators);
  if (comm == nullptr || comm->row == nullptr) {
    free(comm);
    return nullptr;
  }
  comm->made_before = std::exchange(newest_made, comm);
  recorder::Store(comms_made, comms_made + 1);
  return comm;
}

Comm* AddComm(Word handle, abi::CommRow row, const Members& members, const Members* remote) {
  const Members& peers = remote == nullptr ? members : *remote;
  if (remote != nullptr) {
    row.flags |= abi::kCommInter;
    row.remote_members = remote->first_id;
    row.remote_ranges = remote->range_count;
  }
  if (members.size == 0 || peers.size == 0 || members.has_outsiders || peers.has_outsiders) {
    row.flags |= abi::kCommNoIdentity;
  }
  row.members = members.first_id;
  row.member_ranges = members.range_count;
  Comm* comm = TryStore(row);
  if (comm == nullptr) return nullptr;
  *comm = {comm->row, comm->made_before, &members, &peers};
  if (row.site != 0) comm->site = CountCreation(row.site, row.kind);
  if (handle == 0) return comm;
  const auto [stored, stale] = comms_by_handle.Insert(handle, comm);
  if (stale != nullptr) Retire(*stale);
  if (stale != nullptr || !stored) ForgetMeaningsOfHandles();
  return comm;
}

// Mixed twice, since Mix(1, 1) is 1: the first copy of MPI_COMM_WORLD must not pass for it.
uint64_t ChildIdentity(const Comm& parent, uint64_t creation) {
  return Mix(Mix(0, parent.row->identity), creation);
}

// The same on both sides of an intercommunicator.
uint64_t DigestOf(const Members& members, const Members* remote) {
  if (remote == nullptr) return members.digest;
  const auto [low, high] = std::minmax(members.digest, remote->digest);
  return Mix(Mix(0, low), high);
}

// A file's handle is a pointer in both ABIs.
Word FreedHandle(const Invocation& invocation) {
  for (const Parameter parameter : {freed_comm, freed_win, freed_fh}) {
    if (!invocation.Has(parameter) || invocation[parameter] == 0) continue;
    return parameter == freed_fh ? *PointerOf<Word>(invocation[parameter])
                                 : library.HandleAt(invocation[parameter]);
  }
  return 0;
}

// A window, a file or a duplicate has its parent's members.
void AdoptCopy(const Invocation& invocation, const Comm& parent, abi::CommRow row) {
  const bool is_file = invocation.Has(newfh);
  if (invocation.Has(newwin)) row.kind = HandleKind::kWindow;
  if (is_file) row.kind = HandleKind::kFile;
  const Word handle = is_file ? *PointerOf<Word>(invocation[newfh])
                              : library.HandleAt(invocation[invocation.Has(copy) ? copy : newwin]);
  Comm* comm = AddComm(handle, row, *parent.members, parent.is_inter() ? parent.peers : nullptr);
  if (comm != nullptr && is_file) SetName(*comm, PointerOf<const char>(invocation[name]));
}

}  // namespace

KeptComms::KeptComms() : size_(recorder::Load(comms_made)), numbers_(size_) {
  const recorder::ScopedLock lock(comms_mutex);
  if (size_ != comms_made) numbers_.Reset();  // One has come since.
  if (!numbers_) return;
  uint32_t* next = numbers_.get();
  for (const Comm* comm = newest_made; comm != nullptr; comm = comm->made_before)
    *next++ = comm->row->comm;
  std::sort(numbers_.get(), next);
}

Comm* FindComm(Word handle) { return comms_by_handle.Find(handle); }

Comm* CommOf(const Invocation& invocation) {
  if (invocation.Has(comm)) return FindComm(library.Handle(invocation[comm]));
  if (invocation.Has(win)) return FindComm(library.Handle(invocation[win]));
  return FindComm(invocation.Has(fh) ? invocation[fh] : FreedHandle(invocation));
}

void AddPredefinedComms(int32_t world_size) {
  AddComm(library.comm_world, {.comm = kWorldComm, .identity = 1}, WorldMembers(world_size),
          nullptr);
  const Members& self = QueryMembers(library.comm_self, false);
  AddComm(library.comm_self, {.comm = kSelfComm, .identity = Mix(2, self.digest)}, self, nullptr);
}

void AdoptResult(const Invocation& invocation, Comm* parent, uint32_t site) {
  const bool is_copy = invocation.Has(copy) || invocation.Has(newwin) || invocation.Has(newfh);
  const Parameter result = invocation.Has(newcomm)     ? newcomm
                           : invocation.Has(intercomm) ? intercomm
                                                       : foreign;
  if (!is_copy && !invocation.Has(result)) return;
  abi::CommRow row{.site = site};
  const bool by_all = InfoOf(invocation.op).kind == OpKind::kCollective && result != intercomm;
  if (parent != nullptr) {
    row.parent = parent->row->comm;
    row.flags = parent->row->flags & abi::kCommNoIdentity;
    // Members that get MPI_COMM_NULL count the creation too.
    row.identity = ChildIdentity(*parent, by_all ? ++parent->creations : 0);
  } else if (invocation.Has(stringtag)) {
    row.identity = recorder::DigestText(PointerOf<const char>(invocation[stringtag]));
  } else {
    row.flags = abi::kCommNoIdentity;
  }
  if (is_copy) {
    if (parent != nullptr) AdoptCopy(invocation, *parent, row);
    return;
  }
  const Word handle = library.HandleAt(invocation[result]);
  int inter = 0;
  if (handle == library.comm_null || (result == foreign && FindComm(handle) != nullptr) ||
      library.comm_test_inter(handle, &inter) != 0) {
    return;
  }
  const Members& members = QueryMembers(handle, false);
  const Members* remote = inter != 0 ? &QueryMembers(handle, true) : nullptr;
  const uint64_t digest = DigestOf(members, remote);
  if (result == foreign) {
    row.flags |= abi::kCommNoIdentity;
    if (!invocation.Has(comm)) row.site = 0;  // MPI_Comm_get_parent's need not be freed.
  } else if (result == intercomm) {
    row.flags = 0;
    row.identity = CountRepeat(digest);  // The two sides have different parents.
  } else if (by_all) {
    row.identity = Mix(row.identity, digest);
  } else {
    const int32_t given = invocation.Has(tag) ? invocation.Int(tag) : 0;
    row.identity = CountRepeat(Mix(Mix(row.identity, digest), given));
  }
  AddComm(handle, row, members, remote);
}

void Retire(Comm& comm) {
  for (Comm* series : {comm.exposure.newest, comm.access.newest}) {
    for (; series != nullptr; --epoch_series) Retire(*std::exchange(series, series->older_series));
  }
  CountRelease(comm.site);
  const recorder::ScopedLock lock(comms_mutex);
  recorder::Store(comm.row->flags, comm.row->flags | abi::kCommFreed);
  comm.next_freed = nullptr;
  (freed_count++ == 0 ? oldest_freed : newest_freed->next_freed) = &comm;
  newest_freed = &comm;
  if (freed_until_search > 0) --freed_until_search;
}

Comm* AddSeries(Comm& parent, const char* name) {
  const abi::CommRow row{.identity = ChildIdentity(parent, ++parent.creations),
                         .flags = static_cast<uint8_t>(parent.row->flags & abi::kCommNoIdentity),
                         .parent = parent.row->comm};
  Comm* series = AddComm(0, row, *parent.members, parent.is_inter() ? parent.peers : nullptr);
  if (series != nullptr) SetName(*series, name);
  return series;
}

Comm* AddEpochs(const Comm& window, const char* name, const Members& group) {
  Comm* series = AddComm(
      0, {.kind = HandleKind::kWindow, .flags = abi::kCommNoIdentity, .parent = window.row->comm},
      group, nullptr);
  if (series == nullptr) {
    segment.CountDrop(Drop::kCommunicators);
    return nullptr;
  }
  ++epoch_series;
  SetName(*series, name);
  return series;
}

bool HasRoomForEpochs() { return epoch_series < ScaledCap(kCommCap) / 4; }

void ForgetFreed(const Invocation& invocation) {
  const Word handle = FreedHandle(invocation);
  if (handle == 0 || handle == library.comm_world || handle == library.comm_self) return;
  ForgetMeaningsOfHandles();
  if (Comm* comm = comms_by_handle.Erase(handle)) Retire(*comm);
}

void SetName(Comm& comm, const char* name) {
  // A program that opens one file in every step must not fill the strings with its name.
  const uint64_t digest = recorder::DigestText(name);
  const recorder::ScopedLock lock(comms_mutex);
  uint32_t* id = name_strings.Find(digest, 0);
  if (id == nullptr) {
    const uint32_t added = name_strings.TryMakeRoom() ? AddString(name) : 0;
    if (added == 0 || (id = TryNew<uint32_t>(added)) == nullptr) return;
    name_strings.Add(digest, 0, id);
  }
  recorder::Store(comm.row->name, *id);
}

}  // namespace uctrace::agent::mpi
