#include "export/otf2/archive.h"

#include <fmt/format.h>
#include <algorithm>
#include <utility>
#include <vector>

namespace uctrace::exports::otf2 {
namespace {

constexpr uint64_t kBytesPerMember = 10;

struct Chunk {
  std::vector<char> bytes;
  bool taken = false;
};

// Each file gets one chunk. Refused another, libotf2 writes that one out and gives it back.
void* TakeChunk(void* /*user*/, OTF2_FileType /*type*/, OTF2_LocationRef /*location*/, void** held,
                uint64_t size) {
  if (*held == nullptr) *held = new Chunk{std::vector<char>(size)};
  Chunk& chunk = *static_cast<Chunk*>(*held);
  return std::exchange(chunk.taken, true) ? nullptr : chunk.bytes.data();
}

void ReturnChunk(void* /*user*/, OTF2_FileType /*type*/, OTF2_LocationRef /*location*/, void** held,
                 bool final) {
  if (*held != nullptr) static_cast<Chunk*>(*held)->taken = false;
  if (final) delete static_cast<Chunk*>(std::exchange(*held, nullptr));
}

OTF2_FlushType AlwaysFlush(void* /*user*/, OTF2_FileType /*type*/, OTF2_LocationRef /*location*/,
                           void* /*caller*/, bool /*final*/) {
  return OTF2_FLUSH;
}

constexpr OTF2_MemoryCallbacks kAllocator = {TakeChunk, ReturnChunk};
constexpr OTF2_FlushCallbacks kFlush = {AlwaysFlush, nullptr};  // So flushes leave no records.

}  // namespace

Archive::Archive(const std::filesystem::path& folder, const std::string& description,
                 size_t processes) {
  // A write that fails while a file is closed is told only to this.
  OTF2_Error_RegisterCallback(
      [](void* self, const char*, uint64_t, const char*, OTF2_ErrorCode code, const char*,
         va_list) {
        static_cast<Archive*>(self)->Check(code);
        return code;
      },
      this);
  // A definition must fit into a chunk.
  const uint64_t definition_chunk =
      std::clamp(processes * kBytesPerMember, OTF2_CHUNK_SIZE_MIN, OTF2_CHUNK_SIZE_MAX);
  archive_ =
      OTF2_Archive_Open(folder.c_str(), kArchiveName, OTF2_FILEMODE_WRITE, OTF2_CHUNK_SIZE_MIN,
                        definition_chunk, OTF2_SUBSTRATE_POSIX, OTF2_COMPRESSION_NONE);
  Call(OTF2_Archive_SetFlushCallbacks, archive_, &kFlush, nullptr);
  Call(OTF2_Archive_SetMemoryCallbacks, archive_, &kAllocator, nullptr);
  Call(OTF2_Archive_SetSerialCollectiveCallbacks, archive_);
  Call(OTF2_Archive_SetCreator, archive_, fmt::format("{} " UCTRACE_VERSION, kCreator).c_str());
  Call(OTF2_Archive_SetDescription, archive_, description.c_str());
  Call(OTF2_Archive_OpenEvtFiles, archive_);
  Call(OTF2_Archive_OpenDefFiles, archive_);
  if (!failed()) definitions_ = OTF2_Archive_GetGlobalDefWriter(archive_);
  String("");
}

// An archive that was not closed is abandoned, as closing would write to it.
Archive::~Archive() { OTF2_Error_RegisterCallback(nullptr, nullptr); }

void Archive::Check(OTF2_ErrorCode code) {
  // Warnings are below OTF2_SUCCESS.
  if (code > OTF2_SUCCESS && !failed()) error_ = Error{OTF2_Error_GetDescription(code)};
}

OTF2_StringRef Archive::String(std::string_view text) {
  const auto [entry, fresh] = strings_.try_emplace(std::string(text));
  if (fresh) entry->second = PassingString(text);
  return entry->second;
}

OTF2_StringRef Archive::PassingString(std::string_view text) {
  Define(OTF2_GlobalDefWriter_WriteString, next_string_, std::string(text).c_str());
  return next_string_++;
}

OTF2_EvtWriter* Archive::OpenLocation(OTF2_LocationRef location) {
  return failed() ? nullptr : OTF2_Archive_GetEvtWriter(archive_, location);
}

uint64_t Archive::CloseLocation(OTF2_LocationRef location, OTF2_EvtWriter* writer) {
  uint64_t events = 0;
  Call(OTF2_EvtWriter_GetNumberOfEvents, writer, &events);
  Call(OTF2_Archive_CloseEvtWriter, archive_, writer);
  // Readers expect a file of local definitions, even an empty one.
  if (!failed()) {
    Call(OTF2_Archive_CloseDefWriter, archive_, OTF2_Archive_GetDefWriter(archive_, location));
  }
  return events;
}

Status Archive::Close() {
  Call(OTF2_Archive_CloseEvtFiles, archive_);
  Call(OTF2_Archive_CloseDefFiles, archive_);
  Call(OTF2_Archive_Close, archive_);
  if (error_) return *error_;
  return Ok{};
}

}  // namespace uctrace::exports::otf2
