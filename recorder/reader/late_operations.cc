#include "recorder/reader/late_operations.h"

#include <algorithm>

#include "recorder/abi.h"

namespace uctrace::recorder {
namespace {

using model::Event;

// Each late operation is compared with all that are in flight. Beyond so many, none is attributed.
constexpr size_t kMostCandidates = 4096;
constexpr size_t kMostRemembered = 1 << 18;
constexpr size_t kMostAccesses = 256;
constexpr uint32_t kWireup = 1;  // The active message with which UCP connects an endpoint.
constexpr uint32_t kReadyToSend = 9;

bool HasInBuffer(const Event& receive, uint32_t address) {
  return receive.bytes != kUnknownBytes && address - receive.key < receive.bytes;
}

}  // namespace

bool LateOperations::Leads(const model::Process& process, uint32_t ucp_endpoint,
                           uint32_t uct_endpoint) const {
  return process.ucp_endpoints[ucp_endpoint].uct_endpoint == uct_endpoint ||
         lanes_.contains({ucp_endpoint, uct_endpoint});
}

// Benchmarks post many receives into one buffer. While they do, an address there names none.
const Event* LateOperations::ReceiveAt(uint32_t address) const {
  if (receives_.size() > kMostCandidates) return nullptr;
  const Event* only = nullptr;
  for (const auto& [id, receive] : receives_) {
    if (HasInBuffer(receive, address) && std::exchange(only, &receive) != nullptr) return nullptr;
  }
  return only;
}

// An endpoint sends in order, so the oldest that fits on the same endpoint is the one. One whose
// endpoint is not known to be the same counts only if there is no other.
const Event* LateOperations::UnsentOf(const model::Process& process, const Event& late) const {
  if (unsent_.size() > kMostCandidates) return nullptr;
  const bool announces =
      process.op(late.op).kind == OpKind::kActiveMessage && late.key == kReadyToSend;
  const Event* oldest = nullptr;
  const Event* other = nullptr;
  size_t others = 0;
  for (const auto& [id, send] : unsent_) {
    if (send.address != late.address ||
        (announces ? static_cast<uint32_t>(send.bytes) : send.key) != late.ucp)
      continue;
    if (!Leads(process, send.endpoint, late.endpoint)) {
      other = &send;
      ++others;
    } else if (oldest == nullptr ||
               std::pair(send.time, send.position) < std::pair(oldest->time, oldest->position)) {
      oldest = &send;
    }
  }
  return oldest != nullptr || others != 1 ? oldest : other;
}

const Event* LateOperations::AccessOf(const model::Process& process, const Event& late) const {
  const Event* only = nullptr;
  for (const Event& access : accesses_) {
    const bool fits = process.op(access.op).kind == process.op(late.op).kind &&
                      late.address - access.address < access.bytes &&
                      Leads(process, access.endpoint, late.endpoint);
    if (fits && std::exchange(only, &access) != nullptr) return nullptr;
  }
  return only;
}

const Event* LateOperations::OwnerOf(const model::Process& process, const Event& late) const {
  if ((late.flags & abi::kClueOfSend) != 0) return UnsentOf(process, late);
  const OpKind kind = process.op(late.op).kind;
  if ((late.flags & abi::kClueOfReceive) != 0) {
    if (const Event* receive = ReceiveAt(late.ucp)) return receive;
    const bool acknowledges = kind == OpKind::kActiveMessage &&
                              !receives_.contains({last_receive_.site, last_receive_.ucp});
    if (acknowledges && last_receive_.op != 0 && HasInBuffer(last_receive_, late.ucp))
      return &last_receive_;
  }
  return kind == OpKind::kPut || kind == OpKind::kGet ? AccessOf(process, late) : nullptr;
}

void LateOperations::NoteUcp(const model::Process& process, const Event& event) {
  const Id id(event.site, event.ucp);
  const OpKind kind = process.op(event.op).kind;
  if (event.Has(kFlagCompletion)) {
    (kind == OpKind::kSend ? unsent_ : receives_).erase(id);
    std::erase_if(accesses_, [&](const Event& access) {
      return kind == OpKind::kEpoch ? event.endpoint == 0 || access.endpoint == event.endpoint
                                    : Id(access.site, access.ucp) == id;
    });
    return;
  }
  last_call_ = event;
  if (!event.Has(kFlagInProgress) || receives_.size() + unsent_.size() >= kMostRemembered) return;
  if (kind == OpKind::kReceive) receives_.emplace(id, event);
  if (kind == OpKind::kSend) unsent_.emplace(id, event);
  if (kind != OpKind::kPut && kind != OpKind::kGet) return;
  if (accesses_.size() == kMostAccesses) accesses_.pop_front();
  accesses_.push_back(event);
}

// Of a UCT operation whose origin is known.
void LateOperations::NoteUse(const model::Process& process, const Event& event) {
  const Id id(event.site, event.ucp);
  if (!event.Has(kFlagLater) && id == Id(last_call_.site, last_call_.ucp) &&
      last_call_.endpoint != 0) {
    lanes_.emplace(last_call_.endpoint, event.endpoint);
  }
  if (process.op(event.op).kind != OpKind::kActiveMessage || event.key != kWireup)
    unsent_.erase(id);
}

void LateOperations::Attribute(const model::Process& process, std::span<Event> events) {
  for (Event& event : events) {
    if (event.layer == Layer::kUcp) {
      NoteUcp(process, event);
      const OpKind kind = process.op(event.op).kind;
      if (kind == OpKind::kSend || kind == OpKind::kReceive) event.key = 0;
    }
    if (event.layer != Layer::kUct) continue;
    if (event.Has(kFlagOriginUnknown)) {
      const Event* owner = OwnerOf(process, event);
      const bool of_receive = (event.flags & abi::kClueOfReceive) != 0;
      if ((event.flags & abi::kClueOfSend) != 0 &&
          process.op(event.op).kind == OpKind::kActiveMessage)
        event.address = 0;
      event.flags &= ~(abi::kClueOfReceive | abi::kClueOfSend);
      event.ucp = 0;
      if (of_receive && owner != &last_receive_)
        last_receive_ = owner != nullptr ? *owner : Event{};
      if (owner == nullptr) continue;
      event.flags = (event.flags & ~kFlagOriginUnknown) | kFlagLater;
      event.site = owner->site;
      event.call = owner->call;
      event.ucp = owner->ucp;
      event.ucp_op = owner->op;
    }
    NoteUse(process, event);
  }
}

}  // namespace uctrace::recorder
