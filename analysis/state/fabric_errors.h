// What UCX's errors say about the network.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <utility>

#include "model/process.h"

namespace uctrace::analysis {

struct FabricError {
  std::string_view reason;  // "retry count exceeded"
  model::TimeNs time = 0;   // By the process's own clock.
  // The peer had been silent for a while. Else its death an instant before reads the same.
  bool is_timeout = false;
};

// Empty unless the failure says that a peer did not answer, or that a connection was lost.
std::optional<FabricError> FabricErrorOf(const model::Failure& failure);

// Of those on record. It also finds the error with which UCX aborts without logging it.
std::optional<FabricError> FirstFabricError(const model::Process& process);

// UCX words a lost route and a bad buffer alike.
bool IsSocketError(const model::Failure& failure);

bool IsPortEvent(const model::Failure& failure);

// As the dump found it. Both are null if it did not.
std::pair<const model::Adapter*, const model::Port*> FindPort(const model::Process& process,
                                                              const model::Interface& interface);

// Whether the dump found the interface's port down, or the last that UCX said of it is that.
bool IsPortDown(const model::Process& process, const model::Interface& interface);

bool IsNetwork(const model::Interface& interface);

// Whether an endpoint's status means that its peer had been silent for a while.
bool IsTimeout(const model::Interface& interface, int32_t status);

}  // namespace uctrace::analysis
