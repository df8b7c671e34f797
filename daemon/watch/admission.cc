#include "daemon/watch/admission.h"

#include <fmt/core.h>

#include <algorithm>

#include "model/text.h"

namespace uctrace::daemon {
namespace {

// For commands, beside what a `run` around each process needs.
constexpr uint64_t kSpare = 64;
// The process's connection, its `run`'s, and that `run`'s pidfd.
constexpr uint64_t kDescriptorsPerProcess = 3;
constexpr os::Clock::duration kMinute = std::chrono::minutes(1);
constexpr uint64_t kRemoteCallsPerMinute = 1200;
// A user's, and the node's is so many times that.
constexpr uint64_t kRemoteCallsAtOnce = 16;
constexpr uint64_t kReadersAtOnce = 8;
constexpr uint64_t kRemoteUsersAtOnce = 4;

uint64_t LimitOf(const config::Allowance& allowance, bool of_node, Resource resource) {
  if (resource >= Resource::kRemoteCalls) {
    return (resource == Resource::kReaders ? kReadersAtOnce : kRemoteCallsAtOnce) *
           (of_node ? kRemoteUsersAtOnce : 1);
  }
  if (resource == Resource::kSegmentBytes) return allowance.max_segment_bytes;
  const uint64_t processes = allowance.max_processes;
  if (resource == Resource::kProcesses || processes == 0) return processes;
  return processes * (resource == Resource::kDescriptors ? kDescriptorsPerProcess : 1) + kSpare;
}

os::Clock::time_point PaidWithOneMore(os::Clock::time_point paid_until, uint64_t per_minute,
                                      os::Clock::time_point now) {
  if (per_minute == 0) return now;
  return std::max(paid_until, now) + kMinute / static_cast<int64_t>(per_minute);
}

Error Refusal(std::string_view scope, Resource resource, uint64_t limit) {
  if (resource >= Resource::kRemoteCalls) {
    return {fmt::format("the {} has reached the limit of {} {} at a time", scope, limit,
                        resource == Resource::kReaders ? "listings and streams" : "calls")};
  }
  constexpr std::array kNouns = {"recorded process", "", "open descriptor", "open request"};
  const bool bytes = resource == Resource::kSegmentBytes;
  const std::string_view noun = kNouns[static_cast<size_t>(resource)];
  return {
      fmt::format("the {0} has reached the limit of {1} (limits.{0}.{2})", scope,
                  bytes ? model::SizeText(limit) + " in segments" : model::CountText(limit, noun),
                  bytes ? "max_segment_bytes" : "max_processes")};
}

}  // namespace

void Admission::Share::Resize(uint64_t amount) {
  const std::lock_guard lock(admission_.mutex_);
  for (Account* account : {&admission_.users_[uid_], &admission_.node_}) {
    account->held[static_cast<size_t>(resource_)] += amount - amount_;
  }
  amount_ = amount;
}

void Admission::SetLimits(const config::Limits& limits) {
  const std::lock_guard lock(mutex_);
  limits_ = limits;
}

// What one user holds beyond their limit, as by segments that grew, must keep no other out.
uint64_t Admission::CountedOnNode(Resource resource) const {
  const uint64_t limit = LimitOf(limits_.user, /*of_node=*/false, resource);
  uint64_t sum = 0;
  for (const auto& [uid, user] : users_) {
    sum += std::min(user.held[static_cast<size_t>(resource)], limit == 0 ? UINT64_MAX : limit);
  }
  return sum;
}

Result<Admission::Ticket> Admission::Take(uint32_t uid, Resource resource, uint64_t amount) {
  const Ticket ticket = std::make_shared<Share>(*this, uid, resource);
  const auto index = static_cast<size_t>(resource);
  const std::lock_guard lock(mutex_);
  Account& user = users_[uid];
  // The administrator must be able to ask a daemon that users have filled.
  const auto exempt = [&](const Account* account) {
    return uid == 0 && resource >= Resource::kDescriptors &&
           (resource < Resource::kRemoteCalls || account == &node_);
  };
  for (const auto& [scope, account, allowance] :
       {std::tuple("user", &user, limits_.user), std::tuple("node", &node_, limits_.node)}) {
    const uint64_t limit = LimitOf(allowance, account == &node_, resource);
    const uint64_t held = account == &node_ ? CountedOnNode(resource) : account->held[index];
    if (!exempt(account) && limit != 0 && held + amount > limit) {
      return Refusal(scope, resource, limit);
    }
  }
  user.held[index] += amount;
  node_.held[index] += amount;
  ticket->amount_ = amount;
  return ticket;
}

Admission::Ticket Admission::TakeAnyway(uint32_t uid, Resource resource, uint64_t amount) {
  Ticket ticket = std::make_shared<Share>(*this, uid, resource);
  ticket->Resize(amount);
  return ticket;
}

Status Admission::TakeDump(uint32_t uid, os::Clock::time_point now) {
  const std::lock_guard lock(mutex_);
  const std::array scopes = {std::tuple("user", &users_[uid], limits_.user.max_dumps_per_minute),
                             std::tuple("node", &node_, limits_.node.max_dumps_per_minute)};
  for (const auto& [scope, account, rate] : scopes) {
    if (PaidWithOneMore(account->dumps_paid_until, rate, now) <= now + kMinute) continue;
    return Error{fmt::format(
        "the {0} has reached the limit of {1} a minute (limits.{0}.max_dumps_per_minute)", scope,
        model::CountText(rate, "dump"))};
  }
  for (const auto& [scope, account, rate] : scopes) {
    account->dumps_paid_until = PaidWithOneMore(account->dumps_paid_until, rate, now);
  }
  return Ok{};
}

Status Admission::TakeRemoteCall(uint32_t uid, os::Clock::time_point now) {
  const std::lock_guard lock(mutex_);
  os::Clock::time_point& paid_until = users_[uid].calls_paid_until;
  const os::Clock::time_point next = PaidWithOneMore(paid_until, kRemoteCallsPerMinute, now);
  if (next > now + kMinute) {
    return Error{
        fmt::format("the user has reached the limit of {} calls a minute", kRemoteCallsPerMinute)};
  }
  paid_until = next;
  return Ok{};
}

uint64_t Admission::Total(Resource resource) {
  const std::lock_guard lock(mutex_);
  return node_.held[static_cast<size_t>(resource)];
}

}  // namespace uctrace::daemon
