// The formats that a job can be exported in. docs/export.md says what each holds.
#pragma once

#include <string>

#include "export/feed.h"
#include "model/result.h"
#include "os/output_file.h"

namespace uctrace::exports {

// These stop early once the file has failed, and leave it to the caller to finish it.
Tally WriteCsv(const Input& input, os::OutputFile& file);
Tally WritePerfetto(const Input& input, os::OutputFile& file);
Tally WriteChromeJson(const Input& input, os::OutputFile& file);

struct Otf2Archive {
  Tally tally;
  std::string anchor;  // The file that tools open.
  uint64_t bytes = 0;
};

// `name` is the anchor if it ends in .otf2, and else a folder to hold traces.otf2.
Result<Otf2Archive> WriteOtf2(const Input& input, const std::string& name);

}  // namespace uctrace::exports
