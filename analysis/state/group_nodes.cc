#include "analysis/state/group_nodes.h"

#include <algorithm>

#include "analysis/names.h"
#include "model/text.h"

namespace uctrace::analysis {
namespace {

// Other keys are the first rank of a side of an intercommunicator.
constexpr int64_t kEveryMember = INT64_MIN;
constexpr int64_t kAbsentees = INT64_MIN + 1;
constexpr int64_t kLockHolders = INT64_MIN + 2;

// Naming the laggards at every one of thousands of counts would take quadratic time.
constexpr size_t kMostNamedCounts = 32;

int64_t SideOf(const model::Comm& row) { return row.members.empty() ? -1 : row.members[0].first; }

bool HoldsALock(const model::Process& process) {
  const auto locks = [&](model::OpId op) {
    return process.op(op).name.starts_with("MPI_Win_lock");
  };
  uint64_t taken = 0;
  uint64_t not_held = 0;
  for (const model::Site& site : process.sites) {
    if (locks(site.op)) taken += site.count;
    if (process.op(site.op).name.starts_with("MPI_Win_unlock")) not_held += site.count;
  }
  // A site counts a call as it is entered.
  for (const model::Thread& thread : process.threads) {
    if (thread.inside && thread.call && locks(thread.call->op)) ++not_held;
  }
  return taken > not_held;
}

}  // namespace

template <typename Fits>
std::optional<Node> GroupNodes::AnyOf(const CommGroup& group, int64_t key, const Fits& fits) {
  const auto [entry, fresh] = any_.try_emplace({&group, key});
  if (!fresh) return entry->second;
  std::vector<Node> members;
  for (const CommMember& member : group) {
    if (fits(member)) members.push_back(member.process);
  }
  if (!members.empty()) entry->second = graph_.Add(Gate::kAny, std::move(members));
  return entry->second;
}

Node GroupNodes::AnyMember(const CommGroup& group) {
  return *AnyOf(group, kEveryMember, [](const CommMember&) { return true; });
}

Node GroupNodes::AnySender(const CommGroup& group, const model::Comm& own) {
  if (!own.inter) return AnyMember(group);
  const auto remote = [&](const CommMember& member) { return SideOf(*member.row) != SideOf(own); };
  const std::optional<Node> node = AnyOf(group, SideOf(own), remote);
  return node ? *node : AnyMember(group);
}

std::optional<Node> GroupNodes::AnyAbsentee(const CommGroup& group) {
  return AnyOf(group, kAbsentees,
               [&](const CommMember& member) { return activities_[member.process].IsAway(); });
}

std::optional<Node> GroupNodes::AnyLockHolder(const CommGroup& group) {
  return AnyOf(group, kLockHolders, [&](const CommMember& member) {
    return HoldsALock(job_.processes[member.process]);
  });
}

const Laggards* GroupNodes::NotIn(const CommGroup& group, uint64_t number) {
  const auto [entry, fresh] = laggards_.try_emplace(&group);
  std::map<uint64_t, Laggards>& chain = entry->second;
  if (fresh) {
    std::map<uint64_t, std::vector<Node>> by_count;
    for (const CommMember& member : group) {
      if (member.row->has_identity) by_count[member.row->collectives].push_back(member.process);
    }
    std::vector<ProcessIndex> so_far;
    for (auto& [count, all] : by_count) {
      so_far.insert(so_far.end(), all.begin(), all.end());
      std::vector<Node> any = all;
      if (!chain.empty()) {
        all.push_back(chain.rbegin()->second.all);
        any.push_back(chain.rbegin()->second.any);
      }
      const bool named = chain.size() < kMostNamedCounts;
      if (named) std::ranges::sort(so_far);
      chain[count] = {graph_.Add(Gate::kAll, std::move(all)),
                      graph_.Add(Gate::kAny, std::move(any)),
                      named ? GroupPhrase(job_, so_far) : model::CountText(so_far.size(), "rank")};
    }
  }
  const auto entered = chain.lower_bound(number);
  return entered == chain.begin() ? nullptr : &std::prev(entered)->second;
}

}  // namespace uctrace::analysis
