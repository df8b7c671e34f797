#include "symbols/elf_file.h"

#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <link.h>
#include <sys/auxv.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

namespace uctrace::symbols {
namespace {

Error SystemError(const std::filesystem::path& path) {
  if (errno == ENOENT) return {path.string() + " is missing"};
  return {path.string() + " cannot be read: " + std::generic_category().message(errno)};
}

std::string OrNone(const std::string& build_id) { return build_id.empty() ? "none" : build_id; }

int root_directory = -1;

std::string Locate(const std::filesystem::path& path) {
  const std::string below = "/proc/self/fd/" + std::to_string(root_directory) + path.native();
  return root_directory >= 0 && path.is_absolute() && access(below.c_str(), F_OK) == 0
             ? below
             : path.native();
}

}  // namespace

void LookFirstBelow(int root_fd) { root_directory = root_fd; }

std::string BuildIdText(const void* bytes, size_t size) {
  constexpr char kDigits[] = "0123456789abcdef";
  std::string text;
  for (const uint8_t byte : std::span(static_cast<const uint8_t*>(bytes), size)) {
    text += kDigits[byte >> 4];
    text += kDigits[byte & 15];
  }
  return text;
}

Result<std::unique_ptr<ElfFile>> ElfFile::Open(const std::filesystem::path& path) {
  [[maybe_unused]] static const unsigned version = elf_version(EV_CURRENT);
  std::unique_ptr<ElfFile> file(new ElfFile);
  file->path_ = path;
  const bool vdso = path == kVdso || path == "linux-vdso.so.1";  // The loader's name for it.
  if (const Status opened = vdso ? file->CopyVdso() : file->Map(); !opened) return opened.error();

  size_t count = 0;
  if (elf_kind(file->elf_) != ELF_K_ELF || elf_getphdrnum(file->elf_, &count) != 0) {
    return Error{path.string() + " is not an ELF file"};
  }
  for (size_t i = 0; i < count; ++i) {
    GElf_Phdr segment;
    if (!gelf_getphdr(file->elf_, static_cast<int>(i), &segment)) break;
    file->segments_.push_back(segment);
  }
  const void* id = nullptr;
  if (const ssize_t size = dwelf_elf_gnu_build_id(file->elf_, &id); size > 0) {
    file->build_id_ = BuildIdText(id, size);
  }
  return file;
}

Result<std::unique_ptr<ElfFile>> ElfFile::Open(const std::filesystem::path& path,
                                               const std::string& build_id) {
  auto file = Open(path);
  if (!file || (*file)->build_id() == build_id) return file;
  return Error{path.string() + " is not the file that ran: its build id is " +
               OrNone((*file)->build_id()) + " instead of " + OrNone(build_id)};
}

ElfFile::~ElfFile() { elf_end(elf_); }

Status ElfFile::Map() {
  const Error irregular{path_.string() + " is not a regular file"};
  const std::string located = Locate(path_);
  if (stat(located.c_str(), &status_) != 0) return SystemError(path_);
  if (!S_ISREG(status_.st_mode)) return irregular;

  // The path may name something else by now.
  const int fd = open(located.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
  if (fd < 0) return SystemError(path_);
  const bool regular = fstat(fd, &status_) == 0 && S_ISREG(status_.st_mode);
  if (regular) {
    elf_ = elf_begin(fd, ELF_C_READ_MMAP, nullptr);
    elf_cntl(elf_, ELF_C_FDDONE);
  }
  close(fd);
  if (!regular) return irregular;
  return Ok{};
}

Status ElfFile::CopyVdso() {
  const auto* start = reinterpret_cast<const char*>(getauxval(AT_SYSINFO_EHDR));
  if (!start) return Error{"this kernel has no vDSO"};
  // Its section headers come last.
  const auto* header = reinterpret_cast<const ElfW(Ehdr)*>(start);
  image_.assign(start, start + header->e_shoff + size_t{header->e_shnum} * header->e_shentsize);
  elf_ = elf_memory(image_.data(), image_.size());
  return Ok{};
}

std::span<const std::byte> ElfFile::bytes() const {
  size_t size = 0;
  const char* start = elf_rawfile(elf_, &size);
  return {reinterpret_cast<const std::byte*>(start), start ? size : 0};
}

Elf_Scn* ElfFile::FindSection(std::string_view name) const {
  size_t names = 0;
  if (elf_getshdrstrndx(elf_, &names) != 0) return nullptr;
  for (Elf_Scn* section = nullptr; (section = elf_nextscn(elf_, section));) {
    GElf_Shdr header;
    if (!gelf_getshdr(section, &header) || header.sh_type == SHT_NOBITS) continue;
    const char* found = elf_strptr(elf_, names, header.sh_name);
    if (found && name == found) return section;
  }
  return nullptr;
}

const GElf_Phdr* ElfFile::SegmentAt(uint64_t address) const {
  for (const GElf_Phdr& segment : segments_) {
    if (segment.p_type == PT_LOAD && address - segment.p_vaddr < segment.p_filesz) return &segment;
  }
  return nullptr;
}

std::span<const std::byte> ElfFile::BytesAt(uint64_t address) const {
  const GElf_Phdr* segment = SegmentAt(address);
  if (!segment) return {};
  const std::span<const std::byte> file = bytes();
  const uint64_t skipped = address - segment->p_vaddr;
  const uint64_t offset = segment->p_offset + skipped;
  if (offset >= file.size()) return {};
  return file.subspan(offset, std::min(segment->p_filesz - skipped, file.size() - offset));
}

bool ElfFile::Changed() const {
  if (!image_.empty()) return false;
  struct stat now {};
  return stat(Locate(path_).c_str(), &now) != 0 || now.st_ino != status_.st_ino ||
         now.st_size != status_.st_size || now.st_mtim.tv_sec != status_.st_mtim.tv_sec ||
         now.st_mtim.tv_nsec != status_.st_mtim.tv_nsec;
}

}  // namespace uctrace::symbols
