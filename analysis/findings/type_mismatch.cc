// Messages whose ends disagree on what their bytes mean.
#include <fmt/core.h>

#include <algorithm>
#include <tuple>

#include "analysis/findings/rules.h"
#include "analysis/findings/wording.h"
#include "model/text.h"

namespace uctrace::analysis {
namespace {

// How a basic datatype is laid out. Many names stand for each, across the languages.
struct Representation {
  bool floating = false;
  uint64_t bytes = 0;

  bool operator==(const Representation&) const = default;
};

// None for what may hold anything: bytes, characters, packed data and structures.
std::optional<Representation> RepresentationOf(const model::Signature& signature) {
  const std::string_view name = signature.name;
  const auto has = [&](std::string_view part) { return name.find(part) != std::string_view::npos; };
  if (signature.elements != 1 || signature.bytes < 2 || !name.starts_with("MPI_") ||
      name.starts_with("MPI_2") || has("CHAR") ||
      (name.ends_with("_INT") && name != "MPI_INT" && name != "MPI_LONG_LONG_INT")) {
    return std::nullopt;
  }
  if (has("COMPLEX")) return Representation{true, signature.bytes / 2};
  if (has("FLOAT") || has("DOUBLE") || has("REAL")) return Representation{true, signature.bytes};
  if (has("INT") || has("LONG") || has("SHORT") || has("UNSIGNED"))
    return Representation{false, signature.bytes};
  return std::nullopt;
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
    receiving.in_order &= !op.Has(kTraitNonblocking) && !op.Has(kTraitPersistent) &&
                          !op.name.starts_with("MPI_Mrecv");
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

}  // namespace

// The tables have the datatypes of a channel's last send and last receive. Those are of one
// message if there was only one, or if receives end in order.
std::vector<Finding> FindTypeMismatches(const Situation& situation) {
  const model::Job& job = situation.job;
  Finding finding = {.kind = FindingKind::kTypeMismatch};
  for (const ProcessIndex from : MpiRanks(situation)) {
    const model::Process& sender = job.processes[from];
    for (const model::Channel& sent : sender.channels) {
      const std::optional<ProcessIndex> to = situation.roster.Find(sent.peer);
      if (!to || sent.sends == 0 || sent.last_send_bytes == 0 || !IsExact(sender, sent)) continue;
      const model::Channel* taken = ReceivingEnd(situation, from, sent, *to);
      if (taken == nullptr) continue;
      const model::Process& receiver = job.processes[*to];
      const model::Signature& as_sent = sender.signatures[sent.send_signature];
      const model::Signature& as_taken = receiver.signatures[taken->receive_signature];
      if (as_sent.digest == as_taken.digest) continue;
      const auto [one, other] = std::pair(RepresentationOf(as_sent), RepresentationOf(as_taken));
      if (!one || !other || one == other) continue;
      const Receiving receiving = ReceivingOf(receiver);
      if (sent.sends > 1 && !receiving.in_order) continue;
      const auto [sent_name, taken_name] =
          std::pair(model::Printable(as_sent.name), model::Printable(as_taken.name));
      if (finding.culprits.empty()) {
        finding.summary = fmt::format("{} sent {} that {} received as {}.", Who(job, {from}),
                                      sent_name, Who(job, {*to}), taken_name);
      }
      finding.culprits.insert(finding.culprits.end(), {from, *to});
      finding.evidence.push_back(
          CiteSite(job, from, sent.last_send_site,
                   fmt::format("{} to rank {}, tag {}", sent_name, sent.peer, sent.tag)));
      const std::string detail =
          fmt::format("{} from rank {}, tag {}", taken_name, sender.rank, sent.tag);
      finding.evidence.push_back(receiving.sites.size() == 1
                                     ? CiteSite(job, *to, receiving.sites.front(), detail)
                                     : Evidence{.process = *to, .detail = detail});
    }
  }
  if (finding.culprits.empty()) return {};
  finding.culprits = Distinct(finding.culprits);
  finding.advice =
      "MPI copies the bytes and converts nothing. Give both ends the datatype of their buffers.";
  return Only(std::move(finding));
}

}  // namespace uctrace::analysis
