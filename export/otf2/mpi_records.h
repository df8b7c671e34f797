// The records inside the regions of one rank's MPI calls: messages, requests, collectives,
// one-sided operations and file access.
#pragma once

#include <map>
#include <optional>
#include <tuple>

#include "export/feed.h"
#include "export/otf2/calls.h"
#include "export/otf2/comms.h"
#include "export/otf2/location.h"

namespace uctrace::exports::otf2 {

class MpiRecords {
 public:
  MpiRecords(const model::Job& job, ProcessIndex index, Comms& comms)
      : process_(job.processes[index]), index_(index), comms_(comms) {}

  // A call gets these two just inside its Enter and Leave, and a part gets both at once.
  void Begin(Location& at, const Item& item, const CallClass& call);
  void End(Location& at, const Item& item, const CallClass& call);

  void Complete(Location& at, const Item& completion, const CallClass& call);

  // How many ends of messages were written.
  uint64_t placed() const { return placed_; }

 private:
  struct Envelope {
    uint32_t peer;
    OTF2_CommRef comm;
  };
  struct Collective {
    OTF2_CommRef comm;
    uint32_t root;
    uint64_t sent;
    uint64_t received;
  };
  // The call's number and site, and the communicator, peer and tag as it was posted.
  using RequestKey = std::tuple<uint32_t, model::SiteId, uint32_t, int32_t, int32_t>;

  static RequestKey KeyOf(const model::Event& event);
  uint64_t OpenRequest(const model::Event& event);
  std::optional<uint64_t> CloseRequest(const model::Event& completion);

  std::optional<Envelope> EnvelopeOf(const model::Event& event);
  void Send(Location& at, const Item& item);
  void Receive(Location& at, const model::Event& event, std::optional<uint64_t> request);

  std::optional<Collective> CollectiveOf(const Item& item, const CallClass& call);
  void BeginCollective(Location& at, const Item& item, const CallClass& call);
  void EndCollective(Location& at, const Item& item, const CallClass& call);

  void AccessWindow(Location& at, const Item& item, const CallClass& call);
  void CompleteAccesses(Location& at, const model::Event& event);
  void BeginFileAccess(Location& at, const Item& item, const CallClass& call);
  void EndFileAccess(Location& at, const model::Event& event, std::optional<uint64_t> request);

  const model::Process& process_;
  const ProcessIndex index_;
  Comms& comms_;
  uint64_t placed_ = 0;
  uint64_t last_id_ = 0;
  std::multimap<RequestKey, uint64_t> requests_;
  // The open one-sided operations on a window and target share an id, as one call completes them.
  std::map<std::pair<uint32_t, int32_t>, uint64_t> accesses_;
};

}  // namespace uctrace::exports::otf2
