#include "daemon/dump/hardware.h"

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <set>
#include <sstream>

#include "daemon/dump/ports.h"
#include "model/facts.h"
#include "model/failure.h"
#include "model/gpu_match.h"
#include "os/fd.h"

namespace uctrace::daemon {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMostAdapters = 64;

std::string FirstLine(const fs::path& file) {
  const std::string text = os::TryReadFile(file).value_or("");
  return text.substr(0, text.find('\n'));
}

int32_t NumberIn(std::string_view text) {
  int32_t number = -1;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number;
}

// The names come from the process.
bool IsFileName(std::string_view name) {
  return !name.empty() && name.front() != '.' && name.find('/') == std::string_view::npos;
}

// "0000:3b:00.0", and with a longer domain behind some bridges.
bool IsPciAddress(const std::string& name) {
  return name.size() >= 12 && name[name.size() - 2] == '.' && std::ranges::count(name, ':') == 2 &&
         name.find_first_not_of("0123456789abcdef:.") == std::string::npos;
}

std::vector<model::NumaNode> NumaNodes() {
  constexpr std::string_view kPrefix = "node";
  std::vector<model::NumaNode> nodes;
  std::error_code error;
  for (fs::directory_iterator entry("/sys/devices/system/node", error), end; entry != end;
       entry.increment(error)) {
    const std::string name = entry->path().filename();
    const int32_t id = name.starts_with(kPrefix) ? NumberIn(name.substr(kPrefix.size())) : -1;
    if (id >= 0) nodes.push_back({id, FirstLine(entry->path() / "cpulist")});
  }
  std::ranges::sort(nodes, {}, &model::NumaNode::id);
  return nodes;
}

// None if it is no adapter, as "memory" and "cuda" are not. A virtual one has no address.
std::optional<model::Adapter> FindAdapter(const std::string& name, bool with_counters) {
  for (const fs::path folder : {"/sys/class/infiniband", "/sys/class/net"}) {
    std::error_code error;
    if (!fs::exists(folder / name, error)) continue;
    model::Adapter adapter{.name = name, .ports = PortsOf(folder / name, with_counters)};
    // A virtio device or a subfunction lies below its PCI device.
    for (fs::path device = fs::canonical(folder / name / "device", error);
         device.has_relative_path() && adapter.pci.empty(); device = device.parent_path()) {
      if (!IsPciAddress(device.filename())) continue;
      adapter.pci = device.filename();
      adapter.numa = NumberIn(FirstLine(device / "numa_node"));
    }
    return adapter;
  }
  return std::nullopt;
}

// "InfiniBand" or "Ethernet", of the ports of an RDMA adapter that are up.
std::set<std::string> FabricsOf(const std::string& name) {
  std::set<std::string> fabrics;
  std::error_code error;
  for (fs::directory_iterator port("/sys/class/infiniband/" + name + "/ports", error), end;
       port != end; port.increment(error)) {
    if (!FirstLine(port->path() / "state").ends_with(": ACTIVE")) continue;
    fabrics.insert(FirstLine(port->path() / "link_layer"));
  }
  return fabrics;
}

// UCX opens the memory domain of every RDMA adapter, even if UCX_NET_DEVICES leaves it out. Those
// that are up on a fabric like one of `names` could have been used instead.
void AddAlternatives(const model::Process& process, std::set<std::string>& names) {
  std::set<std::string> fabrics;
  for (const std::string& name : names) fabrics.merge(FabricsOf(name));
  const auto is_used = [&](const std::string& fabric) { return fabrics.contains(fabric); };
  std::istringstream domains{std::string(process.Fact(fact::kUcxDomains))};
  for (std::string name; !fabrics.empty() && names.size() < kMostAdapters && domains >> name;) {
    if (IsFileName(name) && std::ranges::any_of(FabricsOf(name), is_used)) names.insert(name);
  }
}

std::vector<model::Adapter> AdaptersOf(const model::Process& process) {
  std::set<std::string> names;
  for (const model::Interface& interface : process.interfaces) {
    const std::string name = interface.device.substr(0, interface.device.find(':'));
    if (IsFileName(name) && names.size() < kMostAdapters) names.insert(name);
  }
  AddAlternatives(process, names);
  const std::optional<model::Death>& death = process.dump.death;
  const bool healthy = death && !model::IsFailure(*death, process.mpi_phase);
  std::vector<model::Adapter> adapters;
  for (const std::string& name : names) {
    if (auto adapter = FindAdapter(name, !healthy)) adapters.push_back(std::move(*adapter));
  }
  return adapters;
}

}  // namespace

model::Hardware HardwareOf(const model::Process& process, std::vector<model::GpuState> gpus) {
  model::Hardware hardware{NumaNodes(), AdaptersOf(process), std::move(gpus)};
  for (const model::Gpu& used : model::UsedGpus(process)) {
    if (model::FindState(hardware, used) != nullptr) continue;
    // It came to this one after the daemon had looked.
    hardware.gpus.push_back(
        {.uuid = used.uuid, .pci = used.pci, .name = used.name, .trouble = "NVML was not asked"});
  }
  for (model::GpuState& gpu : hardware.gpus) {
    if (!IsPciAddress(gpu.pci)) continue;
    gpu.numa = NumberIn(FirstLine("/sys/bus/pci/devices/" + gpu.pci + "/numa_node"));
  }
  return hardware;
}

}  // namespace uctrace::daemon
