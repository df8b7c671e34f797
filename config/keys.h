// Every key of the settings file.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "config/settings.h"

namespace uctrace::config {

// Takes a value in its written form: a string without its quotes, a number or a boolean.
using Setter = std::function<Status(std::string_view text)>;

// By dotted name, such as "aging.user.max_jobs". The setters write to `settings`.
std::map<std::string, Setter> KeysOf(Settings& settings);

}  // namespace uctrace::config
