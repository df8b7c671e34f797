// The loaded MPI library's ABI. One agent serves all of them, so it includes no mpi.h.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "agent/runtime/likely.h"
#include "model/mpi_abi.h"
#include "model/vocabulary.h"

namespace uctrace::agent::mpi {

using model::MpiAbi;

// Every MPI argument travels in one integer register or stack slot. Of an `int`, and of an MPICH
// handle, only the low half is defined.
using Word = uintptr_t;

constexpr int32_t IntOf(Word word) { return static_cast<int32_t>(word); }

template <typename T>
T* PointerOf(Word word) {
  return reinterpret_cast<T*>(word);
}

inline constexpr int32_t kMpiUndefined = -32766;

// Large enough for an MPI_Status of any ABI.
struct StatusBuffer {
  alignas(8) int32_t words[8];
};

struct Status {
  int32_t source;
  int32_t tag;
  int32_t error;
  bool cancelled;
  uint64_t bytes;
};

struct Library {
  MpiAbi abi = MpiAbi::kMpich;
  bool is_open_mpi = false;  // Else it is MPICH or a relative. Either may have the standard ABI.
  Word handle_mask = 0;
  size_t handle_size = 0;
  size_t status_size = 0;
  Word status_ignore = 0;
  int32_t any_source = 0;
  int32_t any_tag = -1;
  int32_t proc_null = 0;
  int32_t error_in_status = 0;
  Word comm_world = 0;
  Word comm_self = 0;
  Word comm_null = 0;
  Word group_empty = 0;
  Word datatype_null = 0;
  Word request_null = 0;
  Word request_empty = 0;
  // The handles that it gives to every operation that was complete at once.
  Word first_complete_handle = 0;
  Word complete_handles = 0;
  std::array<Word, 14> reductions{};  // From Reduction::kMax on.

  // For the agent's own questions. They bypass the wrappers.
  int (*comm_test_inter)(Word, int*) = nullptr;
  int (*comm_group)(Word, Word*) = nullptr;
  int (*comm_remote_group)(Word, Word*) = nullptr;
  int (*group_rank)(Word, int*) = nullptr;
  int (*group_size)(Word, int*) = nullptr;
  int (*group_translate_ranks)(Word, int, const int*, Word, int*) = nullptr;
  int (*group_free)(Word*) = nullptr;
  int (*type_size_x)(Word, int64_t*) = nullptr;
  int (*type_get_true_extent_x)(Word, int64_t*, int64_t*) = nullptr;
  int (*type_get_name)(Word, char*, int*) = nullptr;
  int (*query_thread)(int*) = nullptr;
  int (*error_string)(int, char*, int*) = nullptr;

  [[gnu::always_inline]] bool HasOpenMpisAbi() const { return Likely(abi == MpiAbi::kOpenMpi); }
  [[gnu::always_inline]] bool HasWideHandles() const { return Likely(abi != MpiAbi::kMpich); }

  [[gnu::always_inline]] Word Handle(Word argument) const { return argument & handle_mask; }

  [[gnu::always_inline]] Word HandleAt(Word array, size_t index = 0) const {
    return HasWideHandles() ? PointerOf<Word>(array)[index] : PointerOf<uint32_t>(array)[index];
  }

  [[gnu::always_inline]] static Status OpenMpiStatusAt(Word address) {
    const auto* words = PointerOf<const int32_t>(address);
    uint64_t bytes = 0;
    memcpy(&bytes, words + 4, sizeof bytes);
    return {words[0], words[1], words[2], words[3] != 0, bytes};
  }

  // The standard ABI has the public fields first.
  [[gnu::always_inline]] static Status MpichStatusAt(Word address, bool standard = false) {
    const auto* known = PointerOf<const int32_t>(address) + (standard ? 0 : 2);
    const auto* count = PointerOf<const uint32_t>(address) + (standard ? 3 : 0);
    return {known[0], known[1], known[2], (count[1] & 1) != 0,
            uint64_t{count[1] >> 1} << 32 | count[0]};
  }

  [[gnu::always_inline]] Status StatusAt(Word array, size_t index = 0) const {
    const Word address = array + index * status_size;
    // Each field by itself, so that the compiler keeps those that are used in registers.
    const auto field = [&](auto Status::*member) __attribute__((always_inline)) {
      if (Likely(is_open_mpi)) return OpenMpiStatusAt(address).*member;
      return Likely(abi == MpiAbi::kMpich) ? MpichStatusAt(address).*member
                                           : MpichStatusAt(address, true).*member;
    };
    return {field(&Status::source), field(&Status::tag), field(&Status::error),
            field(&Status::cancelled), field(&Status::bytes)};
  }

  ThreadLevel ThreadLevelOf(int level) const;
  Reduction ReductionOf(Word op) const;

  // Whether asking about it cannot raise an error of its own, before the application's call has.
  bool IsDatatype(Word handle) const;

  int32_t ErrorClassOf(int32_t code) const { return model::MpiErrorClassOf(code, is_open_mpi); }
  // What the application gets for the code that the library gives its error handlers.
  int32_t CodeOfInternal(int32_t code) const;
  bool IsArgumentError(int32_t code) const;
  // Of a predefined datatype, without asking MPI; null if it is none of the common ones.
  const char* TypeName(Word handle) const;
  const char* ErrorName(int32_t code) const;  // Without "MPI_ERR_"; null if it has none.
};

inline constinit Library library;

// It rises when a communicator or datatype is freed, since its handle may then come to mean
// another, and when a GPU's driver is loaded.
inline constinit uint64_t handle_epoch = 0;
inline constexpr uint64_t kEpochStep = uint64_t{1} << 32;  // It leaves room for a rank.
inline void ForgetMeaningsOfHandles() {
  __atomic_add_fetch(&handle_epoch, kEpochStep, __ATOMIC_SEQ_CST);
}

// Fills `library` and notes the MPI's facts. False if its ABI is not known.
bool DetectLibrary();

// For MPICH under the standard ABI, once it has started.
void FindCompleteHandlesOfMpich();

}  // namespace uctrace::agent::mpi
