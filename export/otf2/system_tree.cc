#include "export/otf2/system_tree.h"

#include "export/fields.h"
#include "model/facts.h"
#include "model/text.h"

namespace uctrace::exports::otf2 {
namespace {

constexpr OTF2_SystemTreeNodeRef kMachine = 0;

}  // namespace

SystemTree::SystemTree(const model::Job& job, const analysis::Roster& roster, Archive& archive)
    : job_(job), roster_(roster), archive_(archive), groups_(job.world_size) {
  for (ProcessIndex index = 0; index < job.processes.size(); ++index) {
    if (IsRank(index)) groups_[job.processes[index].rank] = &job.processes[index];
  }
}

bool SystemTree::IsRank(ProcessIndex process) const {
  const int32_t rank = job_.processes[process].rank;
  return rank >= 0 && rank < job_.world_size && roster_.Find(rank) == process;
}

OTF2_LocationGroupRef SystemTree::AddProcess(ProcessIndex process) {
  if (IsRank(process)) return job_.processes[process].rank;
  groups_.push_back(&job_.processes[process]);
  return groups_.size() - 1;
}

void SystemTree::AddLocation(OTF2_LocationRef location, const std::string& name, uint64_t events) {
  locations_[location] = {archive_.String(name), events};
}

OTF2_SystemTreeNodeRef SystemTree::HostNode(std::string_view host) {
  const auto [entry, fresh] = hosts_.try_emplace(host, hosts_.size() + 1);
  if (fresh) {
    archive_.Define(OTF2_GlobalDefWriter_WriteSystemTreeNode, entry->second,
                    archive_.String(host.empty() ? "unknown" : model::Printable(host)),
                    archive_.String("node"), kMachine);
    archive_.Define(OTF2_GlobalDefWriter_WriteSystemTreeNodeDomain, entry->second,
                    OTF2_SYSTEM_TREE_DOMAIN_SHARED_MEMORY);
  }
  return entry->second;
}

void SystemTree::Define() {
  archive_.Define(OTF2_GlobalDefWriter_WriteSystemTreeNode, kMachine,
                  archive_.String("job " + model::Printable(job_.id)), archive_.String("machine"),
                  OTF2_UNDEFINED_SYSTEM_TREE_NODE);
  archive_.Define(OTF2_GlobalDefWriter_WriteSystemTreeNodeDomain, kMachine,
                  OTF2_SYSTEM_TREE_DOMAIN_MACHINE);
  for (OTF2_LocationGroupRef group = 0; group < groups_.size(); ++group) {
    const model::Process* process = groups_[group];
    const bool is_rank = group < static_cast<uint32_t>(job_.world_size);
    const std::string name = is_rank ? "MPI Rank " + std::to_string(group) : ProcessTitle(*process);
    archive_.Define(OTF2_GlobalDefWriter_WriteLocationGroup, group, archive_.PassingString(name),
                    OTF2_LOCATION_GROUP_TYPE_PROCESS,
                    HostNode(process != nullptr ? process->Fact(fact::kHost) : ""),
                    OTF2_UNDEFINED_LOCATION_GROUP);
    if (locations_.contains(group)) continue;
    AddLocation(group, process != nullptr ? "not exported" : "no dump",
                archive_.CloseLocation(group, archive_.OpenLocation(group)));
  }
  for (const auto& [location, thread] : locations_) {
    archive_.Define(OTF2_GlobalDefWriter_WriteLocation, location, thread.name,
                    OTF2_LOCATION_TYPE_CPU_THREAD, thread.events,
                    static_cast<OTF2_LocationGroupRef>(location));
  }
}

}  // namespace uctrace::exports::otf2
