// Transports such as cma copy straight between two ranks' buffers. If one of those is gone, it is
// the copier that fails, so this notes whose it was.
#include <sys/uio.h>

#include <cerrno>

#include "agent/layers/process/libc.h"
#include "agent/layers/process/memory.h"
#include "recorder/clock.h"

namespace uctrace::agent::process {
namespace {

using Copy = ssize_t(pid_t, const iovec*, size_t, const iovec*, size_t, size_t);
constinit Libc<Copy> next_read("process_vm_readv"), next_write("process_vm_writev");

[[gnu::constructor]] void Resolve() { ResolveAll(next_read, next_write); }

// A copy that gets anywhere returns a short count, so it is a first byte that was bad.
[[gnu::noinline]] void NoteBadCopy(pid_t pid, const iovec* local, const iovec* remote) {
  iovec own{};
  iovec other{};
  char byte = 0;
  const auto address = [](const void* pointer) { return reinterpret_cast<uintptr_t>(pointer); };
  if (IsRecordedProcess() && pid != getpid() && TryCopy(&own, address(local), sizeof own) != 0 &&
      TryCopy(&other, address(remote), sizeof other) != 0) {
    const bool theirs = TryCopy(&byte, address(other.iov_base), 1, pid) == 0;
    abi::Header& header = segment.header();
    // A process that is being torn down has no addresses at all, and that is another error.
    if (!theirs || errno == EFAULT) {
      recorder::Store(header.bad_copy_pid, theirs ? pid : getpid());
      recorder::Store(header.bad_copy_address, address(theirs ? other.iov_base : own.iov_base));
      recorder::Publish(header.bad_copy_time, recorder::ReadTicks(header.clock));
    }
  }
  errno = EFAULT;
}

}  // namespace

// UCX tests its right to copy with one vector for both sides, and expects that to fail.
#define UCTRACE_COPY(symbol, next)                                                         \
  UCTRACE_INTERPOSE(ssize_t, symbol,                                                       \
                    (pid_t pid, const iovec* local, size_t locals, const iovec* remote,    \
                     size_t remotes, size_t flags)) {                                      \
    const ssize_t result = (*(next))(pid, local, locals, remote, remotes, flags);          \
    if (result < 0 && errno == EFAULT && local != remote) NoteBadCopy(pid, local, remote); \
    return result;                                                                         \
  }
UCTRACE_COPY(process_vm_readv, next_read)
UCTRACE_COPY(process_vm_writev, next_write)

}  // namespace uctrace::agent::process
