#include <algorithm>
#include <charconv>

#include "model/facts.h"
#include "model/text.h"

namespace uctrace::model {
namespace {

std::string BaseName(std::string_view path) { return Printable(path.substr(path.rfind('/') + 1)); }

}  // namespace

std::string_view ProgramOf(const Process& process) {
  const std::string_view script = process.Fact(fact::kScript);
  return script.empty() ? process.Fact(fact::kProgram) : script;
}

uint32_t SpawnOf(const Process& process) {
  const std::string_view text = process.Fact(fact::kSpawn);
  uint32_t spawn = 0;
  std::from_chars(text.data(), text.data() + text.size(), spawn);
  return spawn;
}

const Comm* FindComm(const Process& process, uint32_t comm) {
  const auto found = std::ranges::lower_bound(process.comms, comm, {}, &Comm::comm);
  return found != process.comms.end() && found->comm == comm ? &*found : nullptr;
}

std::string CommName(const Process& process, uint32_t comm) {
  if (comm == kNoComm) return "an unknown communicator";
  if (comm == kFreedComms) return "communicators that were freed";
  if (comm == kWorldComm) return "MPI_COMM_WORLD";
  if (comm == kSelfComm) return "MPI_COMM_SELF";
  const Comm* row = FindComm(process, comm);
  if (row != nullptr && !row->name.empty()) return Printable(row->name);
  const HandleKind kind = row != nullptr ? row->kind : HandleKind::kCommunicator;
  return std::string(Name(kind)) + " #" + std::to_string(comm);
}

std::string PeerText(int32_t peer) {
  if (peer >= 0) return "rank " + std::to_string(peer);
  if (peer == kAnyPeer) return "any rank";
  if (peer == kNullPeer) return "MPI_PROC_NULL";
  return "an unknown rank";
}

std::string TagText(int32_t tag) {
  if (tag == kAnyTag) return "any tag";
  if (tag == kMergedTags) return "other tags";
  if (tag == kNoTag) return "no tag";
  return "tag " + std::to_string(tag);
}

std::string FrameText(const Process& process, const Frame& frame) {
  const SourceLocation unresolved;
  const SourceLocation& source = frame.locations.empty() ? unresolved : frame.locations.front();
  if (!source.file.empty() && source.line != 0) {
    return BaseName(source.file) + ":" + std::to_string(source.line);
  }
  if (frame.pc == 0) return "";
  std::string address = HexText(frame.pc);
  if (frame.module >= 0 && frame.module < std::ssize(process.modules)) {
    const Module& module = process.modules[frame.module];
    address = BaseName(module.path) + "+" + HexText(frame.pc - module.bias);
  }
  return source.function.empty() ? address : ShortName(source.function) + " (" + address + ")";
}

std::string SiteText(const Process& process, SiteId site) {
  return FrameText(process, process.sites[site].frame);
}

std::string PortText(const Adapter& adapter, const Port& port) {
  std::string text = adapter.name + (port.number == 0 ? "" : ":" + std::to_string(port.number)) +
                     " is " + port.state;
  const char* separator = " (";
  for (const auto& [name, value] : port.errors) {
    text += std::exchange(separator, ", ") + name + " " + std::to_string(value);
  }
  return Printable(port.errors.empty() ? text : text + ")");
}

std::string DeathText(const Death& death) {
  if (death.signal) {
    return "killed by " + SignalName(*death.signal) +
           (death.out_of_memory ? " (out of memory)" : "");
  }
  if (death.exit_code) return "exited with code " + std::to_string(*death.exit_code);
  return death.out_of_memory ? "killed (out of memory)" : "vanished, status unknown";
}

std::vector<std::string> LossTexts(const Losses& losses) {
  std::vector<std::string> texts;
  if (losses.overwritten > 0) {
    texts.push_back(CountText(losses.overwritten, "older record") + " overwritten");
  }
  if (losses.unsettled > 0) {
    texts.push_back(CountText(losses.unsettled, "row") + " changing when read");
  }
  if (losses.malformed > 0) texts.push_back(CountText(losses.malformed, "malformed row"));
  for (uint32_t cause = 0; cause < kDropKinds; ++cause) {
    if (losses.dropped[cause] == 0) continue;
    texts.push_back(std::to_string(losses.dropped[cause]) + " " +
                    std::string(DropText(static_cast<Drop>(cause))));
  }
  return texts;
}

bool RunsOverLibfabric(const Process& process) {
  return !process.Fact(fact::kLibfabric).empty() && process.Fact(fact::kUcpLayer).empty();
}

std::vector<std::string> LayerGaps(const Process& process) {
  std::vector<std::string> gaps;
  for (const auto& [key, state] : process.facts) {
    if (!key.starts_with(fact::kLayerPrefix) || state.empty() || state == fact::kRecorded) continue;
    gaps.push_back(LayerTitle(key.substr(sizeof fact::kLayerPrefix - 1)) +
                   " was not recorded: " + Printable(state));
  }
  // Before MPI_Init has returned, UCX may simply not have been started yet.
  if (process.mpi_phase < MpiPhase::kRunning) return gaps;
  if (RunsOverLibfabric(process)) return gaps;
  const std::string remedy =
      process.Fact(fact::kMpiAbi) == "openmpi"
          ? "; to use UCX, try --mca pml ucx --mca pml_ucx_tls any --mca pml_ucx_devices any"
          : "";
  if (process.Fact(fact::kUcpLayer).empty()) {
    gaps.push_back(
        "no UCX layer was recorded: this MPI did not run over UCX, or has it linked statically" +
        remedy);
  } else if (process.Fact(fact::kUctLayer).empty()) {
    gaps.push_back(
        "UCT was not recorded: UCX was loaded but not used, or libuct is linked statically" +
        remedy);
  }
  return gaps;
}

std::string HandlerName(const Process& process, uint32_t id) {
  const auto found = std::find_if(process.handlers.rbegin(), process.handlers.rend(),
                                  [id](const Handler& handler) { return handler.id == id; });
  return found == process.handlers.rend() ? "" : Printable(found->name);
}

}  // namespace uctrace::model
