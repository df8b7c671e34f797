// The files of a dump that are for people.
#pragma once

#include <string>
#include <string_view>

#include "model/process.h"
#include "store/format/record_files.h"

namespace uctrace::store {

// The .bin file has all of them. Text is many times larger, and slow to write.
inline constexpr size_t kRecordsInText = 1000;

// One file's newest records, and its layer's errors. Every line begins with a time.
std::string RecordText(const model::Process& process, const RecordFile& file);

std::string StackcoreText(const model::Process& process, std::string_view maps);

}  // namespace uctrace::store
