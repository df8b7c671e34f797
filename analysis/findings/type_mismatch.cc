// Messages and collectives whose ends disagree on what their bytes mean.
#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <ranges>
#include <set>
#include <tuple>

#include "analysis/findings/rules.h"
#include "analysis/findings/wording.h"
#include "analysis/link/exchanges.h"
#include "model/text.h"
#include "recorder/abi_messages.h"

namespace uctrace::analysis {
namespace {

using model::Signature;

// Both repeat all through `bytes`. The cross products are equal if their endless repetitions are,
// and else those differ within the length below (Fine and Wilf).
bool Disagree(const Signature& a, const Signature& b, uint64_t bytes) {
  if (a.layout == 0 || b.layout == 0 || bytes == kUnknownBytes ||
      bytes < a.bytes + b.bytes - std::gcd(a.bytes, b.bytes)) {
    return false;
  }
  return a.layout * (abi::PowerOfSignatureBase(b.bytes) - 1) !=
         b.layout * (abi::PowerOfSignatureBase(a.bytes) - 1);
}

// Two basic types that differ do so from their first element on.
bool DisagreeOnMessage(const Signature& sent, const Signature& taken, uint64_t bytes) {
  const bool are_basic = sent.elements == 1 && taken.elements == 1;
  return Disagree(sent, taken, are_basic && bytes != 0 ? sent.bytes + taken.bytes : bytes);
}

std::string TypeText(const Signature& type) {
  if (!type.name.empty()) return model::Printable(type.name);
  return fmt::format("a structure of {} in {}", model::CountText(type.elements, "element"),
                     model::SizeText(type.bytes));
}

struct Receiving {
  std::vector<model::SiteId> sites;
  bool in_order = true;  // Its receives end in the order in which they were matched.
};

Receiving ReceivingOf(const model::Process& process) {
  Receiving receiving;
  for (model::SiteId id = 1; id < process.sites.size(); ++id) {
    const model::Op& op = process.op(process.sites[id].op);
    if (op.layer != Layer::kMpi || (op.kind != OpKind::kReceive && op.kind != OpKind::kSendReceive))
      continue;
    receiving.sites.push_back(id);
    receiving.in_order &=
        !op.Has(kTraitNonblocking) && !op.Has(kTraitPersistent) && !op.Has(kTraitMatched);
  }
  return receiving;
}

bool IsExact(const model::Process& process, const model::Channel& channel) {
  return channel.tag >= 0 && !channel.uncertain && !channel.several_threads &&
         process.retired_tags.empty() && process.losses.malformed == 0;
}

// The row that has counted the same messages, if it has counted all of them.
const model::Channel* ReceivingEnd(const Situation& situation, ProcessIndex from,
                                   const model::Channel& sent, ProcessIndex to) {
  const model::Process& receiver = situation.job.processes[to];
  const model::Comm* comm = situation.comms.Translate(from, sent.comm, to);
  if (comm == nullptr) return nullptr;
  const auto key_of = [](const model::Channel& row) {
    return std::tuple(row.comm, row.peer, row.tag);
  };
  const std::tuple key(comm->comm, situation.job.processes[from].rank, sent.tag);
  const auto row = std::ranges::lower_bound(receiver.channels, key, {}, key_of);
  const bool whole = row != receiver.channels.end() && key_of(*row) == key &&
                     IsExact(receiver, *row) && row->received == sent.sends &&
                     row->received_bytes == sent.sent_bytes;
  return whole ? &*row : nullptr;
}

struct TypedEnd {
  ProcessIndex process = 0;
  model::SiteId site = 0;  // 0 if it is unknown.
  uint32_t signature = 0;
};

class TypeMismatches {
 public:
  explicit TypeMismatches(const Situation& situation)
      : situation_(situation), job_(situation.job) {}

  void AddLastExchanges() {
    for (const auto& [from, to, send, receive] :
         PairExchanges(job_, situation_.roster, situation_.comms)) {
      const TypedEnd sent{from, send->site, send->signature};
      const TypedEnd taken{to, receive->site, receive->signature};
      if (DisagreeOnMessage(TypeOf(sent), TypeOf(taken), receive->bytes))
        AddMessage(sent, taken, send->tag);
    }
  }

  // The tables have the datatypes of a channel's last send and last receive. Those are of one
  // message if there was only one, or if receives end in order. Else the receiver may still lack
  // any type that fits.
  void AddChannelsFrom(ProcessIndex from) {
    for (const model::Channel& row : job_.processes[from].channels) {
      const std::optional<ProcessIndex> to = situation_.roster.Find(row.peer);
      if (!to || row.sends == 0 || !IsExact(job_.processes[from], row)) continue;
      const model::Channel* theirs = ReceivingEnd(situation_, from, row, *to);
      if (theirs == nullptr) continue;
      const TypedEnd sent{from, row.last_send_site, row.send_signature};
      TypedEnd taken{*to, 0, theirs->receive_signature};
      if (!DisagreeOnMessage(TypeOf(sent), TypeOf(taken), row.last_send_bytes)) continue;
      const Receiving receiving = ReceivingOf(job_.processes[*to]);
      if (receiving.sites.size() == 1) taken.site = receiving.sites.front();
      const auto is_unfit = [&](const Signature& type) {
        return DisagreeOnMessage(TypeOf(sent), type, row.last_send_bytes);
      };
      if (row.sends == 1 || receiving.in_order ||
          std::ranges::all_of(job_.processes[*to].signatures | std::views::drop(1), is_unfit))
        AddMessage(sent, taken, row.tag);
    }
  }

  // The members agree on each call and its size, or there would be a Disagreement.
  void AddCollectivesOf(const CommGroup& group) {
    if (group.size() < 2 || !group.front().row->has_identity ||
        std::ranges::count(situation_.disagreements, &group, &Disagreement::group) > 0) {
      return;
    }
    std::map<uint64_t, TypedEnd> first_known;  // By the collective's number.
    for (const CommMember& member : group) {
      for (const auto& [number, call] : TypedCollectivesOf(member)) {
        const TypedEnd own{member.process, call.site, call.signature.type};
        const TypedEnd& other = first_known.try_emplace(number, own).first->second;
        if (Disagree(TypeOf(own), TypeOf(other), call.signature.bytes))
          return AddCollective(group, number, other);
      }
    }
    AddGathersOf(group);
  }

  std::vector<Finding> Finish() {
    if (finding_.culprits.empty()) return {};
    finding_.culprits = Distinct(finding_.culprits);
    finding_.advice =
        "MPI copies the bytes and converts nothing. Give each end the datatype of its buffer.";
    return Only(std::move(finding_));
  }

 private:
  const Signature& TypeOf(const TypedEnd& end) const {
    return job_.processes[end.process].signatures[end.signature];
  }

  void AddMessage(const TypedEnd& sent, const TypedEnd& taken, int32_t tag) {
    if (!cited_.emplace(sent.process, taken.process, sent.site).second) return;
    const auto [as_sent, as_taken] = std::pair(TypeText(TypeOf(sent)), TypeText(TypeOf(taken)));
    if (finding_.culprits.empty()) {
      finding_.summary =
          fmt::format("{} sent {} that {} received as {}.", Who(job_, {sent.process}), as_sent,
                      sent.process == taken.process ? "it" : Who(job_, {taken.process}),
                      as_sent == as_taken ? "another" : as_taken);
    }
    finding_.culprits.insert(finding_.culprits.end(), {sent.process, taken.process});
    const auto cite = [&](const TypedEnd& end, const char* way, const TypedEnd& other) {
      finding_.evidence.push_back(
          CiteSite(job_, end.process, end.site,
                   fmt::format("{} {} rank {}{}", TypeText(TypeOf(end)), way,
                               job_.processes[other.process].rank,
                               tag == kNoTag ? "" : ", " + model::TagText(tag))));
    };
    cite(sent, "to", taken);
    cite(taken, "from", sent);
  }

  // The last few, and the first of each site and size. By their numbers.
  std::map<uint64_t, model::Collective> TypedCollectivesOf(const CommMember& member) const {
    const model::Process& process = job_.processes[member.process];
    std::map<uint64_t, model::Collective> calls;
    if (process.failure_count > 0 || process.losses.malformed > 0) return calls;
    const auto add = [&](const model::Collective& call) {
      if (process.signatures[call.signature.type].layout != 0) calls.emplace(call.number, call);
    };
    std::ranges::for_each(member.row->recent, add);
    for (const model::CollectiveSite& row : process.collective_sites) {
      if (row.comm == member.row->comm) add({row.first, row.signature, 0, row.site});
    }
    return calls;
  }

  // In a call with two datatypes, what any member sends must fit what any member receives. There
  // is one of either, or else all receive alike, so each end is held against one of the other side.
  void AddGathersOf(const CommGroup& group) {
    struct GatherEnds {
      std::vector<TypedEnd> sent;
      std::vector<TypedEnd> taken;
      uint64_t bytes = 0;
    };
    std::map<uint64_t, GatherEnds> calls;
    for (const CommMember& member : group) {
      const model::Process& process = job_.processes[member.process];
      for (const model::CollectiveSite& row : process.collective_sites) {
        if (row.comm != member.row->comm || process.failure_count > 0) continue;
        if (row.send_type == 0 && row.receive_type == 0) continue;
        GatherEnds& sides = calls[row.first];
        sides.bytes = process.op(row.signature.op).name.ends_with('v')
                          ? 1
                          : row.signature.bytes;  // At least.
        if (row.send_type != 0) sides.sent.push_back({member.process, row.site, row.send_type});
        if (row.receive_type != 0)
          sides.taken.push_back({member.process, row.site, row.receive_type});
      }
    }
    for (const auto& [number, sides] : calls) {
      const auto judge = [&, bytes = sides.bytes](const TypedEnd& sent, const TypedEnd& taken) {
        if (DisagreeOnMessage(TypeOf(sent), TypeOf(taken), bytes)) AddMessage(sent, taken, kNoTag);
      };
      if (sides.sent.empty() || sides.taken.empty()) continue;
      for (const TypedEnd& sent : sides.sent) judge(sent, sides.taken.front());
      for (const TypedEnd& taken : sides.taken) judge(sides.sent.front(), taken);
    }
  }

  // The minority is to blame; all, on a tie.
  void AddCollective(const CommGroup& group, uint64_t number, const TypedEnd& sample) {
    std::array<std::vector<TypedEnd>, 2> sides;
    for (const CommMember& member : group) {
      const auto calls = TypedCollectivesOf(member);
      const auto call = calls.find(number);
      if (call == calls.end()) continue;
      const TypedEnd own{member.process, call->second.site, call->second.signature.type};
      sides[Disagree(TypeOf(own), TypeOf(sample), call->second.signature.bytes) ? 0 : 1].push_back(
          own);
    }
    if (sides[0].size() > sides[1].size()) std::swap(sides[0], sides[1]);
    const size_t first_row = finding_.evidence.size();
    for (size_t side = 0; side < sides.size(); ++side) {
      for (const TypedEnd& end : sides[side]) {
        if (sides[side].size() == sides[0].size()) finding_.culprits.push_back(end.process);
        finding_.evidence.push_back(CiteSite(job_, end.process, end.site, TypeText(TypeOf(end))));
      }
    }
    if (first_row > 0) return;
    finding_.summary =
        fmt::format("in one {}, {} gave {} and {} gave {}.", finding_.evidence[0].call,
                    Who(job_, {sides[0][0].process}), TypeText(TypeOf(sides[0][0])),
                    Who(job_, {sides[1][0].process}), TypeText(TypeOf(sides[1][0])));
  }

  const Situation& situation_;
  const model::Job& job_;
  Finding finding_ = {.kind = FindingKind::kTypeMismatch};
  std::set<std::tuple<ProcessIndex, ProcessIndex, model::SiteId>> cited_;
};

}  // namespace

std::vector<Finding> FindTypeMismatches(const Situation& situation) {
  TypeMismatches mismatches(situation);
  mismatches.AddLastExchanges();
  for (const ProcessIndex from : MpiRanks(situation)) mismatches.AddChannelsFrom(from);
  for (const CommGroup& group : situation.comms.groups()) mismatches.AddCollectivesOf(group);
  return mismatches.Finish();
}

}  // namespace uctrace::analysis
