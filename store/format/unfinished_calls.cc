#include "store/format/unfinished_calls.h"

#include <algorithm>

#include "store/format/layout.h"

namespace uctrace::store {

void EndAtDeath(const model::Process& process, model::Event& event) {
  if (!event.Has(kFlagUnfinished) || !process.dump.death) return;
  model::TimeNs end = process.dump.death->time;
  if (end == 0) {
    const model::Fault* fault = FatalFault(process);
    end = fault != nullptr ? fault->time : process.exit_time;
  }
  event.duration = std::clamp<model::DurationNs>(end - event.time, 0, event.duration);
}

void EndCallsAtDeath(model::Process& process) {
  for (model::Event& event : process.events) EndAtDeath(process, event);
  for (model::Thread& thread : process.threads) {
    if (thread.call) EndAtDeath(process, *thread.call);
    if (thread.receive) EndAtDeath(process, *thread.receive);
  }
}

}  // namespace uctrace::store
