#include "agent/layers/mpi/handles.h"

#include <pthread.h>

#include "agent/layers/mpi/handlers.h"
#include "agent/layers/mpi/signatures.h"
#include "agent/record/handle_map.h"
#include "recorder/scoped_lock.h"

namespace uctrace::agent::mpi {

namespace {

// Bounds the agent's memory in a program that leaks handles. Those past it are not counted.
constexpr uint32_t kMostLive = 1 << 18;

struct LiveHandle {
  abi::HandleSiteRow* site = nullptr;  // Null if the application did not make it.
  uint32_t references = 1;             // MPI_Comm_group returns one handle again and again.
  std::atomic<uint64_t> size{kUnknownBytes};
  const Signature* signature = nullptr;  // Of a datatype, if it is known.
  char name[32] = {};
  bool is_group = false;
  std::atomic<const Members*> members{nullptr};  // Of a group, once they were needed.
};

pthread_mutex_t handle_sites_mutex = PTHREAD_MUTEX_INITIALIZER;
// Threads may get and free one group at the same time. Looking up a datatype needs no lock.
pthread_mutex_t lives_mutex = PTHREAD_MUTEX_INITIALIZER;
constinit HandleMap<LiveHandle> live;
std::atomic<uint32_t> live_count{0};
constinit LocalMap<abi::HandleSiteRow> handle_sites;
constinit recorder::TableWriter<abi::HandleSiteRow> site_rows(segment, abi::Table::kHandleSites);

LiveHandle* TryAdd(Word handle, bool beyond_cap = false) {
  LiveHandle* added = beyond_cap || live_count < kMostLive ? TryNew<LiveHandle>() : nullptr;
  if (added == nullptr || !live.TryAdd(handle, added)) {
    free(added);
    return nullptr;
  }
  ++live_count;
  return added;
}

void Forget(Word handle) {
  LiveHandle* known = live.Find(handle);
  if (known == nullptr || !known->is_group) ForgetMeaningsOfHandles();
  if (known == nullptr) return;
  CountRelease(known->site);
  if (--known->references > 0 || live.Erase(handle, known) == nullptr) return;
  --live_count;
  free(known);
}

// Null if it is none, or there is no room.
const LiveHandle* LearnDatatype(Word handle) {
  LiveHandle* known = live.Find(handle);
  if (known != nullptr && known->size != kUnknownBytes) [[likely]]
    return known;
  int64_t size = 0;
  if (segment.header().mpi_phase != MpiPhase::kRunning || !library.IsDatatype(handle) ||
      library.type_size_x(handle, &size) != 0 || size < 0) {
    return nullptr;
  }
  char name[256] = {};
  int length = 0;
  library.type_get_name(handle, name, &length);
  const recorder::ScopedLock lock(lives_mutex);
  if ((known = live.Find(handle)) == nullptr) {
    // The agent sees all others made, except those of libraries that bypass it.
    const char* basic = library.TypeName(handle) != nullptr ? library.TypeName(handle) : name;
    known = TryAdd(handle, /*beyond_cap=*/true);
    if (known != nullptr && std::string_view(basic).starts_with("MPI_"))
      known->signature = BasicSignature(basic, size);
  }
  if (known == nullptr) return nullptr;
  memcpy(known->name, name, sizeof known->name - 1);
  known->size = size;
  return known;
}

// Of the datatype that the call has made. All constructors but one repeat a single old datatype.
const Signature* SignatureOf(const Invocation& invocation) {
  using enum Parameter;
  if (invocation.Has(oldtype)) {
    const LiveHandle* old = LearnDatatype(library.Handle(invocation[oldtype]));
    return old != nullptr ? old->signature : nullptr;
  }
  if (!invocation.Has(types)) return nullptr;
  SignatureBuilder builder;
  for (int64_t i = 0; i < invocation.Count(count); ++i) {
    const int64_t length = InfoOf(invocation.op).large
                               ? PointerOf<int64_t>(invocation[blocklengths])[i]
                               : PointerOf<int32_t>(invocation[blocklengths])[i];
    if (length == 0) continue;
    const LiveHandle* member = LearnDatatype(library.HandleAt(invocation[types], i));
    if (member == nullptr || (member->signature == nullptr && member->size != 0)) return nullptr;
    if (member->size != 0) builder.Add(*member->signature, length * member->size);
  }
  return builder.Finish();
}

void NoteCreation(Word handle, HandleKind kind, uint32_t site, const Signature* signature) {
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
    added->signature = signature;
    added->is_group = kind == HandleKind::kGroup;
  }
}

}  // namespace

Datatype DatatypeOf(Word datatype) {
  const LiveHandle* known = LearnDatatype(library.Handle(datatype));
  if (known == nullptr) return {};
  return {known->size, known->signature != nullptr ? known->signature->id : 0};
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
  const recorder::ScopedLock lock(handle_sites_mutex);
  abi::HandleSiteRow* row = handle_sites.Find(site, 0);
  if (row == nullptr && handle_sites.TryMakeRoom() && (row = site_rows.TryAdd({site, kind}).row)) {
    handle_sites.Add(site, 0, row);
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
  Call call = Begin(thread, invocation);
  return Run(call, invocation, [&] {
    const auto [result, kind] = invocation.Has(newgroup) ? std::pair(newgroup, HandleKind::kGroup)
                                : invocation.Has(newtype)
                                    ? std::pair(newtype, HandleKind::kDatatype)
                                    : std::pair(newop, HandleKind::kOperation);
    NoteCreation(library.HandleAt(invocation[result]), kind, call.site().id,
                 SignatureOf(invocation));
  });
}

int FreeHandle(Thread& thread, const Invocation& invocation) {
  if (invocation[Parameter::freed_handle] != 0)
    ForgetHandle(library.HandleAt(invocation[Parameter::freed_handle]));
  return Other(thread, invocation);
}

}  // namespace uctrace::agent::mpi
