// An event directory on its way into a work path. Nothing in the pieces is trusted.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <set>
#include <string>

#include "model/result.h"

namespace uctrace::proto {
class Piece;
}

namespace uctrace::jobs {

// It grows in a hidden directory, which outlasts this object so that a later one can go on.
class IncomingDump {
 public:
  // `place` is "<trace directory>/<event directory>". It may grow to `bytes` and no further.
  IncomingDump(const std::filesystem::path& work_path, const std::string& place, uint64_t bytes);
  IncomingDump(IncomingDump&&) noexcept;
  ~IncomingDump();

  bool IsInPlace() const;

  // The sizes of the files that earlier attempts have left.
  std::map<std::string, uint64_t> Remains() const;

  // Returns the bytes written, and takes the room that they need out of `allowance`.
  Result<uint64_t> Add(const proto::Piece& piece, uint64_t& allowance);
  uint64_t size() const { return size_; }
  bool intact() const { return intact_; }  // Each file has matched its checksum.

  // With `whole`, it must have all its bytes.
  Status Publish(bool whole);
  void Discard();

  // Instead of pieces: publishes the files of a directory on this node.
  Status CopyFrom(const std::filesystem::path& directory);

 private:
  struct OpenFile;

  Status Open(const std::string& name, uint64_t offset);
  Error Unwritable(const Error& cause) const;

  std::filesystem::path target_;
  std::filesystem::path hidden_;
  uint64_t bytes_;
  uint64_t size_ = 0;
  bool intact_ = true;
  std::set<std::string> names_;
  std::unique_ptr<OpenFile> file_;
};

// Of the files in a directory.
uint64_t BytesIn(const std::filesystem::path& directory);

}  // namespace uctrace::jobs
