// How each message travelled, and which UCT operations stand behind each MPI call.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "analysis/event_source.h"

namespace uctrace::analysis {

enum class Protocol : uint8_t { kUnknown, kEager, kRendezvous };

std::string_view Name(Protocol protocol);  // "unknown", "eager", "rendezvous"

// A kind of UCT operation on one interface. Both are null if it is unknown.
struct Path {
  const model::Interface* interface = nullptr;
  const model::Op* op = nullptr;

  bool operator==(const Path&) const = default;
};

// One tag or active message that UCP was given, by the application or from inside a collective.
struct Transmission {
  model::Event send;  // The UCP call.
  // By the handler that its first packet names. Unknown if no packet is on record as its own.
  Protocol protocol = Protocol::kUnknown;
  Path path;  // What carried its data. Where the receiver fetched them, it is the receiver's.
};

bool IsTransmission(const model::Op& op, const model::Event& event);

// Follows one process's events in bounded memory. `take` gets each transmission once, when its
// protocol and path are known, so not in the order of time.
class ProtocolTracker {
 public:
  using Take = std::function<void(const Transmission&)>;

  ProtocolTracker(const model::Job& job, const Links& links, ProcessIndex process, Take take);

  void Add(const model::Event& event);
  void Finish();

 private:
  enum class Packet : uint8_t { kOther, kEager, kReadyToSend, kRendezvousData };
  using Key = std::pair<uint32_t, uint16_t>;  // The UCP operation's number, and its thread.
  struct Open {
    Transmission transmission;
    uint32_t announced_on = 0;  // The endpoint of a "ready to send" that no data has followed.
  };

  Key KeyOf(const model::Event& event) const;
  Packet PacketOf(const model::Event& event) const;
  void Begin(const model::Event& send);
  void Observe(const model::Event& operation);
  void Close(std::map<Key, Open>::iterator open);
  std::optional<Path> FetchedOver(uint32_t endpoint, bool on_gpu) const;  // Empty if never.

  const model::Job& job_;
  const Links& links_;
  const ProcessIndex index_;
  const model::Process& process_;
  const Take take_;
  std::vector<Packet> packet_of_op_;
  std::map<uint32_t, Packet> packet_of_id_;
  std::map<Key, Open> open_;
  std::optional<Key> returned_;  // An open one that was complete when its call returned.
  std::map<std::pair<uint32_t, bool>, std::optional<Path>> fetched_over_;
};

// Sums over the events that are kept, which after a wrapped ring are not all. They add up over
// processes and compare between jobs. A name is empty where it is unknown.
struct ProtocolTotals {
  struct MessageKind {
    std::string call;  // "MPI_Allreduce"
    Protocol protocol = Protocol::kUnknown;
    std::string transport;

    auto operator<=>(const MessageKind&) const = default;
  };
  struct OperationKind {
    std::string call;  // The call that it is known to serve.
    std::string op;    // "uct_ep_am_bcopy"
    std::string handler;
    std::string transport;

    auto operator<=>(const OperationKind&) const = default;
  };
  struct Sum {
    uint64_t count = 0;
    uint64_t bytes = 0;
    uint64_t smallest = kUnknownBytes;  // Stays so if no size is known.
    uint64_t largest = 0;
  };

  std::map<MessageKind, Sum> messages;
  std::map<OperationKind, Sum> operations;
};

// Reads the process once, and adds to `totals`.
void CountProtocols(const model::Job& job, const Links& links, EventSource& source,
                    ProcessIndex process, ProtocolTotals& totals);

}  // namespace uctrace::analysis
