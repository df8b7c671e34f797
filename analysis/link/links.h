// Ties endpoints and events to the process at their other end, and to the call that caused them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "model/job.h"

namespace uctrace::analysis {

using ProcessIndex = size_t;  // Indexes Job::processes.

// A helper that a rank starts inherits the launcher's word for its rank, but is not that rank.
inline bool IsMpiRank(const model::Process& process) {
  return process.rank >= 0 && process.mpi_phase != MpiPhase::kNotStarted;
}

enum class Origin : uint8_t {
  kNone,     // An MPI event, or one that no call of the application is near.
  kDirect,   // Issued by `call` while it ran.
  kLater,    // Issued from progress, on behalf of `call`.
  kUnknown,  // The cause cannot be known. `call`, if any, is only what the thread was inside.
};

// An event with its ids looked up. Pointers are null and names empty where nothing is known.
struct LinkedEvent {
  const model::Process* process = nullptr;
  const model::Event* event = nullptr;
  const model::Op* op = nullptr;

  bool has_peer = false;  // It is addressed to one process, even if that one is unknown.
  const model::Process* peer = nullptr;
  std::optional<int32_t> peer_rank;  // An MPI event has it even if that rank has no dump.

  const model::Interface* interface = nullptr;  // Only UCT events have one.
  std::optional<uint32_t> am_id;
  std::string handler;

  const model::Op* ucp_op = nullptr;
  const model::Op* call = nullptr;
  Origin origin = Origin::kNone;
};

// Needs only the job's tables. The job must outlive it and keep its processes in their places.
class Links {
 public:
  explicit Links(const model::Job& job);

  // Each is empty unless exactly one process fits.
  std::optional<ProcessIndex> ProcessOfRank(int32_t rank) const;
  std::optional<ProcessIndex> UctPeer(ProcessIndex process, uint32_t endpoint) const;
  std::optional<ProcessIndex> UcpPeer(ProcessIndex process, uint32_t endpoint) const;

  LinkedEvent Link(ProcessIndex process, const model::Event& event) const;

 private:
  void LinkPeer(ProcessIndex process, LinkedEvent& linked) const;

  const model::Job& job_;
  std::unordered_map<int32_t, std::optional<ProcessIndex>> ranks_;
  std::vector<std::vector<std::optional<ProcessIndex>>> uct_peers_;  // By process and endpoint.
};

}  // namespace uctrace::analysis
