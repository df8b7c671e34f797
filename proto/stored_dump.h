// Between a listed dump and the store's account of it. Link uctrace_remote_proto.
#pragma once

#include "proto/remote.pb.h"
#include "store/store.h"

namespace uctrace::proto {

inline constexpr char kAuthorizationHeader[] = "authorization";
inline constexpr char kMungeScheme[] = "munge ";

inline constexpr size_t kLargestPiece = 1 << 20;
inline constexpr int kMostDumpsPerFetch = 4096;

// Leaves `id`, `uid` and `bytes` to the caller.
StoredDump FromEntry(const store::DumpEntry& entry);

// Its directory is "<trace directory>/<event directory>". Fails for names that the store would not
// give them, and for values out of range.
Result<store::DumpEntry> ToEntry(const StoredDump& dump);

}  // namespace uctrace::proto
