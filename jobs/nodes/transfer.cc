#include "jobs/nodes/transfer.h"

#include <algorithm>
#include <mutex>

#include "jobs/nodes/incoming_dump.h"
#include "jobs/observer.h"
#include "proto/remote.pb.h"

namespace uctrace::jobs {
namespace {

// More would share this host's link so thinly that each seemed silent.
constexpr size_t kMostTransfersAtOnce = 32;
constexpr size_t kDumpsPerCall = 1024;
constexpr int kAttempts = 3;

struct Wish {
  const std::string* place;
  const Offer* offer;
  uint64_t counted = 0;  // Towards the progress progress.
};

// What one node is to send.
class NodeTransfer {
 public:
  NodeTransfer(Node& node, const TransferOptions& options, Progress* progress)
      : node_(node), options_(options), progress_(progress), allowance_(options.most_per_node) {}

  // A dump that fails its checksum is fetched anew, and a broken connection is made again.
  Status Run(std::vector<Wish> wishes) {
    Status status = Ok{};
    for (int attempt = 0; attempt < kAttempts && !wishes.empty(); ++attempt) {
      std::vector<Wish> again;
      status = Ok{};
      for (size_t first = 0; first < wishes.size(); first += kDumpsPerCall) {
        const size_t end = std::min(wishes.size(), first + kDumpsPerCall);
        waiting_.assign(wishes.begin() + first, wishes.begin() + end);
        if (status) status = FetchWaiting(again);
        again.insert(again.end(), waiting_.begin(), waiting_.end());
      }
      wishes = std::move(again);
      if (!status && !node_.client().disconnected()) break;
    }
    if (status && !wishes.empty()) node_.Complain("a dump fails its checksum each time it is sent");
    if (status || result_.bytes == 0) return status;
    return Error{"the transfer stopped: " + status.error().message};
  }

  Transferred& result() { return result_; }

 private:
  IncomingDump Prepare(const Wish& wish) const {
    return {options_.work_path, *wish.place, wish.offer->bytes};
  }

  Status FetchWaiting(std::vector<Wish>& again) {
    proto::FetchRequest request;
    request.set_only_tables(options_.only_tables);
    request.set_accept_zstd(true);
    for (const Wish& wish : waiting_) {
      proto::FetchRequest::Wanted& wanted = *request.add_dumps();
      wanted.set_id(wish.offer->id);
      for (const auto& [name, size] : Prepare(wish).Remains())
        (*wanted.mutable_have())[name] = size;
    }
    Status status = node_.client().Fetch(request, [&](const proto::Piece& piece) {
      Status taken = Take(piece, again);
      // What came before a bad piece deserves no more trust than that.
      if (!taken && dump_) dump_->Discard();
      return taken;
    });
    dump_.reset();
    if (status && !waiting_.empty()) return Error{"it sent fewer dumps than it was asked for"};
    return status;
  }

  Status Take(const proto::Piece& piece, std::vector<Wish>& again) {
    if (waiting_.empty() || piece.dump() != waiting_.front().offer->id) {
      return Error{"it sent a dump that it was not asked for"};
    }
    Wish& wish = waiting_.front();
    if (!dump_) dump_.emplace(Prepare(wish));
    if (!piece.error().empty()) {
      node_.Complain("it cannot send a dump: " + Quoted(piece.error()));
      dump_->Discard();
    } else {
      if (Status added = Add(piece, wish); !added || !piece.ends_dump()) return added;
      if (dump_->intact()) {
        if (Status published = dump_->Publish(!options_.only_tables); !published) return published;
        result_.in_place.insert(*wish.place);
      } else {
        dump_->Discard();
        again.push_back(wish);
      }
    }
    dump_.reset();
    waiting_.pop_front();
    return Ok{};
  }

  Status Add(const proto::Piece& piece, Wish& wish) {
    if (piece.file().empty() && piece.ends_dump()) return Ok{};
    const Result<uint64_t> written = dump_->Add(piece, allowance_);
    if (!written) return written.error();
    result_.bytes += *written;
    result_.bytes_sent += piece.data().size();
    if (progress_ != nullptr && dump_->size() > wish.counted) {
      progress_->Advance(dump_->size() - std::exchange(wish.counted, dump_->size()));
    }
    return Ok{};
  }

  Node& node_;
  const TransferOptions& options_;
  Progress* progress_;
  uint64_t allowance_;
  std::deque<Wish> waiting_;          // Of the current call.
  std::optional<IncomingDump> dump_;  // The first of them.
  Transferred result_;
};

// Gives each node the dumps for which it is the next to be tried. False if there are none.
bool TransferOnce(Cluster& cluster, const std::vector<std::vector<Wish>>& wishes,
                  const TransferOptions& options, Transferred& all) {
  uint64_t total = 0;
  for (const std::vector<Wish>& some : wishes) {
    for (const Wish& wish : some) total += std::min(wish.offer->bytes, options.most_per_node);
  }
  std::unique_ptr<Progress> progress;
  std::mutex mutex;
  const auto work = [&](Node& node) {
    NodeTransfer transfer(node, options, progress.get());
    Status status = transfer.Run(wishes[node.index()]);
    const std::lock_guard lock(mutex);
    all.in_place.merge(transfer.result().in_place);
    all.bytes += transfer.result().bytes;
    all.bytes_sent += transfer.result().bytes_sent;
    return status;
  };
  if (std::ranges::all_of(wishes, &std::vector<Wish>::empty)) return false;
  if (options.only_tables) {
    cluster.Ask("Fetching", work);
  } else {
    progress = BeginProgress("Fetching", total, Progress::Unit::kBytes);
    cluster.ForEach(kMostTransfersAtOnce, work);
  }
  return true;
}

}  // namespace

Transferred Transfer(Cluster& cluster, const Offers& offers, const std::vector<std::string>& wanted,
                     const TransferOptions& options) {
  Transferred all;
  for (const std::string& place : wanted) {
    if (!IncomingDump(options.work_path, place, offers.at(place).front().bytes).IsInPlace())
      continue;
    all.in_place.insert(place);
    ++all.already_there;
  }
  std::vector<size_t> tried(wanted.size());
  for (bool more = true; more;) {
    std::vector<std::vector<Wish>> wishes(cluster.size());
    for (size_t i = 0; i < wanted.size(); ++i) {
      const std::vector<Offer>& its = offers.at(wanted[i]);
      while (tried[i] < its.size() && cluster.node(its[tried[i]].node).given_up()) ++tried[i];
      if (tried[i] == its.size() || all.in_place.contains(wanted[i])) continue;
      const Offer& offer = its[tried[i]++];
      wishes[offer.node].push_back({&wanted[i], &offer});
    }
    more = TransferOnce(cluster, wishes, options, all);
  }
  return all;
}

}  // namespace uctrace::jobs
