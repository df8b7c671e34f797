#include "agent/mpi/shortcuts.h"

#include <algorithm>
#include <tuple>

#include "agent/core/daemon_link.h"
#include "agent/mpi/errors.h"
#include "agent/mpi/point_to_point.h"
#include "recorder/digest.h"

namespace uctrace::agent::mpi {
namespace {

constexpr uint32_t kShortcutCap = 4096;
constexpr int kLongestStride = 255;
// A timed call that took longer, about a microsecond, stands for no others.
constexpr uint64_t kQuickTicks = 2048;

Shortcut* Lookup(const ThreadState& state, const Shortcut::Key& key, uint64_t& digest) {
  using recorder::Mix;
  const uint64_t sized = key.datatype << 16 ^ static_cast<uint32_t>(key.count);
  digest = Mix(Mix(key.comm, sized), PeerAndTag({0, 0, IntOf(key.peer), IntOf(key.tag)}));
  return state.shortcuts.Find(reinterpret_cast<uintptr_t>(key.return_address), digest);
}

void TakeSample(Shortcut& taken, uint64_t ticks) {
  const bool quick = ticks <= kQuickTicks;
  if (quick) taken.estimate = static_cast<uint32_t>(ticks);
  taken.stride = static_cast<int16_t>(quick ? std::min(2 * taken.stride + 1, kLongestStride) : 0);
  taken.untimed = taken.stride;
}

}  // namespace

Shortcut* FindShortcut(Thread& thread, const Shortcut::Key& key) {
  if (thread.mpi->shortcuts.size() == 0 || !IsIdle(*thread.row)) return nullptr;
  uint64_t digest = 0;
  Shortcut* found = Lookup(*thread.mpi, key, digest);
  if (found == nullptr || !Fits(*found, key)) return nullptr;
  if (shortcut.taken != &no_shortcut) shortcut.taken->successor = found;
  shortcut.thread = &thread;
  shortcut.row = thread.row;
  return found;
}

void LearnShortcut(Thread& thread, Site& site, const Shortcut::Key& key) {
  ThreadState& state = *thread.mpi;
  const Route& route = site.route;
  const abi::Record& record = thread.row->call;
  if (route.epoch == 0 || route.flags != 0 || record.bytes > UINT32_MAX ||
      thread.clock != abi::Clock::kCycles || cuda::IsInUse()) {
    return;
  }
  uint64_t digest = 0;
  Shortcut* learned = Lookup(state, key, digest);
  if (learned == nullptr) {
    if (state.shortcuts.size() >= kShortcutCap || !state.shortcuts.TryMakeRoom() ||
        (learned = TryNew<Shortcut>()) == nullptr) {
      return;
    }
    state.shortcuts.Add(reinterpret_cast<uintptr_t>(key.return_address), digest, learned);
  }
  const bool sends = kOps[record.op].kind == OpKind::kSend;
  const auto size = static_cast<uint32_t>(record.bytes);
  *learned = {.key = key,
              .epoch = route.epoch,
              .successor = learned->successor,
              .record = {.op = record.op,
                         .flags = abi::kRecordFolded,
                         .ucp_op = IdOf(sends ? Op::ucp_tag_send_nbx : Op::ucp_tag_recv_nbx),
                         .uct_op = IdOf(sends ? Op::uct_ep_am_short : Op::kNone),
                         .site = record.site,
                         .bytes = size,
                         .comm = route.comm,
                         .peer = route.peer,
                         .tag = route.tag,
                         .extra = sends ? 0 : size},
              .site_row = site.row,
              .channel = route.channel,
              .site = &site};
}

std::optional<std::array<Word, 7>> ShortcutArguments(const Thread& thread) {
  const Shortcut& taken = *shortcut.taken;
  if (taken.record.call != thread.calls) return std::nullopt;
  const Shortcut::Key& key = taken.key;
  const Word buffer = PointerOf<const ShortcutFrame>(thread.frame)->buffer;
  return std::array<Word, 7>{buffer, key.count, key.datatype, key.peer, key.tag, key.comm};
}

int FinishOrdinarily(const ShortcutFrame& frame, int result) {
  Thread* thread = current_thread;
  // An error handler has made calls of its own, which settled this one.
  if (thread == nullptr || thread->frame != reinterpret_cast<uintptr_t>(&frame)) {
    if (thread != nullptr && result != 0) RequestDump();
    return result;
  }
  Shortcut& taken = *shortcut.taken;
  const bool sends = taken.record.is_send();
  Call call(*thread, *taken.site);
  std::ignore = call.Return();
  if (result == 0 && shortcut.stage == Stage::kUcpDone && taken.untimed < 0) {
    TakeSample(taken, call.Duration());
  }
  LeaveShortcut(sends || result != 0 ? kUnknownBytes : library.StatusAt(frame.status_at).bytes);
  const auto arguments = result != 0 ? ShortcutArguments(*thread) : std::nullopt;
  // The process may have begun to use CUDA since the shortcut was learned.
  if (cuda::IsDriverLoaded()) MarkBuffer(*thread, call.record(), frame.buffer, taken.key.datatype);
  if (sends) {
    if (IsOnCuda(call.record())) CountGpuSend(*thread->mpi, call.record(), taken.channel->sends);
    if (result != 0) TakeBackSend(*thread->mpi, *taken.channel, call.record());
    Leave(call, result);
  } else {
    LeaveReceive(call, *taken.channel, taken.key.comm, frame.status_at, result);
  }
  if (arguments)
    NoteErrorReturn(*thread, static_cast<Op>(taken.record.op), arguments->data(), result);
  return result;
}

}  // namespace uctrace::agent::mpi
