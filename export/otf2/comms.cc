#include "export/otf2/comms.h"

#include "model/text.h"

namespace uctrace::exports::otf2 {
namespace {

constexpr OTF2_GroupRef kLocationsGroup = 0;
constexpr OTF2_GroupRef kSelfGroup = 1;
constexpr OTF2_GroupRef kFirstOtherGroup = 2;
constexpr OTF2_CommRef kWorld = 0;
constexpr OTF2_CommRef kSelf = 1;
constexpr OTF2_IoParadigmRef kMpiIo = 0;

std::vector<uint64_t> Expand(Members members) {
  std::vector<uint64_t> ranks;
  for (const model::RankRange& range : members) {
    for (int64_t i = 0; i < range.count; ++i) ranks.push_back(range.first + i * range.stride);
  }
  return ranks;
}

void DefineGroup(Archive& archive, OTF2_GroupRef ref, OTF2_GroupType type, Members members) {
  const std::vector<uint64_t> ranks = Expand(members);
  archive.Define(OTF2_GlobalDefWriter_WriteGroup, ref, archive.String(""), type, OTF2_PARADIGM_MPI,
                 OTF2_GROUP_FLAG_NONE, ranks.size(), ranks.data());
}

}  // namespace

std::optional<uint32_t> PlaceOf(int32_t rank, Members members) {
  uint32_t before = 0;
  for (const model::RankRange& range : members) {
    const int64_t offset = int64_t{rank} - range.first;
    const int64_t steps = range.stride == 0 ? 0 : offset / range.stride;
    if (steps * range.stride == offset && steps >= 0 && steps < range.count) return before + steps;
    before += range.count;
  }
  return std::nullopt;
}

Comms::Comms(const model::Job& job, const analysis::Roster& roster, Archive& archive)
    : job_(job),
      roster_(roster),
      index_(job, roster),
      archive_(archive),
      world_{0, 1, static_cast<uint32_t>(job.world_size)} {
  AddComm("MPI_COMM_WORLD", GroupOf({&world_, 1}), OTF2_UNDEFINED_COMM);
  AddComm("MPI_COMM_SELF", kSelfGroup, OTF2_UNDEFINED_COMM);
}

std::optional<Communicator> Comms::Find(ProcessIndex process, uint32_t comm) {
  if (comm == kWorldComm) return Communicator{kWorld, {&world_, 1}, {&world_, 1}};
  const model::Comm* row = model::FindComm(job_.processes[process], comm);
  if (row == nullptr) return std::nullopt;
  if (comm == kSelfComm) return Communicator{kSelf, row->members, row->members};
  const analysis::CommGroup* group = index_.GroupOf(process, comm);
  if (group == nullptr) return std::nullopt;
  const auto [entry, fresh] = comms_.try_emplace(group);
  if (fresh && IsAgreed(*group)) entry->second = Add(process, *row);
  if (!entry->second) return std::nullopt;
  return Communicator{*entry->second, row->members, row->inter ? row->remote_members : row->members,
                      row->inter};
}

bool Comms::IsAgreed(const analysis::CommGroup& group) const {
  const model::Comm& row = *group.front().row;
  const uint64_t size = analysis::SizeOf(row);
  if (size > world_.count) return false;
  for (const analysis::CommMember& member : group) {
    if (analysis::SizeOf(*member.row) != size) return false;
  }
  size_t with_dump = 0;
  for (const Members side : {Members(row.members), Members(row.remote_members)}) {
    for (const uint64_t rank : Expand(side)) {
      if (rank >= world_.count) return false;
      with_dump += roster_.Find(static_cast<int32_t>(rank)) ? 1 : 0;
    }
  }
  return with_dump == group.size();
}

OTF2_CommRef Comms::Add(ProcessIndex process, const model::Comm& row) {
  const std::string name = model::CommName(job_.processes[process], row.comm);
  const OTF2_GroupRef group = GroupOf(row.members);
  if (!row.inter) {
    const auto parent = Find(process, row.parent);
    return AddComm(name, group, parent ? parent->ref : OTF2_UNDEFINED_COMM);
  }
  definitions_.emplace_back([this, group, remote = GroupOf(row.remote_members), ref = next_comm_,
                             text = archive_.String(name)] {
    archive_.Define(OTF2_GlobalDefWriter_WriteInterComm, ref, text, group, remote,
                    OTF2_UNDEFINED_COMM, OTF2_COMM_FLAG_NONE);
  });
  return next_comm_++;
}

OTF2_CommRef Comms::AddComm(std::string_view name, OTF2_GroupRef group, OTF2_CommRef parent) {
  definitions_.emplace_back([this, group, parent, ref = next_comm_, text = archive_.String(name)] {
    archive_.Define(OTF2_GlobalDefWriter_WriteComm, ref, text, group, parent, OTF2_COMM_FLAG_NONE);
  });
  return next_comm_++;
}

OTF2_GroupRef Comms::GroupOf(Members members) {
  std::vector<int64_t> key;
  for (const model::RankRange& range : members) {
    for (const int64_t part : {int64_t{range.first}, int64_t{range.stride}, int64_t{range.count}}) {
      key.push_back(part);
    }
  }
  const auto [entry, fresh] = groups_.try_emplace(key, kFirstOtherGroup + groups_.size());
  if (fresh) {
    definitions_.emplace_back([this, members, ref = entry->second] {
      DefineGroup(archive_, ref, OTF2_GROUP_TYPE_COMM_GROUP, members);
    });
  }
  return entry->second;
}

Communicator Comms::Unknown() {
  const Members all = {&world_, 1};
  if (!unknown_) unknown_ = AddComm("unknown communicators", GroupOf(all), kWorld);
  return {*unknown_, all, all};
}

// A window or file has the members of the communicator that it was made on.
std::optional<OTF2_CommRef> Comms::CommBehind(ProcessIndex process, uint32_t comm) {
  auto found = Find(process, model::FindComm(job_.processes[process], comm)->parent);
  if (!found) found = Find(process, comm);
  return found ? std::optional(found->ref) : std::nullopt;
}

std::optional<OTF2_RmaWinRef> Comms::Window(ProcessIndex process, uint32_t comm) {
  const analysis::CommGroup* group = index_.GroupOf(process, comm);
  if (const auto known = windows_.find(group); known != windows_.end()) return known->second;
  const auto behind = group != nullptr ? CommBehind(process, comm) : std::nullopt;
  if (!behind) return std::nullopt;
  const OTF2_RmaWinRef ref = windows_.size();
  const OTF2_StringRef name = archive_.String(model::CommName(job_.processes[process], comm));
  definitions_.emplace_back([=, this] {
    archive_.Define(OTF2_GlobalDefWriter_WriteRmaWin, ref, name, *behind, OTF2_RMA_WIN_FLAG_NONE);
  });
  return windows_[group] = ref;
}

std::optional<OTF2_IoHandleRef> Comms::File(ProcessIndex process, uint32_t comm) {
  const analysis::CommGroup* group = index_.GroupOf(process, comm);
  if (group == nullptr) return std::nullopt;
  if (const auto known = handles_.find(group); known != handles_.end()) return known->second;
  if (handles_.empty()) {
    const OTF2_StringRef name = archive_.String("MPI-IO");
    archive_.Define(OTF2_GlobalDefWriter_WriteIoParadigm, kMpiIo, name, name,
                    OTF2_IO_PARADIGM_CLASS_PARALLEL, OTF2_IO_PARADIGM_FLAG_NONE, 0, nullptr,
                    nullptr, nullptr);
  }
  const OTF2_StringRef name = archive_.String(model::CommName(job_.processes[process], comm));
  const auto [entry, fresh] = files_.try_emplace(name, files_.size());
  const OTF2_CommRef behind = CommBehind(process, comm).value_or(OTF2_UNDEFINED_COMM);
  const OTF2_IoHandleRef ref = handles_.size();
  definitions_.emplace_back([=, this, file = entry->second, is_new = fresh] {
    if (is_new) archive_.Define(OTF2_GlobalDefWriter_WriteIoRegularFile, file, name, 0);
    // How it was opened is not recorded.
    archive_.Define(OTF2_GlobalDefWriter_WriteIoHandle, ref, name, file, kMpiIo,
                    OTF2_IO_HANDLE_FLAG_PRE_CREATED, behind, OTF2_UNDEFINED_IO_HANDLE);
    archive_.Define(OTF2_GlobalDefWriter_WriteIoPreCreatedHandleState, ref,
                    OTF2_IO_ACCESS_MODE_READ_WRITE, OTF2_IO_STATUS_FLAG_NONE);
  });
  return handles_[group] = ref;
}

void Comms::Define() {
  if (world_.count == 0) return;
  archive_.Define(OTF2_GlobalDefWriter_WriteParadigm, OTF2_PARADIGM_MPI, archive_.String("MPI"),
                  OTF2_PARADIGM_CLASS_PROCESS);
  DefineGroup(archive_, kLocationsGroup, OTF2_GROUP_TYPE_COMM_LOCATIONS, {&world_, 1});
  DefineGroup(archive_, kSelfGroup, OTF2_GROUP_TYPE_COMM_SELF, {});
  for (const auto& define : definitions_) define();
}

}  // namespace uctrace::exports::otf2
