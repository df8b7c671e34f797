#include "symbols/process_image.h"

#include <dwarf.h>

#include <algorithm>
#include <cstring>

#include "symbols/modules.h"

namespace uctrace::symbols {
namespace {

// The start of .eh_frame_hdr in the one form that linkers write and libunwind can search.
struct EhFrameHeader {
  uint8_t version;
  uint8_t pointer_encoding;
  uint8_t count_encoding;
  uint8_t table_encoding;
  int32_t eh_frame;
  uint32_t count;

  bool Searchable() const {
    const int pointer_format = pointer_encoding & 0x0f;
    return version == 1 &&
           (pointer_format == DW_EH_PE_sdata4 || pointer_format == DW_EH_PE_udata4) &&
           count_encoding == DW_EH_PE_udata4 &&
           table_encoding == (DW_EH_PE_datarel | DW_EH_PE_sdata4);
  }
};

constexpr uint64_t kEntryBytes = 8;

}  // namespace

Result<ProcessImage::MappedFile> ProcessImage::Locate(uint64_t address) {
  const int32_t index = FindModule(modules_, address);
  if (index < 0) return Error{"the last frame lies in no known file"};
  const model::Module& module = modules_[index];
  auto entry = files_.find(index);
  if (entry == files_.end()) {
    entry = files_.emplace(index, ElfFile::Open(module.path, module.build_id)).first;
  }
  if (!entry->second) return entry->second.error();
  return MappedFile{entry->second->get(), module.bias};
}

bool ProcessImage::ReadStatic(uint64_t address, std::span<std::byte> out) {
  const Result<MappedFile> place = Locate(address);
  if (!place) return false;
  const std::span<const std::byte> bytes = place->file->BytesAt(address - place->bias);
  if (bytes.empty()) return false;
  const auto rest = std::copy_n(bytes.begin(), std::min(bytes.size(), out.size()), out.begin());
  std::fill(rest, out.end(), std::byte{0});
  return true;
}

bool ProcessImage::IsOutsideCode(uint64_t address) {
  if (FindModule(modules_, address) < 0) return true;
  const Result<MappedFile> place = Locate(address);
  if (!place) return false;
  const GElf_Phdr* segment = place->file->SegmentAt(address - place->bias);
  return !segment || !(segment->p_flags & PF_X);
}

Result<UnwindTable> ProcessImage::TableFor(uint64_t address) {
  const Result<MappedFile> place = Locate(address);
  if (!place) return place.error();
  for (const GElf_Phdr& segment : place->file->segments()) {
    if (segment.p_type != PT_GNU_EH_FRAME) continue;
    const std::span<const std::byte> bytes = place->file->BytesAt(segment.p_vaddr);
    EhFrameHeader header{};
    if (bytes.size() < sizeof header) break;
    std::memcpy(&header, bytes.data(), sizeof header);
    const uint64_t table_bytes = header.count * kEntryBytes;
    if (!header.Searchable() || table_bytes > bytes.size() - sizeof header) break;
    const uint64_t start = place->bias + segment.p_vaddr;
    return UnwindTable{start, start + sizeof header, table_bytes};
  }
  return Error{place->file->path().string() + " has no usable unwind table"};
}

}  // namespace uctrace::symbols
