// Datatypes, groups and operations: their sizes and names, and how many are alive.
#pragma once

#include <cstdint>

#include "agent/mpi/library.h"
#include "agent/mpi/members.h"
#include "recorder/abi.h"

namespace uctrace::agent::mpi {

// kUnknownBytes if it is not a datatype. It may ask MPI, so not from inside an MPI call.
uint64_t TypeSize(Word datatype);

constexpr uint64_t BytesOf(int64_t count, uint64_t type_size) {
  if (count == 0) return 0;
  return count < 0 || type_size == kUnknownBytes ? kUnknownBytes : count * type_size;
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
