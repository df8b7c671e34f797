// Messages with one sender, receiver, communicator and tag do not overtake each other, so the n-th
// send belongs to the n-th receive that was posted for it. Each thread counts from its start until
// its first gap, and after its last gap it counts back from the totals.
#include "analysis/link/messages.h"

#include <algorithm>
#include <deque>
#include <map>
#include <set>
#include <tuple>

#include "analysis/state/receive_counts.h"
#include "model/text.h"
#include "recorder/digest.h"

namespace uctrace::analysis {
namespace {

using model::Event;
using model::Process;

// A program may have a tag for each message, or leave its receives to another thread or to
// MPI_Request_free. Past these, its messages get no number.
constexpr size_t kMostRoutes = 1 << 18;
constexpr size_t kMostOpenMessages = 1 << 16;

struct Route {
  uint32_t comm = kNoComm;
  int32_t peer = kNoPeer;
  int32_t tag = kNoTag;

  auto operator<=>(const Route&) const = default;
};

Route RouteOf(const Event& event) { return {event.comm, event.peer, event.tag}; }

Route PostedRouteOf(const Event& event) {
  return {event.comm, event.Has(kFlagAnySource) ? kAnyPeer : event.peer,
          event.Has(kFlagAnyTag) ? kAnyTag : event.tag};
}

bool TakesMessages(const model::Op& op) {
  return op.layer == Layer::kMpi && !op.Has(kTraitMatched) &&
         (op.kind == OpKind::kReceive || op.kind == OpKind::kSendReceive);
}

bool PostsAReceive(const model::Op& op, const Event& event) {
  if (!TakesMessages(op) || !event.Has(kFlagInProgress) || event.Has(kFlagCompletion)) return false;
  return event.Has(kFlagPart) == (op.kind == OpKind::kSendReceive || op.Has(kTraitPersistent));
}

// Whether its message went out, or was taken, is not recorded.
bool IsFailedMessage(const model::Op& op, const Event& event) {
  return event.status != 0 &&
         (TakesMessages(op) || (op.layer == Layer::kMpi && op.kind == OpKind::kSend));
}

bool Cancels(const Process& process) {
  return std::ranges::any_of(process.sites, [&](const model::Site& site) {
    return site.count > 0 && process.op(site.op).name == "MPI_Cancel";
  });
}

// Whether the totals count exactly the messages up to the newest record.
bool TotalsFitRecords(const Process& process) {
  const auto is_of_mpi = [](const model::Failure& one) { return one.layer == Layer::kMpi; };
  // These count a message before a record shows it.
  const auto is_between = [&](const model::Thread& thread) {
    return thread.busy ||
           (thread.inside && thread.call && process.op(thread.call->op).kind == OpKind::kStart);
  };
  return ReceiveCounts(process).Unrecorded() == 0 && !HasLostTags(process) &&
         process.losses[Drop::kChannels] == 0 && process.losses[Drop::kRequests] == 0 &&
         std::ranges::none_of(process.failures, is_of_mpi) &&
         std::ranges::none_of(process.threads, is_between);
}

// Numbers the messages in one stretch of a thread's history, from 1 on each route.
class Stretch {
 public:
  struct Counts {
    uint64_t sent = 0;
    uint64_t received = 0;
    uint64_t numbered = 0;  // Also receives that have not ended, but must have their message.
    uint64_t newest = 0;    // The posting of the last of those.
  };

  // With `cancels`, an open receive may never get a message.
  explicit Stretch(bool cancels) : cancels_(cancels) {}

  // 0 for an event without a number.
  uint64_t Number(const model::Op& op, const Event& event) {
    failed_ |= IsFailedMessage(op, event);
    if (failed_) return 0;
    if (BeginsASend(op, event)) {
      Counts* counts = TryCount(RouteOf(event));
      return counts != nullptr ? ++counts->sent : 0;
    }
    if (PostsAReceive(op, event)) Post(PostedRouteOf(event), event.site, event.call);
    const bool ends = EndsAReceive(op, event);
    if (!TakesMessages(op) || !event.Has(kFlagCompletion)) {
      return ends ? Receive(RouteOf(event), {.posting = ++postings_}) : 0;
    }
    // One that was posted before the stretch belongs to the messages before it.
    const std::optional<Open> open = Close(event);
    return ends && open ? Receive(RouteOf(event), *open) : 0;
  }

  void Post(const Route& route, model::SiteId site, uint32_t call) {
    failed_ |= ++open_count_ > kMostOpenMessages;
    open_[route].push_back({site, call, ++postings_});
  }

  bool IsOpen(const Route& route, model::SiteId site, uint32_t call) const {
    const auto found = open_.find(route);
    return found != open_.end() && std::ranges::any_of(found->second, [&](const Open& open) {
             return open.site == site && open.call == call;
           });
  }

  // Null if it was not counted.
  const Counts* CountsOf(const Route& route) const {
    const auto found = counts_.find(route);
    return found != counts_.end() ? &found->second : nullptr;
  }

  bool failed() const { return failed_; }

 private:
  struct Open {
    model::SiteId site = 0;
    uint32_t call = 0;
    uint64_t posting = 0;
    std::optional<uint64_t> number;  // Once it is counted; 0 if it is in doubt.
  };

  Counts* TryCount(const Route& route) {
    if (counts_.size() >= kMostRoutes && !counts_.contains(route)) return nullptr;
    return &counts_[route];
  }

  std::optional<Open> Close(const Event& event) {
    const auto queue = open_.find(PostedRouteOf(event));
    if (queue == open_.end()) return std::nullopt;
    const auto found = std::ranges::find_if(queue->second, [&](const Open& open) {
      return open.site == event.site && open.call == event.call;
    });
    if (found == queue->second.end()) return std::nullopt;
    const Open open = *found;
    queue->second.erase(found);
    --open_count_;
    if (queue->second.empty()) open_.erase(queue);
    return open;
  }

  bool HasEarlier(const Route& posted, uint64_t posting) const {
    const auto found = open_.find(posted);
    return found != open_.end() && found->second.front().posting < posting;
  }

  // Whether a receive that is still open may or may not have taken a message of the route.
  bool IsInDoubt(const Route& route, uint64_t posting) const {
    return !open_.empty() && (HasEarlier({route.comm, kAnyPeer, route.tag}, posting) ||
                              HasEarlier({route.comm, route.peer, kAnyTag}, posting) ||
                              HasEarlier({route.comm, kAnyPeer, kAnyTag}, posting) ||
                              (cancels_ && HasEarlier(route, posting)));
  }

  uint64_t Receive(const Route& route, const Open& receive) {
    Counts* const known = TryCount(route);
    if (known == nullptr) return 0;
    Counts& counts = *known;
    ++counts.received;
    if (receive.number) return *receive.number;
    const auto count = [&](uint64_t posting) {
      const bool overtaken = posting < counts.newest;
      counts.newest = std::max(counts.newest, posting);
      ++counts.numbered;
      return overtaken ? 0 : counts.numbered;
    };
    if (IsInDoubt(route, receive.posting)) {
      count(receive.posting);
      return 0;
    }
    if (const auto earlier = open_.find(route); earlier != open_.end()) {
      auto open = std::ranges::partition_point(
          earlier->second, [](const Open& one) { return one.number.has_value(); });
      for (; open != earlier->second.end() && open->posting < receive.posting; ++open) {
        open->number = count(open->posting);
      }
    }
    return count(receive.posting);
  }

  bool cancels_;
  bool failed_ = false;
  uint64_t postings_ = 0;
  size_t open_count_ = 0;
  std::map<Route, Counts> counts_;
  std::map<Route, std::deque<Open>> open_;  // By the arguments that they were posted with.
};

}  // namespace

uint64_t DigestOf(const MessageId& id) {
  uint64_t digest = 0;
  for (const uint64_t part :
       {uint64_t{static_cast<uint32_t>(id.sender)}, uint64_t{static_cast<uint32_t>(id.receiver)},
        uint64_t{static_cast<uint32_t>(id.tag)}, id.comm, id.number}) {
    digest = recorder::Mix(recorder::Mix(digest, part), 0);
  }
  return std::max<uint64_t>(digest, 1);
}

class MessageNamer::State {
 public:
  State(const model::Job& job, EventSource& source, ProcessIndex index)
      : process_(job.processes[index]), cancels_(Cancels(process_)) {
    usable_ = IsMpiRank(process_) && process_.losses.malformed == 0 &&
              process_.losses[Drop::kThreads] == 0 && process_.losses[Drop::kCommunicators] == 0;
    threaded_ = std::ranges::count(process_.threads, false, &model::Thread::helper) > 1 &&
                process_.thread_level >= ThreadLevel::kSerialized;
    const bool counts_back = !source.IsWhole(index) && TotalsFitRecords(process_);
    if (usable_ && (counts_back || cancels_)) Survey(source, index, counts_back);
  }

  void Skip(const model::Gap& gap) {
    Thread& thread = ThreadAt(gap.thread);
    thread.first_gap = std::min(thread.first_gap, gap.position);
    // Damage that the survey did not see.
    if (thread.tail && gap.position > thread.tail->after) thread.tail.reset();
  }

  std::optional<MessageId> Name(const Event& event) {
    if (!usable_ || event.layer != Layer::kMpi) return std::nullopt;
    const model::Op& op = process_.op(event.op);
    Thread& thread = ThreadAt(event.thread);
    const bool in_head = event.position < thread.first_gap;
    if (!in_head && (!thread.tail || event.position <= thread.tail->after)) return std::nullopt;
    uint64_t number = (in_head ? thread.head : thread.tail->read).Number(op, event);
    const Route route = RouteOf(event);
    if (number == 0 || route.peer < 0 || route.tag < 0) return std::nullopt;

    const bool sends = BeginsASend(op, event);
    if (sends && cancelled_.contains(route)) return std::nullopt;
    const model::Channel* row =
        threaded_ || !in_head ? FindChannel(process_, route.comm, route.peer, route.tag) : nullptr;
    // Another thread's row for this tag may have been retired.
    if (threaded_ && (row == nullptr || row->several_threads ||
                      FindChannel(process_, route.comm, route.peer, kMergedTags) != nullptr)) {
      return std::nullopt;
    }
    if (!in_head) {
      const std::optional<uint64_t> before = Before(*thread.tail, route, row, sends);
      if (!before) return std::nullopt;
      number += *before;
    }
    const model::Comm* comm = model::FindComm(process_, route.comm);
    if (comm == nullptr || !comm->has_identity) return std::nullopt;
    return MessageId{sends ? process_.rank : route.peer, sends ? route.peer : process_.rank,
                     route.tag, comm->identity, number};
  }

 private:
  // What follows a thread's last gap.
  struct Tail {
    uint64_t after = 0;  // The gap's position.
    Stretch surveyed;
    Stretch read;
  };

  struct Thread {
    Stretch head;
    uint64_t first_gap = UINT64_MAX;
    std::optional<Tail> tail;
  };

  Thread& ThreadAt(uint16_t slot) {
    const auto found = threads_.find(slot);
    if (found != threads_.end()) return found->second;
    return threads_.emplace(slot, Thread{Stretch(cancels_)}).first->second;
  }

  void Survey(EventSource& source, ProcessIndex index, bool counts_back) {
    source.Read(index, [&](std::span<const Event> events, std::span<const model::Gap> gaps) {
      for (const model::Gap& gap : gaps) {
        std::optional<Tail>& tail = ThreadAt(gap.thread).tail;
        if (counts_back && (!tail || tail->after < gap.position)) {
          tail = Tail{gap.position, Stretch(cancels_), Stretch(cancels_)};
        }
      }
      for (const Event& event : events) {
        if (event.layer != Layer::kMpi) continue;
        const model::Op& op = process_.op(event.op);
        if (op.kind == OpKind::kSend && event.Has(kFlagCancelled)) {
          cancelled_.insert(RouteOf(event));
        }
        std::optional<Tail>& tail = ThreadAt(event.thread).tail;
        if (tail && event.position > tail->after) tail->surveyed.Number(op, event);
      }
    });
    // Receives that were posted before a tail and never ended are in no total.
    for (const model::Request& request : process_.requests) {
      std::optional<Tail>& tail = ThreadAt(process_.sites[request.site].thread).tail;
      const Route route{request.comm, request.peer, request.tag};
      if (tail && request.active && TakesMessages(process_.op(request.op)) &&
          !tail->surveyed.IsOpen(route, request.site, request.call)) {
        tail->read.Post(route, request.site, request.call);
      }
    }
  }

  // How many messages of the route came before the tail.
  std::optional<uint64_t> Before(const Tail& tail, const Route& route, const model::Channel* row,
                                 bool sends) const {
    if (row == nullptr || tail.surveyed.failed()) return std::nullopt;
    const auto uncertain = [&](int32_t peer, int32_t tag) {
      const model::Channel* posted = FindChannel(process_, route.comm, peer, tag);
      return posted != nullptr && posted->uncertain;
    };
    if (!sends && (row->uncertain || uncertain(kAnyPeer, route.tag) ||
                   uncertain(route.peer, kAnyTag) || uncertain(kAnyPeer, kAnyTag))) {
      return std::nullopt;
    }
    const Stretch::Counts* seen = tail.surveyed.CountsOf(route);
    if (seen == nullptr) return std::nullopt;
    const uint64_t total = sends ? row->sends : row->received;
    const uint64_t in_tail = sends ? seen->sent : seen->received;
    return total >= in_tail ? std::optional(total - in_tail) : std::nullopt;
  }

  const Process& process_;
  const bool cancels_;
  bool usable_ = false;
  bool threaded_ = false;  // Several threads may share a route, and then in no known order.
  std::set<Route> cancelled_;
  std::map<uint16_t, Thread> threads_;
};

MessageNamer::MessageNamer(const model::Job& job, EventSource& source, ProcessIndex process)
    : state_(std::make_unique<State>(job, source, process)) {}

MessageNamer::~MessageNamer() = default;

void MessageNamer::Skip(const model::Gap& gap) { state_->Skip(gap); }

std::optional<MessageId> MessageNamer::Name(const Event& event) { return state_->Name(event); }

}  // namespace uctrace::analysis
