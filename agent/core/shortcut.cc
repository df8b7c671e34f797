#include "agent/core/shortcut.h"

#include "agent/core/thread.h"

namespace uctrace::agent {

constinit std::atomic<uint64_t> handle_epoch{1};
constinit Shortcut no_shortcut;
[[gnu::tls_model("initial-exec")]] constinit thread_local ShortcutState shortcut{
    &no_shortcut, Stage::kOff, &no_shortcut};

void LeaveShortcut(uint64_t received) {
  const Stage stage = std::exchange(shortcut.stage, Stage::kOff);
  if (stage == Stage::kOff) return;
  Thread& thread = *current_thread;
  Shortcut& taken = *shortcut.taken;
  const abi::Record& call = thread.row->call;
  thread.reusable_time = stage <= Stage::kInUcp ? call.time : 0;
  abi::FoldedRecord& folded = taken.record;
  folded.call = call.call;
  if (stage < Stage::kInUcp) return;

  folded.time = call.time;
  folded.ucp = ++thread.ucp_calls;
  taken.uct_operations = thread.uct_operations;
  if (stage >= Stage::kUctDone && folded.is_send()) {
    thread.ring.Append(folded.Uct());
    ++thread.uct_operations;
  }
  if (stage < Stage::kUcpDone) {
    thread.scope = {{folded.site, folded.call, folded.ucp, folded.ucp_op}};
    thread.early.request = nullptr;
    return;
  }

  abi::Record done = folded.Ucp();
  if (folded.is_send()) {
    recorder::Store(thread.row->send_progress, SendProgress::kDone);
  } else {
    done.bytes = received;
  }
  thread.AppendInner(done, *taken.ucp_totals);
}

}  // namespace uctrace::agent
