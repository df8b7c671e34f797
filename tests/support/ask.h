// A command's answer as JSON. Apart from product.h because nlohmann's header is slow to compile.
#pragma once

#include <nlohmann/json.hpp>
#include <sstream>
#include <stdexcept>

#include "tests/support/product.h"

namespace uctrace::test {

// uctrace-ctl ARGUMENTS... --format json. Throws unless it exits 0 and prints JSON.
inline nlohmann::json Ask(const Argv& arguments, const CommandOptions& options = {}) {
  const Outcome outcome = Ctl(Concat({arguments, {"--format", "json"}}), options);
  if (!outcome.ok()) {
    std::ostringstream message;
    message << "uctrace-ctl " << arguments.at(0) << ": " << outcome;
    throw std::runtime_error(message.str());
  }
  return nlohmann::json::parse(outcome.out);
}

}  // namespace uctrace::test
