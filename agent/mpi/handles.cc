#include "agent/mpi/handles.h"

#include <pthread.h>

#include "agent/core/handle_map.h"
#include "agent/mpi/handlers.h"
#include "recorder/scoped_lock.h"

namespace uctrace::agent::mpi {

namespace {

// Bounds the agent's memory in a program that leaks handles. Those past it are not counted.
constexpr uint32_t kMostLive = 1 << 18;

struct LiveHandle {
  abi::HandleSiteRow* site = nullptr;  // Null if the application did not make it.
  uint32_t references = 1;             // MPI_Comm_group returns one handle again and again.
  std::atomic<uint64_t> size{kUnknownBytes};
  char name[32] = {};
  bool is_group = false;
  std::atomic<const Members*> members{nullptr};  // Of a group, once they were needed.
};

pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
// Threads may get and free one group at the same time. Looking up a datatype needs no lock.
pthread_mutex_t lives_mutex = PTHREAD_MUTEX_INITIALIZER;
constinit HandleMap<LiveHandle> live;
std::atomic<uint32_t> live_count{0};
constinit LocalMap<abi::HandleSiteRow> sites;
constinit recorder::TableWriter<abi::HandleSiteRow> site_rows(segment, abi::Table::kHandleSites);

LiveHandle* TryAdd(Word handle) {
  LiveHandle* added = live_count < kMostLive ? TryNew<LiveHandle>() : nullptr;
  if (added == nullptr || !live.TryAdd(handle, added)) {
    free(added);
    return nullptr;
  }
  ++live_count;
  return added;
}

void Forget(Word handle) {
  ++handle_epoch;
  LiveHandle* known = live.Find(handle);
  if (known == nullptr) return;
  CountRelease(known->site);
  if (--known->references > 0 || live.Erase(handle, known) == nullptr) return;
  --live_count;
  free(known);
}

void NoteCreation(Word handle, HandleKind kind, uint32_t site) {
  if (handle == 0 || handle == library.group_empty) return;
  const recorder::ScopedLock lock(lives_mutex);
  LiveHandle* known = live.Find(handle);
  if (known != nullptr && kind == HandleKind::kGroup) {
    ++known->references;
    if (known->site != nullptr) recorder::AddShared(known->site->created, 1);
    return;
  }
  if (known != nullptr) Forget(handle);
  if (LiveHandle* added = TryAdd(handle)) {
    added->site = CountCreation(site, kind);
    added->is_group = kind == HandleKind::kGroup;
  }
}

}  // namespace

uint64_t TypeSize(Word datatype) {
  const Word handle = library.Handle(datatype);
  LiveHandle* known = live.Find(handle);
  if (known != nullptr && known->size != kUnknownBytes) [[likely]]
    return known->size;
  int64_t size = 0;
  if (segment.header().mpi_phase != MpiPhase::kRunning || !library.IsDatatype(handle) ||
      library.type_size_x(handle, &size) != 0 || size < 0) {
    return kUnknownBytes;
  }
  if (known == nullptr) known = TryAdd(handle);
  if (known != nullptr) {
    char name[256] = {};
    int length = 0;
    library.type_get_name(handle, name, &length);
    memcpy(known->name, name, sizeof known->name - 1);
    known->size = size;
  }
  return size;
}

const char* KnownTypeName(Word datatype) {
  const LiveHandle* known = live.Find(library.Handle(datatype));
  return known == nullptr ? "" : known->name;
}

const Members& MembersOfGroup(Word group) {
  LiveHandle* known = live.Find(group);
  // Asking about what is no group would raise an error, before the application's call has.
  if (known == nullptr || !known->is_group) return kUnknownMembers;
  if (known->members == nullptr) known->members = &QueryGroup(group);
  return *known->members;
}

abi::HandleSiteRow* CountCreation(uint32_t site, HandleKind kind) {
  const recorder::ScopedLock lock(mutex);
  abi::HandleSiteRow* row = sites.Find(site, 0);
  if (row == nullptr && sites.TryMakeRoom() && (row = site_rows.TryAdd({site, kind}).row)) {
    sites.Add(site, 0, row);
  }
  if (row == nullptr) {
    segment.CountDrop(Drop::kOtherRows);
  } else {
    recorder::AddShared(row->created, 1);
  }
  return row;
}

void CountRelease(abi::HandleSiteRow* row) {
  if (row != nullptr) recorder::AddShared(row->freed, 1);
}

void ForgetHandle(Word handle) {
  const recorder::ScopedLock lock(lives_mutex);
  Forget(handle);
}

int MakeHandle(Thread& thread, const Invocation& invocation) {
  using enum Parameter;
  Call call(thread, invocation.op, invocation.return_address);
  return Run(call, invocation, [&] {
    const auto [result, kind] = invocation.Has(newgroup) ? std::pair(newgroup, HandleKind::kGroup)
                                : invocation.Has(newtype)
                                    ? std::pair(newtype, HandleKind::kDatatype)
                                    : std::pair(newop, HandleKind::kOperation);
    NoteCreation(library.HandleAt(invocation[result]), kind, call.site().id);
  });
}

int FreeHandle(Thread& thread, const Invocation& invocation) {
  NoteUnrecorded(invocation);
  return Other(thread, invocation);
}

}  // namespace uctrace::agent::mpi
