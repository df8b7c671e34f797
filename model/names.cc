#include <array>
#include <initializer_list>

#include "model/text.h"

namespace uctrace::model {
namespace {

template <typename Enum>
std::string_view Pick(Enum value, std::initializer_list<const char*> names,
                      const char* otherwise = "unknown") {
  const auto index = static_cast<size_t>(value);
  return index < names.size() ? names.begin()[index] : otherwise;
}

}  // namespace

std::string SignalName(int32_t signal) {
  // From 1 on, as on x86-64 and AArch64.
  constexpr std::array kNames = {
      "HUP",  "INT",  "QUIT", "ILL",    "TRAP",   "ABRT",  "BUS",  "FPE",  "KILL", "USR1", "SEGV",
      "USR2", "PIPE", "ALRM", "TERM",   "STKFLT", "CHLD",  "CONT", "STOP", "TSTP", "TTIN", "TTOU",
      "URG",  "XCPU", "XFSZ", "VTALRM", "PROF",   "WINCH", "POLL", "PWR",  "SYS"};
  if (signal < 1 || signal > std::ssize(kNames)) return "signal " + std::to_string(signal);
  return std::string("SIG") + kNames[signal - 1];
}

std::string UcsStatusName(int32_t status) {
  // From -1 down.
  constexpr std::array kErrors = {"NO_MESSAGE",
                                  "NO_RESOURCE",
                                  "IO_ERROR",
                                  "NO_MEMORY",
                                  "INVALID_PARAM",
                                  "UNREACHABLE",
                                  "INVALID_ADDR",
                                  "NOT_IMPLEMENTED",
                                  "MESSAGE_TRUNCATED",
                                  "NO_PROGRESS",
                                  "BUFFER_TOO_SMALL",
                                  "NO_ELEM",
                                  "SOME_CONNECTS_FAILED",
                                  "NO_DEVICE",
                                  "BUSY",
                                  "CANCELED",
                                  "SHMEM_SEGMENT",
                                  "ALREADY_EXISTS",
                                  "OUT_OF_RANGE",
                                  "TIMED_OUT",
                                  "EXCEEDS_LIMIT",
                                  "UNSUPPORTED",
                                  "REJECTED",
                                  "NOT_CONNECTED",
                                  "CONNECTION_RESET"};
  if (status == 0) return "UCS_OK";
  if (status == 1) return "UCS_INPROGRESS";
  if (status == -80) return "UCS_ERR_ENDPOINT_TIMEOUT";
  if (status < 0 && status >= -std::ssize(kErrors)) {
    return std::string("UCS_ERR_") + kErrors[-status - 1];
  }
  return "UCS status " + std::to_string(status);
}

std::string_view Name(DumpKind kind) { return Pick(kind, {"schedule", "stackcore", "exit"}); }

std::string_view Name(DumpReason reason) {
  return Pick(reason, {"ended", "error", "stall", "requested", "shutdown", "application"});
}

std::string_view Name(Drop cause) {
  return Pick(cause, {"threads", "sites", "channel_tags", "channel_comms", "channels", "requests",
                      "communicators", "collective_sites", "endpoints", "traffic", "other_rows",
                      "completions", "annotations", "gpus"});
}

std::string_view DropText(Drop cause) {
  return Pick(cause,
              {"threads not recorded", "calls counted without their call site",
               "messages counted without their tag",
               "messages counted without their tag and communicator", "messages not counted",
               "requests not tracked", "communicators, or calls on them, not tracked",
               "collectives counted without their call site",
               "endpoints counted without their peer", "UCT operations not counted",
               "names, settings or modules not recorded", "UCX completions not followed",
               "annotations not recorded", "operations counted without their GPU"},
              "things of an unknown kind not recorded");
}

std::string_view Name(Layer layer) {
  return Pick(layer, {"none", "mpi", "ucp", "uct", "application"});
}

std::string_view LayerName(const Op& op) {
  return IsOtherLayer(op.layer) ? op.other_layer : Name(op.layer);
}

std::string LayerTitle(std::string_view name) {
  std::string title = Printable(name);
  if (FromName<Layer>(name).value_or(Layer::kApplication) == Layer::kApplication) return title;
  for (char& c : title) c = static_cast<char>(c - 'a' + 'A');
  return title;
}

std::string_view Name(HandleKind kind) {
  return Pick(kind,
              {"communicator", "window", "file", "datatype", "group", "operation", "request"});
}

std::string_view Name(Reduction op) {
  return Pick(op, {"", "user-defined", "MPI_MAX", "MPI_MIN", "MPI_SUM", "MPI_PROD", "MPI_LAND",
                   "MPI_BAND", "MPI_LOR", "MPI_BOR", "MPI_LXOR", "MPI_BXOR", "MPI_MINLOC",
                   "MPI_MAXLOC", "MPI_REPLACE", "MPI_NO_OP"});
}

std::string_view Name(MpiPhase phase) {
  return Pick(phase, {"not started", "starting", "running", "finalizing", "finalized"});
}

std::string_view Name(MemoryKind kind) {
  return Pick(kind, {"host", "device", "managed", "pinned host"});
}

}  // namespace uctrace::model
