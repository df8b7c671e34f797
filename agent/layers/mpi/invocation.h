// One call of a wrapped MPI function, with its arguments by name.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <string_view>

#include "agent/layers/cuda/memory.h"
#include "agent/layers/mpi/library.h"
#include "agent/record/call.h"
#include "agent/runtime/symbols.h"
#include "recorder/digest.h"

namespace uctrace::agent::mpi {

// The parameter names of calls.def that mean something to a handler.
// clang-format off
#define UCTRACE_MPI_PARAMETERS(X)                                                                 \
  X(comm) X(win) X(fh) X(count) X(datatype) X(dest) X(source) X(target) X(root) X(tag) X(op)      \
  X(sendcount) X(sendtype) X(sendtag) X(recvcount) X(recvcounts) X(recvtype) X(recvtag)           \
  X(sendcounts) X(request) X(requests) X(status) X(statuses) X(flag) X(index) X(outcount)         \
  X(indices) X(message) X(name) X(errorcode) X(session) X(stringtag) X(partitions)               \
  X(partition_count) X(group) X(buf) X(sendbuf) X(recvbuf) X(origin) X(base)  \
  X(oldtype) X(types) X(blocklengths)                      \
  /* Results: a communicator with the parent's members, with others, between two groups, and */  \
  /* with processes of another job. */                                                           \
  X(copy) X(newcomm) X(intercomm) X(foreign) X(newwin) X(newfh) X(newgroup) X(newtype) X(newop)   \
  /* Pointers to handles that the call frees. */                                                 \
  X(freed_comm) X(freed_win) X(freed_fh) X(freed_handle)
// clang-format on

enum class Parameter : uint8_t {
#define X(name) name,
  UCTRACE_MPI_PARAMETERS(X)
#undef X
};

constexpr uint64_t DigestOfName(std::string_view name) {
  uint64_t digest = 0;
  for (const char letter : name) digest = recorder::Mix(digest, static_cast<uint8_t>(letter));
  return digest;
}

inline constexpr std::array kParameterDigests = {
#define X(name) DigestOfName(#name),
    UCTRACE_MPI_PARAMETERS(X)
#undef X
};

// Calls `visit` with each name and position in OpInfo::parameters.
template <typename Visit>
constexpr void ForEachParameter(std::string_view list, Visit visit) {
  for (int8_t position = 0; !list.empty(); ++position) {
    const size_t end = std::min(list.find(','), list.size());
    visit(std::string_view(list.begin(), list.begin() + end), position);
    list.remove_prefix(std::min(end + 2, list.size()));
  }
}

// Each parameter's position, or -1.
using Positions = std::array<int8_t, kParameterDigests.size()>;

constexpr Positions PositionsOf(Op op) {
  Positions positions{};
  positions.fill(-1);
  ForEachParameter(InfoOf(op).parameters, [&](std::string_view name, int8_t position) {
    // By digest, because comparing strings at compile time is slow.
    const uint64_t digest = DigestOfName(name);
    for (size_t i = 0; i < kParameterDigests.size(); ++i) {
      if (kParameterDigests[i] == digest) positions[i] = position;
    }
  });
  return positions;
}

// What one wrapper forwards to.
struct Definition : Next<void> {
  constexpr Definition(const char* name, Op op)
      : Next(name), number(IdOf(op) * 2 + (name[0] == 'P' ? 1 : 0)) {}

  static constexpr uint64_t kNumbers = 2 << abi::kOpBits;
  uint64_t number;  // Of the wrapper.
};

// For a handler that is inlined into its wrapper, all of this but the arguments folds away.
struct Invocation {
  Op op;
  const Positions& positions;
  int (*forward)(void* next, const Word* arguments);
  Definition* next;
  const void* return_address;
  Word* arguments;  // On the wrapper's stack. Thread::frame points here during the call.
  // The clock is the cycle counter, and no buffer can be on a GPU. A wrapper's own copy of its
  // handler then has few calls in it, and keeps its values in registers.
  bool is_usual = false;

  [[gnu::always_inline]] bool Has(Parameter parameter) const {
    return positions[static_cast<size_t>(parameter)] >= 0;
  }
  [[gnu::always_inline]] Word& operator[](Parameter parameter) const {
    return arguments[positions[static_cast<size_t>(parameter)]];
  }
  [[gnu::always_inline]] int32_t Int(Parameter parameter) const {
    int32_t value = 0;  // Reading only the low half saves an instruction.
    std::memcpy(&value, &(*this)[parameter], sizeof value);
    return value;
  }
  [[gnu::always_inline]] int64_t Count(Parameter parameter) const {
    return InfoOf(op).large ? static_cast<int64_t>((*this)[parameter]) : Int(parameter);
  }
  [[gnu::always_inline]] bool Is(OpTrait trait) const { return InfoOf(op).Has(trait); }
  [[gnu::always_inline]] bool MayUseGpu() const { return !is_usual && cuda::IsDriverLoaded(); }
  [[gnu::always_inline]] int Forward() const { return forward(next->Found(), arguments); }

  // For a slow path. Passing the original would keep it from folding away.
  [[gnu::always_inline]] Invocation Copy() const {
    return {op, positions, forward, next, return_address, arguments};
  }

  // The same after the call, through which the site then need not be kept.
  [[gnu::always_inline]] Invocation CopyWithoutSite() const {
    return {op, positions, forward, next, nullptr, arguments};
  }

  // Has MPI fill `own` where the application ignores the status. Returns where it will be.
  [[gnu::always_inline]] Word UseStatus(StatusBuffer& own) const {
    Word& status = (*this)[Parameter::status];
    if (status == library.status_ignore) status = reinterpret_cast<Word>(&own);
    return status;
  }
};

[[gnu::always_inline]] inline PackedCall CallAt(abi::SiteRow& site, Thread& thread,
                                                const Invocation& invocation) {
  return {thread, site, invocation.arguments, invocation.is_usual};
}

inline Call Begin(Thread& thread, const Invocation& invocation) {
  return {thread, invocation.op, invocation.return_address, invocation.arguments};
}

// Enters the call, forwards it and leaves. `on_success` runs before it is left.
template <typename OnSuccess>
int Run(Call& call, const Invocation& invocation, OnSuccess on_success) {
  call.Enter();
  const int result = invocation.Forward();
  if (!call.Return()) return result;
  if (result == 0) on_success();
  call.Leave(result);
  return result;
}

}  // namespace uctrace::agent::mpi
