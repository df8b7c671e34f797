#include "store/write/empty_run.h"

#include <sys/stat.h>

#include <cstdlib>
#include <tuple>

#include "os/replace_file.h"
#include "store/file.h"

namespace uctrace::store {
namespace {

constexpr char kFile[] = ".empty_run";

}  // namespace

void NoteEmptyRun(const std::filesystem::path& work_path, model::TimeNs start) {
  std::ignore = os::ReplaceFile(work_path / kFile, std::to_string(start), S_IRUSR | S_IWUSR);
}

model::TimeNs LastEmptyRun(const std::filesystem::path& work_path) {
  constexpr uint64_t kMostDigits = 19;
  const Result<File> file = File::OpenToRead(work_path / kFile);
  const auto text = file ? file->Read(0, std::min(file->size(), kMostDigits)) : file.error();
  return text ? std::strtoll(text->c_str(), nullptr, 10) : 0;
}

}  // namespace uctrace::store
