#include "store/trace/attach.h"

#include <unistd.h>

#include <algorithm>
#include <chrono>

#include "recorder/units.h"
#include "store/format/layout.h"
#include "store/format/shortened.h"
#include "store/trace/blocks.h"

namespace uctrace::store {
namespace {

namespace fs = std::filesystem;
using recorder::Chunk;
using recorder::Snapshot;

constexpr uint64_t kSmallRing = recorder::kBufferSize.otherwise / sizeof(abi::Record);
constexpr std::chrono::seconds kLongestCopy{10};
constexpr uint64_t kCopyPiece = 1 << 20;

// For another file system, or one without hard links. Returns how many bytes there was time for.
Result<uint64_t> Copy(const File& from, uint64_t bytes, const fs::path& to) {
  const auto deadline = std::chrono::steady_clock::now() + kLongestCopy;
  Result<File> copy = File::Create(to, "");
  if (!copy) return copy.error();
  while (copy->size() < bytes && std::chrono::steady_clock::now() < deadline) {
    const auto piece = from.Read(copy->size(), std::min(kCopyPiece, bytes - copy->size()));
    const Status added = piece ? copy->Append(*piece) : piece.error();
    if (!added) {
      unlink(to.c_str());
      return added.error();
    }
  }
  return copy->size();
}

Progress Add(const fs::path& growing, const fs::path& place, model::Process& process) {
  const Result<File> file = File::OpenToRead(growing);
  if (!file) return {};
  Progress progress = FindProgress(*file, file->size(), process.start_time);
  if (progress.bytes == 0 || link(growing.c_str(), place.c_str()) == 0) return progress;
  const Result<uint64_t> copied = Copy(*file, progress.bytes, place);
  if (copied && *copied == progress.bytes) return progress;
  process.dump.notes.push_back(copied ? "the trace is cut short: copying it took too long"
                                      : "no trace: cannot copy it: " + copied.error().message);
  return copied ? FindProgress(*file, *copied, process.start_time) : Progress{};
}

}  // namespace

Snapshot AttachTrace(const fs::path& growing, const Snapshot& snapshot, Staging& staging,
                     model::Process& process) {
  const Progress progress = Add(growing, staging.path() / kTraceFile, process);
  model::TraceSummary summary{.bytes = progress.bytes, .at_limit = progress.at_limit};
  Snapshot rest = Shortened(snapshot, kSmallRing, [&](size_t index, const Chunk& ring) {
    const uint64_t first = ring.first_position;
    const RingProgress done =
        index < progress.rings.size() ? progress.rings[index] : RingProgress{};
    const uint64_t in_both = done.next - std::clamp(first, done.whole_since, done.next);
    const uint64_t older = std::min(done.kept - std::min(in_both, done.kept), first);
    summary.records += older + ring.size();
    summary.missing += ring.header.used - older - ring.size();
    return done.whole_since <= first ? std::max(first, done.next) : first;
  });
  process.dump.trace = summary;
  process.losses.overwritten = summary.missing;
  return rest;
}

}  // namespace uctrace::store
