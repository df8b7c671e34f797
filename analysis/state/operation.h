// One send, receive, probe or collective, be it a thread's call or a request.
#pragma once

#include <cstdint>
#include <string>

#include "model/process.h"

namespace uctrace::analysis {

struct Operation {
  OpKind kind = OpKind::kOther;  // The halves of MPI_Sendrecv are a kSend and a kReceive.
  model::OpId op = 0;
  model::SiteId site = 0;
  Reduction reduction = Reduction::kNone;
  SendProgress progress = SendProgress::kUnknown;
  bool detaching = false;  // A buffered send, whose buffer the process is waiting to get back.
  uint32_t comm = kNoComm;
  int32_t peer = kNoPeer;
  int32_t tag = kNoTag;
  uint64_t bytes = 0;
  uint64_t number = 0;  // On its communicator or channel. 0 for a blocking send, which is the last.
  model::TimeNs time = 0;
  const void* source = nullptr;  // The row that it came from, which identifies it.
};

Operation OperationOf(const model::Process& process, const model::Event& call);
Operation OperationOf(const model::Process& process, const model::Request& request);

// "4.0 MiB to rank 1, tag 0", "#41 on MPI_COMM_WORLD, 8 B, MPI_SUM". Empty for other kinds.
std::string OperationText(const model::Process& process, const Operation& operation);

}  // namespace uctrace::analysis
