// The job's communicators, windows and files as OTF2 defines them, once for all their members.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "analysis/state/comms.h"
#include "export/otf2/archive.h"

namespace uctrace::exports::otf2 {

using analysis::ProcessIndex;
using Members = std::span<const model::RankRange>;

// The place of a rank of MPI_COMM_WORLD among the members.
std::optional<uint32_t> PlaceOf(int32_t rank, Members members);

// As one member sees it.
struct Communicator {
  OTF2_CommRef ref = 0;
  Members own;
  Members peers;  // Those whom a rank in a call means.
  bool inter = false;
};

// `comm` is always the process's own number for it.
class Comms {
 public:
  Comms(const model::Job& job, const analysis::Roster& roster, Archive& archive);

  // Empty if some member's table no longer has it: they would not agree on what it is.
  std::optional<Communicator> Find(ProcessIndex process, uint32_t comm);

  // Stands in for all of those, with the ranks of MPI_COMM_WORLD.
  Communicator Unknown();

  std::optional<OTF2_RmaWinRef> Window(ProcessIndex process, uint32_t comm);
  std::optional<OTF2_IoHandleRef> File(ProcessIndex process, uint32_t comm);

  // Those that were asked for. The location whose id is a rank must be defined by now.
  void Define();

 private:
  bool IsAgreed(const analysis::CommGroup& group) const;
  OTF2_CommRef Add(ProcessIndex process, const model::Comm& row);
  OTF2_CommRef AddComm(std::string_view name, OTF2_GroupRef group, OTF2_CommRef parent);
  OTF2_GroupRef GroupOf(Members members);
  std::optional<OTF2_CommRef> CommBehind(ProcessIndex process, uint32_t comm);

  const model::Job& job_;
  const analysis::Roster& roster_;
  const analysis::CommIndex index_;
  Archive& archive_;
  const model::RankRange world_;

  std::vector<std::function<void()>> definitions_;
  std::map<std::vector<int64_t>, OTF2_GroupRef> groups_;
  OTF2_CommRef next_comm_ = 0;
  std::optional<OTF2_CommRef> unknown_;
  std::map<const analysis::CommGroup*, std::optional<OTF2_CommRef>> comms_;
  std::map<const analysis::CommGroup*, OTF2_RmaWinRef> windows_;
  std::map<const analysis::CommGroup*, OTF2_IoHandleRef> handles_;
  std::map<OTF2_StringRef, OTF2_IoFileRef> files_;  // By name.
};

}  // namespace uctrace::exports::otf2
