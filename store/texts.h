// The files of a dump that are for people.
#pragma once

#include <string>
#include <string_view>

#include "model/process.h"

namespace uctrace::store {

// One layer's newest records and its errors. Every line begins with a time.
std::string RecordText(const model::Process& process, Layer layer);

std::string StackcoreText(const model::Process& process, std::string_view maps);

}  // namespace uctrace::store
