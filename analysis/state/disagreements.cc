#include "analysis/state/disagreements.h"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

namespace uctrace::analysis {
namespace {

using model::CollectiveSignature;
using model::CollectiveSite;

// A signature that can be compared between processes.
using Key = std::tuple<std::string_view, Reduction, int32_t, uint64_t>;

const model::Collective* Recent(const model::Comm& row, uint64_t number) {
  const auto found = std::ranges::find(row.recent, number, &model::Collective::number);
  return found == row.recent.end() ? nullptr : &*found;
}

// What one member's tables still tell of its collectives: the last few in full, and of each
// distinct one the first and the last number that it had.
class History {
 public:
  History(const model::Job& job, const CommMember& member)
      : process_(job.processes[member.process]), row_(*member.row) {
    uint64_t counted = 0;
    for (const CollectiveSite& site : process_.collective_sites) {
      if (site.comm != row_.comm || site.mixed) continue;
      sites_.emplace(KeyOf(site.signature), &site);
      counted += site.count;
    }
    whole_ = counted == row_.collectives;
  }

  // The numbers whose signature is known exactly.
  std::vector<std::pair<uint64_t, Key>> Facts() const {
    std::vector<std::pair<uint64_t, Key>> facts;
    facts.reserve(row_.recent.size() + 2 * sites_.size());
    for (const auto& entry : row_.recent) facts.emplace_back(entry.number, KeyOf(entry.signature));
    for (const auto& [key, site] : sites_) {
      facts.emplace_back(site->first, key);
      facts.emplace_back(site->last, key);
    }
    return facts;
  }

  bool MayHave(uint64_t number, const Key& key) const {
    if (number > row_.collectives) return true;
    if (const auto* entry = Recent(row_, number)) return KeyOf(entry->signature) == key;
    return !whole_ || Covering(number, key) != nullptr;
  }

  // Its call at `number`, which may be identified by being the only one of `known` that fits.
  std::optional<std::pair<Key, Operation>> CallAt(uint64_t number,
                                                  const std::set<Key>& known) const {
    if (const auto* entry = Recent(row_, number))
      return Call(number, entry->signature, entry->site);
    std::vector<const CollectiveSite*> covering;
    for (const auto& [key, site] : sites_) {
      if (site->first == number || site->last == number) {
        return Call(number, site->signature, site->site);
      }
      if (site->first < number && number < site->last) covering.push_back(site);
    }
    if (covering.size() > 1) {
      std::erase_if(covering,
                    [&](const auto* site) { return !known.contains(KeyOf(site->signature)); });
    }
    const auto differs = [&](const CollectiveSite* site) {
      return KeyOf(site->signature) != KeyOf(covering[0]->signature);
    };
    if (!whole_ || covering.empty() || std::ranges::any_of(covering, differs)) return std::nullopt;
    return Call(number, covering[0]->signature, covering.size() == 1 ? covering[0]->site : 0);
  }

 private:
  Key KeyOf(const CollectiveSignature& signature) const {
    return {process_.op(signature.op).name, signature.reduction, signature.root, signature.bytes};
  }

  const CollectiveSite* Covering(uint64_t number, const Key& key) const {
    for (auto [entry, end] = sites_.equal_range(key); entry != end; ++entry) {
      if (entry->second->first <= number && number <= entry->second->last) return entry->second;
    }
    return nullptr;
  }

  std::pair<Key, Operation> Call(uint64_t number, const CollectiveSignature& signature,
                                 model::SiteId site) const {
    return {KeyOf(signature),
            {.kind = OpKind::kCollective,
             .op = signature.op,
             .site = site,
             .reduction = signature.reduction,
             .comm = row_.comm,
             .peer = signature.root,
             .bytes = signature.bytes,
             .number = number}};
  }

  const model::Process& process_;
  const model::Comm& row_;
  std::multimap<Key, const CollectiveSite*> sites_;
  bool whole_ = false;  // Every collective is in `sites_`, and both tables are of one instant.
};

constexpr uint64_t kNever = UINT64_MAX;

uint64_t FirstConflict(const History& a, const History& b) {
  uint64_t first = kNever;
  for (const auto& [one, other] : {std::pair(&a, &b), std::pair(&b, &a)}) {
    for (const auto& [number, key] : one->Facts()) {
      if (number < first && !other->MayHave(number, key)) first = number;
    }
  }
  return first;
}

uint64_t FirstUnequalHash(const model::Comm& a, const model::Comm& b) {
  for (const model::Collective& entry : a.recent) {
    const model::Collective* other = Recent(b, entry.number);
    if (other != nullptr && other->hash != entry.hash) return entry.number;
  }
  return kNever;
}

using Sides = std::vector<std::vector<Position>>;

template <typename Map>
Sides ValuesOf(Map& by_key) {
  Sides sides;
  sides.reserve(by_key.size());
  for (auto& [key, side] : by_key) sides.push_back(std::move(side));
  return sides;
}

Sides SidesBySignature(const model::Job& job, const CommGroup& members, uint64_t number) {
  std::set<Key> known;
  std::map<std::optional<Key>, std::vector<Position>> sides;
  CommGroup open;
  for (const CommMember& member : members) {
    if (member.row->collectives < number) continue;
    const auto call = History(job, member).CallAt(number, {});
    if (!call) {
      open.push_back(member);
      continue;
    }
    known.insert(call->first);
    sides[call->first].push_back({member.process, member.row, call->second});
  }
  for (const CommMember& member : open) {
    const History history(job, member);
    if (const auto call = history.CallAt(number, known)) {
      sides[call->first].push_back({member.process, member.row, call->second});
    } else if (std::ranges::none_of(known,
                                    [&](auto& key) { return history.MayHave(number, key); })) {
      sides[std::nullopt].push_back({member.process, member.row});
    }
  }
  return ValuesOf(sides);
}

Sides SidesByHash(const CommGroup& members, uint64_t number) {
  std::map<uint32_t, std::vector<Position>> sides;
  for (const CommMember& member : members) {
    if (const auto* entry = Recent(*member.row, number)) {
      sides[entry->hash].push_back({member.process, member.row});
    }
  }
  return ValuesOf(sides);
}

std::vector<ProcessIndex> CulpritsOf(const Sides& sides, bool tie) {
  std::vector<ProcessIndex> culprits;
  for (size_t i = 0; i < sides.size() - (tie ? 0 : 1); ++i) {
    for (const Position& position : sides[i]) culprits.push_back(position.process);
  }
  std::ranges::sort(culprits);
  return culprits;
}

uint64_t UnrecordedMembers(const CommGroup& group, const Roster& roster) {
  const uint64_t size = SizeOf(*group.front().row);
  return std::min<uint64_t>(size - std::min<uint64_t>(size, group.size()), roster.missing());
}

// Each distinct history is compared with the longest, so the work is linear in members.
std::optional<Disagreement> FirstDisagreement(const model::Job& job, const Roster& roster,
                                              const CommGroup& group) {
  CommGroup members;
  std::ranges::copy_if(group, std::back_inserter(members), [](const CommMember& member) {
    return member.row->has_identity && !member.row->recent.empty();
  });
  if (members.size() < 2) return std::nullopt;
  const CommMember& longest =
      *std::ranges::max_element(members, {}, [](const auto& one) { return one.row->collectives; });
  std::optional<History> reference;
  std::set<std::pair<uint64_t, uint32_t>> compared;
  uint64_t conflict = kNever;
  uint64_t unequal = kNever;
  for (const CommMember& member : members) {
    const model::Collective& last = member.row->recent.back();
    const model::Collective* theirs = Recent(*longest.row, last.number);
    if (theirs != nullptr && theirs->hash == last.hash) continue;
    if (!compared.emplace(last.number, last.hash).second) continue;
    if (!reference) reference.emplace(job, longest);
    conflict = std::min(conflict, FirstConflict(*reference, History(job, member)));
    unequal = std::min(unequal, FirstUnequalHash(*member.row, *longest.row));
  }
  Disagreement found{&group, std::min(conflict, unequal), conflict <= unequal};
  if (found.number == kNever) return std::nullopt;
  found.sides =
      found.placed ? SidesBySignature(job, members, conflict) : SidesByHash(members, unequal);
  if (found.sides.size() < 2) return std::nullopt;
  std::ranges::stable_sort(found.sides, {}, &std::vector<Position>::size);
  const size_t lead = found.sides.back().size() - found.sides[found.sides.size() - 2].size();
  found.undecided = lead > 0 && lead <= UnrecordedMembers(group, roster);
  found.culprits = CulpritsOf(found.sides, lead == 0 || found.undecided);
  return found;
}

}  // namespace

std::vector<Disagreement> FindDisagreements(const model::Job& job, const Roster& roster,
                                            const CommIndex& comms) {
  std::vector<Disagreement> disagreements;
  for (const CommGroup& group : comms.groups()) {
    if (auto found = FirstDisagreement(job, roster, group))
      disagreements.push_back(std::move(*found));
  }
  return disagreements;
}

}  // namespace uctrace::analysis
