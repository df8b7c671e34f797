#include "analysis/totals/time_use.h"

#include <fmt/core.h>

#include <charconv>
#include <map>

#include "model/bounds.h"
#include "model/facts.h"
#include "model/text.h"

namespace uctrace::analysis {
namespace {

bool IsStartOrEnd(const model::Op& op) {
  return op.kind == OpKind::kInit || op.kind == OpKind::kFinalize;
}

uint16_t MainThread(const model::Process& process) {
  std::map<uint16_t, double> times;
  for (const model::Site& site : process.sites) {
    const model::Op& op = process.op(site.op);
    if (op.layer != Layer::kMpi) continue;
    times[site.thread] += IsStartOrEnd(op) ? 0 : static_cast<double>(site.time);
  }
  const auto most = std::ranges::max_element(times, {}, [](auto& entry) { return entry.second; });
  return most == times.end() ? 0 : most->first;
}

model::TimeNs EndOf(const model::Process& process, const model::Thread* thread) {
  if (thread == nullptr) return MpiStartOf(process);
  // An open run of polls is already in its sites' totals.
  return std::max(LastCallTime(*thread), thread->polls.empty() ? 0 : thread->poll_time);
}

void NoteRequests(const model::Op& op, TimeUse& use) {
  if (!op.Has(kTraitNonblocking) && !op.Has(kTraitPersistent)) return;
  (op.kind == OpKind::kCollective ? use.starts_collectives : use.starts_messages) = true;
}

}  // namespace

model::TimeNs MpiStartOf(const model::Process& process) {
  const std::string_view text = process.Fact(fact::kMpiDelay);
  uint64_t delay = 0;
  std::from_chars(text.begin(), text.end(), delay);
  return BoundedNs(process.start_time + BoundedNs(delay));
}

model::TimeNs LastCallTime(const model::Thread& thread) {
  const bool entered = thread.inside && thread.call && thread.polls.empty();
  return std::max(thread.left_time, entered ? thread.call->time : 0);
}

TimeUse TimeUseOf(const model::Process& process) {
  TimeUse use = {.thread = MainThread(process)};
  const auto thread = std::ranges::find(process.threads, use.thread, &model::Thread::slot);
  if (thread != process.threads.end()) use.state = &*thread;
  use.run = static_cast<double>(EndOf(process, use.state) - MpiStartOf(process));
  double waited = 0;
  for (const model::Site& site : process.sites) {
    const model::Op& op = process.op(site.op);
    if (op.layer != Layer::kMpi) continue;
    const auto time = static_cast<double>(site.time);
    NoteRequests(op, use);
    if (site.thread != use.thread && op.kind != OpKind::kInit) continue;
    use.fruitless_polls += site.fruitless;
    if (IsStartOrEnd(op)) {
      use.run -= time;
    } else if (op.kind != OpKind::kFileIo && op.kind != OpKind::kLocal) {
      waited += time;
    }
    if (op.kind == OpKind::kWait) use.in_requests += time;
    if (op.kind == OpKind::kSend || op.kind == OpKind::kReceive ||
        op.kind == OpKind::kSendReceive || op.kind == OpKind::kProbe) {
      use.in_messages += time;
    }
  }
  use.run = std::max(use.run, waited);
  use.work = use.run - waited;
  const model::DurationNs longest = use.state == nullptr ? 0 : use.state->longest_outside;
  use.steady_work = std::max(0.0, use.work - static_cast<double>(longest));
  return use;
}

std::string TimeSpentText(double ns) {
  return model::DurationText(static_cast<int64_t>(std::clamp<double>(ns, 0, kMaxNs)));
}

std::string ShareText(double part, double whole) {
  return fmt::format("{:.0f}%", whole > 0 ? std::clamp(100 * part / whole, 0.0, 100.0) : 0);
}

}  // namespace uctrace::analysis
