// What each user, and all together, may ask of a daemon. No I/O. Any thread may call it.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string_view>

#include "config/settings.h"
#include "os/fd.h"

namespace uctrace::daemon {

enum class Resource : uint8_t {
  kProcesses,
  kSegmentBytes,
  kDescriptors,  // Connections, callers of BeginRun, and unwatched segments being dumped.
  kCalls,        // Each has a thread.
  kRemoteCalls,  // Over TCP, but for those that have a reader.
  kReaders,
};

class Admission {
 public:
  // An amount of a resource, which is given back with the last copy of the Ticket.
  class Share {
   public:
    Share(Admission& admission, uint32_t uid, Resource resource)
        : admission_(admission), uid_(uid), resource_(resource) {}
    Share(const Share&) = delete;
    Share& operator=(const Share&) = delete;
    ~Share() { Resize(0); }

    // Never refused: what a user holds beyond a limit counts against their next request.
    void Resize(uint64_t amount);

   private:
    friend class Admission;
    Admission& admission_;
    const uint32_t uid_;
    const Resource resource_;
    uint64_t amount_ = 0;
  };
  using Ticket = std::shared_ptr<Share>;

  void SetLimits(const config::Limits& limits);

  // The errors name the limit.
  Result<Ticket> Take(uint32_t uid, Resource resource, uint64_t amount = 1);
  Status TakeDump(uint32_t uid, os::Clock::time_point now);
  Status TakeRemoteCall(uint32_t uid, os::Clock::time_point now);

  // For what was admitted by an earlier daemon.
  Ticket TakeAnyway(uint32_t uid, Resource resource, uint64_t amount = 1);

  uint64_t Total(Resource resource);

 private:
  struct Account {
    std::array<uint64_t, 6> held{};  // By Resource.
    // Each dump moves it on by its part of a minute. It is never more than a minute ahead.
    os::Clock::time_point dumps_paid_until;
    os::Clock::time_point calls_paid_until;  // Likewise.
  };

  uint64_t CountedOnNode(Resource resource) const;

  std::mutex mutex_;
  config::Limits limits_;
  Account node_;
  std::map<uint32_t, Account> users_;
};

}  // namespace uctrace::daemon
