// An OTF2 archive that is being written, with libotf2's memory bounded and its errors kept.
#pragma once

#include <otf2/otf2.h>

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>

#include "model/result.h"

namespace uctrace::exports::otf2 {

inline constexpr char kArchiveName[] = "traces";
inline constexpr char kCreator[] = "uctrace-ctl export";  // Followed by the version.

// The first failure sticks, and Close gives it. One exists at a time.
class Archive {
 public:
  // `processes` bounds the members of a group.
  Archive(const std::filesystem::path& folder, const std::string& description, size_t processes);
  ~Archive();
  Archive(const Archive&) = delete;
  Archive& operator=(const Archive&) = delete;

  bool failed() const { return error_.has_value(); }

  // Every call into libotf2 goes through this: after a failed write, it would free a buffer twice.
  template <typename Function, typename... Arguments>
  void Call(Function function, Arguments... arguments) {
    if (!failed()) Check(function(arguments...));
  }

  // With one of OTF2_GlobalDefWriter_Write*. What a definition refers to must come before it.
  template <typename Function, typename... Arguments>
  void Define(Function function, Arguments... arguments) {
    Call(function, definitions_, arguments...);
  }

  OTF2_StringRef String(std::string_view text);
  OTF2_StringRef PassingString(std::string_view text);  // It is not remembered.

  // A location holds a descriptor and memory only between these. The second counts its events.
  OTF2_EvtWriter* OpenLocation(OTF2_LocationRef location);
  uint64_t CloseLocation(OTF2_LocationRef location, OTF2_EvtWriter* writer);

  Status Close();

 private:
  void Check(OTF2_ErrorCode code);

  OTF2_Archive* archive_ = nullptr;
  OTF2_GlobalDefWriter* definitions_ = nullptr;
  std::unordered_map<std::string, OTF2_StringRef> strings_;
  OTF2_StringRef next_string_ = 0;
  std::optional<Error> error_;
};

}  // namespace uctrace::exports::otf2
