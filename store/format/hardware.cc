#include "store/format/hardware.h"

#include "model/bounds.h"
#include "model/text.h"
#include "proto/stored.pb.h"

namespace uctrace::store {
namespace {

using model::Printable;

void EncodePort(const model::Port& port, stored::Port& out) {
  out.set_number(port.number);
  out.set_state(port.state);
  for (const auto& [name, value] : port.errors) {
    stored::Port::Counter& added = *out.add_errors();
    added.set_name(name);
    added.set_value(value);
  }
}

model::Port DecodePort(const stored::Port& in) {
  model::Port port{in.number(), Printable(in.state())};
  for (const auto& counter : in.errors()) port.errors[Printable(counter.name())] = counter.value();
  return port;
}

void EncodeGpu(const model::GpuState& gpu, stored::Gpu& out) {
  out.set_uuid(gpu.uuid);
  out.set_pci(gpu.pci);
  out.set_name(gpu.name);
  out.set_index(gpu.index);
  out.set_numa(gpu.numa);
  out.set_trouble(gpu.trouble);
  out.set_lost(gpu.lost);
  for (const model::GpuError& error : gpu.errors) {
    stored::GpuError& added = *out.add_errors();
    added.set_xid(error.xid);
    added.set_time(error.time);
  }
  if (gpu.corrected_ecc) out.set_corrected_ecc(*gpu.corrected_ecc);
  if (gpu.uncorrected_ecc) out.set_uncorrected_ecc(*gpu.uncorrected_ecc);
  if (gpu.memory_used) out.set_memory_used(*gpu.memory_used);
  if (gpu.memory_total) out.set_memory_total(*gpu.memory_total);
  if (gpu.utilisation) out.set_utilisation(*gpu.utilisation);
  if (gpu.throttling) out.set_throttling(*gpu.throttling);
  if (!gpu.processes) return;
  out.set_processes_known(true);
  for (const model::GpuProcess& process : *gpu.processes) {
    stored::GpuProcess& added = *out.add_processes();
    added.set_pid(process.pid);
    if (process.memory) added.set_memory(*process.memory);
  }
}

model::GpuState DecodeGpu(const stored::Gpu& in) {
  model::GpuState gpu{.uuid = Printable(in.uuid()),
                      .pci = Printable(in.pci()),
                      .name = Printable(in.name()),
                      .index = in.index(),
                      .numa = in.numa(),
                      .trouble = Printable(in.trouble()),
                      .lost = in.lost()};
  for (const stored::GpuError& error : in.errors()) {
    gpu.errors.push_back({error.xid(), BoundedNs(error.time())});
  }
  if (in.has_corrected_ecc()) gpu.corrected_ecc = in.corrected_ecc();
  if (in.has_uncorrected_ecc()) gpu.uncorrected_ecc = in.uncorrected_ecc();
  if (in.has_memory_used()) gpu.memory_used = in.memory_used();
  if (in.has_memory_total()) gpu.memory_total = in.memory_total();
  if (in.has_utilisation()) gpu.utilisation = in.utilisation();
  if (in.has_throttling()) gpu.throttling = in.throttling();
  if (!in.processes_known()) return gpu;
  gpu.processes.emplace();
  for (const stored::GpuProcess& process : in.processes()) {
    gpu.processes->push_back(
        {process.pid(), process.has_memory() ? std::optional(process.memory()) : std::nullopt});
  }
  return gpu;
}

}  // namespace

void Encode(const model::Hardware& hardware, stored::Hardware& out) {
  for (const model::NumaNode& node : hardware.numa_nodes) {
    stored::NumaNode& added = *out.add_numa_nodes();
    added.set_id(node.id);
    added.set_cpus(node.cpus);
  }
  for (const model::Adapter& adapter : hardware.adapters) {
    stored::Adapter& added = *out.add_adapters();
    added.set_name(adapter.name);
    added.set_pci(adapter.pci);
    added.set_numa(adapter.numa);
    for (const model::Port& port : adapter.ports) EncodePort(port, *added.add_ports());
  }
  for (const model::GpuState& gpu : hardware.gpus) EncodeGpu(gpu, *out.add_gpus());
}

model::Hardware Decode(const stored::Hardware& untrusted) {
  model::Hardware hardware;
  for (const stored::NumaNode& node : untrusted.numa_nodes()) {
    hardware.numa_nodes.push_back({node.id(), Printable(node.cpus())});
  }
  for (const stored::Adapter& adapter : untrusted.adapters()) {
    hardware.adapters.push_back(
        {Printable(adapter.name()), Printable(adapter.pci()), adapter.numa()});
    for (const stored::Port& port : adapter.ports()) {
      hardware.adapters.back().ports.push_back(DecodePort(port));
    }
  }
  for (const stored::Gpu& gpu : untrusted.gpus()) hardware.gpus.push_back(DecodeGpu(gpu));
  return hardware;
}

}  // namespace uctrace::store
