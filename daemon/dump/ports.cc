#include "daemon/dump/ports.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <span>

#include "os/deadline.h"

namespace uctrace::daemon {
namespace {

// InfiniBand's own, then those of mlx5 and of Soft-RoCE.
constexpr std::array kRdmaErrorCounters = {"counters/symbol_error",
                                           "counters/link_error_recovery",
                                           "counters/link_downed",
                                           "counters/port_rcv_errors",
                                           "counters/port_rcv_remote_physical_errors",
                                           "counters/port_xmit_discards",
                                           "counters/local_link_integrity_errors",
                                           "counters/excessive_buffer_overrun_errors",
                                           "hw_counters/local_ack_timeout_err",
                                           "hw_counters/packet_seq_err",
                                           "hw_counters/req_cqe_error",
                                           "hw_counters/resp_cqe_error",
                                           "hw_counters/out_of_buffer",
                                           "hw_counters/link_downed",
                                           "hw_counters/retry_exceeded_err",
                                           "hw_counters/completer_retry_err",
                                           "hw_counters/send_err"};
constexpr std::array kInterfaceErrorCounters = {"carrier_down_count", "statistics/rx_errors",
                                                "statistics/tx_errors", "statistics/rx_dropped",
                                                "statistics/tx_dropped"};

// "ACTIVE" of "4: ACTIVE".
std::string LastWordOf(const std::filesystem::path& file) {
  std::string text = os::TryReadFile(file).value_or("");
  text = text.substr(0, text.find('\n'));
  return text.substr(text.rfind(' ') + 1);
}

std::map<std::string, uint64_t> ErrorsOf(const std::filesystem::path& port,
                                         std::span<const char* const> counters) {
  const auto read = [port, counters] {
    std::map<std::string, uint64_t> errors;
    for (const std::filesystem::path counter : counters) {
      const uint64_t value = std::strtoull(LastWordOf(port / counter).c_str(), nullptr, 10);
      if (value != 0) errors[counter.filename()] = value;
    }
    return errors;
  };
  return os::WithTimeout(std::chrono::seconds(1), read).value_or(decltype(read()){});
}

}  // namespace

std::vector<model::Port> PortsOf(const std::filesystem::path& adapter, bool with_counters) {
  std::vector<model::Port> ports;
  if (std::string state = LastWordOf(adapter / "operstate"); !state.empty()) {
    ports.push_back({0, std::move(state)});
    if (with_counters) ports.back().errors = ErrorsOf(adapter, kInterfaceErrorCounters);
  }
  std::error_code error;
  for (std::filesystem::directory_iterator port(adapter / "ports", error), end; port != end;
       port.increment(error)) {
    const uint32_t number = std::strtoul(port->path().filename().c_str(), nullptr, 10);
    ports.push_back({number, LastWordOf(port->path() / "state")});
    if (with_counters) ports.back().errors = ErrorsOf(*port, kRdmaErrorCounters);
  }
  std::ranges::sort(ports, {}, &model::Port::number);
  return ports;
}

}  // namespace uctrace::daemon
