// Datatypes, groups and operations: their sizes and names, and how many are alive.
#pragma once

#include <cstdint>

#include "agent/layers/mpi/library.h"
#include "agent/layers/mpi/members.h"
#include "recorder/abi.h"

namespace uctrace::agent::mpi {

struct Datatype {
  uint64_t size = kUnknownBytes;  // If it is no datatype.
  uint32_t signature = 0;         // A row of kSignatures; 0 if unknown.
};

// It may ask MPI, so not from inside an MPI call.
Datatype DatatypeOf(Word datatype);
inline uint64_t TypeSize(Word datatype) { return DatatypeOf(datatype).size; }

[[gnu::always_inline]] constexpr uint64_t BytesOf(int64_t count, uint64_t type_size) {
  if ((count | static_cast<int64_t>(type_size)) >= 0) [[likely]]
    return count * type_size;
  return count == 0 ? 0 : kUnknownBytes;
}

// Empty unless TypeSize has met it and it has a name.
const char* KnownTypeName(Word datatype);

// kUnknownMembers unless the agent saw the group made. It may ask MPI, as TypeSize does.
const Members& MembersOfGroup(Word group);

// Counts a new handle. The row may be null.
abi::HandleSiteRow* CountCreation(uint32_t site, HandleKind kind);
void CountRelease(abi::HandleSiteRow* row);

// Before the call that frees it.
void ForgetHandle(Word handle);

}  // namespace uctrace::agent::mpi
