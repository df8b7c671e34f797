// The hosts, processes and threads of an archive, numbered as Score-P does: a process's location
// group and its main thread's location have its rank. Processes without one follow the ranks.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "analysis/state/roster.h"
#include "export/otf2/archive.h"

namespace uctrace::exports::otf2 {

class SystemTree {
 public:
  SystemTree(const model::Job& job, const analysis::Roster& roster, Archive& archive);

  bool IsRank(analysis::ProcessIndex process) const;

  OTF2_LocationGroupRef AddProcess(analysis::ProcessIndex process);

  // `thread` counts a process's locations from 0.
  static OTF2_LocationRef LocationId(OTF2_LocationGroupRef group, uint64_t thread) {
    return thread << 32 | group;
  }
  void AddLocation(OTF2_LocationRef location, const std::string& name, uint64_t events);

  // A rank that was not exported gets an empty location, so that messages can name it.
  void Define();

 private:
  struct Thread {
    OTF2_StringRef name;
    uint64_t events;
  };

  OTF2_SystemTreeNodeRef HostNode(std::string_view host);

  const model::Job& job_;
  const analysis::Roster& roster_;
  Archive& archive_;
  std::vector<const model::Process*> groups_;  // Null for a rank without a dump.
  std::map<OTF2_LocationRef, Thread> locations_;
  std::map<std::string_view, OTF2_SystemTreeNodeRef> hosts_;
};

}  // namespace uctrace::exports::otf2
