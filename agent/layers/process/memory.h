// Memory for the process layer's notes, and reading memory that may not be there.
#pragma once

#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>

#include "agent/runtime/recording.h"

namespace uctrace::agent::process {

// Rows that count as used from the start. Null if there is no room.
template <typename Row>
Row* TryReserve(abi::Table table, uint32_t count) {
  abi::ChunkHeader* chunk = segment.TryAppend(table, sizeof(Row), count, 0);
  if (chunk == nullptr) return nullptr;
  recorder::Publish(chunk->used, count);
  return recorder::RowsOf<Row>(chunk);
}

// Copies up to the first page that cannot be read, without faulting. Returns how much.
inline size_t TryCopy(void* to, uintptr_t from, size_t size, pid_t pid = getpid()) {
  const iovec local{to, size};
  const iovec remote{reinterpret_cast<void*>(from), size};
  return static_cast<size_t>(
      std::max<int64_t>(syscall(SYS_process_vm_readv, pid, &local, 1, &remote, 1, 0), 0));
}

}  // namespace uctrace::agent::process
