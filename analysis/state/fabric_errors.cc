#include "analysis/state/fabric_errors.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <string>

#include "model/text.h"

namespace uctrace::analysis {
namespace {

struct Wording {
  std::string_view words;
  std::string_view reason;
  bool is_timeout;
};

// A receiver that was "not ready" has answered, so that retry count is not among these.
constexpr auto kWordings = std::to_array<Wording>({
    {"ransport retry count exceeded", "retry count exceeded", true},    // mlx5
    {"ransport retry counter exceeded", "retry count exceeded", true},  // verbs
    {"failed: Connection timed out", "connection timed out", true},
    {"failed: No route to host", "no route to host", true},
    {"failed: Network is unreachable", "network is unreachable", true},
    {"Endpoint timeout", "connection lost", false},
    {"Connection reset by", "connection lost", false},
});

bool Says(std::string_view text, std::string_view words) { return text.find(words) != text.npos; }

}  // namespace

std::optional<FabricError> FabricErrorOf(const model::Failure& failure) {
  if (model::IsOtherLayer(failure.layer)) return std::nullopt;
  for (const Wording& wording : kWordings) {
    // MPI also passes on what a file system or its launcher said.
    if (wording.is_timeout && !model::IsUcx(failure.layer)) continue;
    if (Says(failure.text, wording.words)) {
      return FabricError{wording.reason, failure.time, wording.is_timeout};
    }
  }
  return std::nullopt;
}

std::optional<FabricError> FirstFabricError(const model::Process& process) {
  for (const model::Failure& failure : process.failures) {
    if (const std::optional<FabricError> error = FabricErrorOf(failure)) return error;
  }
  if (process.fault && process.fault->signal == SIGABRT &&
      Says(process.err.text, "Fatal: UD endpoint") &&
      Says(process.err.text, "unhandled timeout error")) {
    return FabricError{"UD timeout", process.fault->time, true};
  }
  // Drivers have many words for what fails on a port that is down.
  const auto first = std::ranges::find_if(process.failures, model::IsUcx, &model::Failure::layer);
  const auto is_on_dead_port = [&](const model::UctEndpoint& endpoint) {
    const model::Port* port = FindPort(process, process.interfaces[endpoint.interface]).second;
    return endpoint.error != 0 && port != nullptr && port->IsDown();
  };
  if (first != process.failures.end() &&
      std::ranges::any_of(process.uct_endpoints, is_on_dead_port)) {
    return FabricError{"port down", first->time, true};
  }
  return std::nullopt;
}

bool IsSocketError(const model::Failure& failure) {
  return model::IsUcx(failure.layer) && failure.text.starts_with("tcp_ep") &&
         Says(failure.text, "Input/output error");
}

bool IsPortEvent(const model::Failure& failure) {
  return failure.text.starts_with("IB Async event") && Says(failure.text, " on port ");
}

std::pair<const model::Adapter*, const model::Port*> FindPort(const model::Process& process,
                                                              const model::Interface& interface) {
  for (const model::Adapter& adapter : process.dump.hardware.adapters) {
    for (const model::Port& port : adapter.ports) {
      const std::string suffix = port.number == 0 ? "" : ":" + std::to_string(port.number);
      if (adapter.name + suffix == interface.device) return {&adapter, &port};
    }
  }
  return {};
}

bool IsPortDown(const model::Process& process, const model::Interface& interface) {
  if (const model::Port* port = FindPort(process, interface).second; port && port->IsDown())
    return true;
  const size_t colon = interface.device.rfind(':');
  if (colon == std::string::npos) return false;
  const auto event = [&](const char* state) {
    return fmt::format("IB Async event on {}: port {} on port {}",
                       interface.device.substr(0, colon), state,
                       interface.device.substr(colon + 1));
  };
  const std::string down = event("error");
  const std::string up = event("active");
  // A port's return is only a warning, which is in the output and not among the failures.
  for (const std::string* text : {&process.out.text, &process.err.text}) {
    const size_t went = text->rfind(down);
    const size_t came = text->rfind(up);
    if (came != std::string::npos) return went != std::string::npos && went > came;
    if (went != std::string::npos) return true;
  }
  return std::ranges::any_of(process.failures,
                             [&](const model::Failure& one) { return Says(one.text, down); });
}

bool IsNetwork(const model::Interface& interface) {
  constexpr std::array kPrefixes = {"tcp", "rc_", "ud_", "dc_", "srd", "ugni"};
  return std::ranges::any_of(
      kPrefixes, [&](const char* prefix) { return interface.transport.starts_with(prefix); });
}

bool IsTimeout(const model::Interface& interface, int32_t status) {
  // Over TCP, UCX 1.13 also calls it a timeout when the peer has just died.
  return status != 0 && interface.transport != "tcp" &&
         model::UcsStatusName(status) == "UCS_ERR_ENDPOINT_TIMEOUT";
}

}  // namespace uctrace::analysis
