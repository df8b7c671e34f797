#include <new>

#include "model/text.h"
#include "recorder/digest.h"
#include "store/format/dump_section.h"
#include "store/format/gpu_files.h"
#include "store/format/layout.h"
#include "store/format/manifest.h"
#include "store/format/section_file.h"
#include "store/format/shortened.h"
#include "store/format/snapshot_sections.h"
#include "store/format/texts.h"
#include "store/store.h"
#include "store/trace/attach.h"
#include "store/write/host_notes.h"
#include "store/write/staging.h"

namespace uctrace::store {
namespace {

namespace fs = std::filesystem;

constexpr int kNameAttempts = 1000;
constexpr uint64_t kCompactRecords = 128;
constexpr model::DurationNs kMicrosecond = 1000;

Error Unwritable(const fs::path& work_path, const Error& cause) {
  return Within("cannot write to the work path " + model::Printable(work_path.native()), cause);
}

Result<Staging> StageIn(const fs::path& work_path) {
  if (work_path.empty()) return Error{"its name is empty"};
  return Staging::Create(work_path / kTracesFolder);
}

// A `file` of no layer is a compact dump's, and gets all records.
Result<std::string> EncodeFile(const recorder::Snapshot& snapshot, const model::Process& process,
                               const RecordFile& file) {
  const Packing packing = file.layer == Layer::kNone ? Packing::kTight : Packing::kFast;
  std::vector<Section> sections;
  if (file.layer == kStoredLayers.front() || file.layer == Layer::kNone) {
    sections.push_back({SectionKind::kDump, EncodeDumpSection(process)});
    sections.push_back({SectionKind::kTables, EncodeTables(snapshot, packing)});
    if (std::string output = EncodeOutput(process); !output.empty()) {
      sections.push_back({SectionKind::kOutput, std::move(output)});
    }
  }
  if (file.layer == Layer::kNone) sections.push_back({SectionKind::kCompact});
  sections.push_back({SectionKind::kRecords, EncodeRecords(snapshot, *process.ops, file)});
  const uint64_t dump_id =
      recorder::DigestBytes(&snapshot.taken, sizeof snapshot.taken,
                            snapshot.header.start.realtime_ns + snapshot.header.pid);
  return EncodeSectionFile(dump_id, sections, packing);
}

Status AddRecords(const recorder::Snapshot& snapshot, const model::Process& process,
                  const RecordFile& file, Staging& staging) {
  const Result<std::string> bytes = EncodeFile(snapshot, process, file);
  const Status added = bytes ? staging.Add(file.BinaryName(), *bytes) : bytes.error();
  return added ? staging.Add(file.TextName(), RecordText(process, file)) : added;
}

Status AddFiles(const recorder::Snapshot& snapshot, const model::Process& process,
                std::string_view maps, Staging& staging) {
  for (const RecordFile& file : RecordFilesOf(snapshot)) {
    if (Status added = AddRecords(snapshot, process, file, staging); !added) return added;
  }
  if (process.dump.kind == model::DumpKind::kStackcore) {
    Status added = staging.Add(StackcoreFileName(process), StackcoreText(process, maps));
    if (!added) return added;
  }
  for (const auto& [name, text] : GpuFiles(process)) {
    if (Status added = staging.Add(name, text); !added) return added;
  }
  return staging.Add(kManifestFile, ManifestText(process));
}

// `fill` adds the files.
template <typename Fill>
Result<fs::path> TryPublish(const fs::path& work_path, const model::Process& process,
                            const Fill& fill) try {
  Result<Staging> staging = StageIn(work_path);
  if (!staging) return staging.error();
  if (const Status added = fill(*staging); !added) return added.error();
  if (const Status synced = staging->Sync(); !synced) return synced.error();
  const fs::path trace = work_path / kTracesFolder / TraceDirectoryName(process);
  NoteTrace(work_path, trace.filename());
  for (int attempt = 0; attempt < kNameAttempts; ++attempt) {
    fs::path target =
        trace / EventDirectoryName(process, process.dump.time + attempt * kMicrosecond);
    const Result<bool> moved = staging->TryMoveTo(target);
    if (!moved) return moved.error();
    if (*moved) return target;
  }
  return SystemError(EEXIST);
} catch (const std::bad_alloc&) {
  return Error{"not enough memory to encode the dump", ErrorCode::kNoMemory};
}

Status TryWrite(const fs::path& work_path) {
  // First, since they may be what fills the disk.
  if (!work_path.empty()) RemoveStaleStagings(work_path / kTracesFolder);
  Result<Staging> staging = StageIn(work_path);
  if (!staging) return staging.error();
  // A full disk still takes an empty directory.
  return staging->Add(kManifestFile, std::string(4096, ' '));
}

}  // namespace

Result<fs::path> Publish(const fs::path& work_path, const recorder::Snapshot& snapshot,
                         const model::Process& process, std::string_view maps) {
  Result<fs::path> directory = TryPublish(work_path, process, [&](Staging& staging) {
    return AddFiles(snapshot, process, maps, staging);
  });
  return directory ? directory : Unwritable(work_path, directory.error());
}

Result<fs::path> PublishCompactly(const fs::path& work_path, const recorder::Snapshot& snapshot,
                                  model::Process& process) {
  Result<fs::path> directory = TryPublish(work_path, process, [&](Staging& staging) {
    const recorder::Snapshot last =
        Shortened(snapshot, kCompactRecords,
                  [](size_t /*index*/, const recorder::Chunk& ring) { return ring.header.used; });
    process.losses.overwritten = 0;
    for (const recorder::Chunk& chunk : last.chunks) {
      if (!abi::IsObjectRing(chunk.header)) process.losses.overwritten += chunk.first_position;
    }
    const Result<std::string> bytes = EncodeFile(last, process, {.layer = Layer::kNone});
    const Status added =
        bytes ? staging.Add(BinaryFileName(kStoredLayers.front()), *bytes) : bytes.error();
    return added ? staging.Add(kManifestFile, ManifestText(process)) : added;
  });
  return directory ? directory : Unwritable(work_path, directory.error());
}

Result<fs::path> PublishWithTrace(const fs::path& work_path, const recorder::Snapshot& snapshot,
                                  model::Process& process, std::string_view maps,
                                  const fs::path& growing) {
  Result<fs::path> directory = TryPublish(work_path, process, [&](Staging& staging) {
    return AddFiles(AttachTrace(growing, snapshot, staging, process), process, maps, staging);
  });
  return directory ? directory : Unwritable(work_path, directory.error());
}

Status CheckWritable(const fs::path& work_path) {
  if (const Status written = TryWrite(work_path); !written) {
    return Unwritable(work_path, written.error());
  }
  return Ok{};
}

}  // namespace uctrace::store
