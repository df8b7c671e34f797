#include <cctype>

#include "recorder/abi_gpu.h"
#include "recorder/reader/decoder.h"

namespace uctrace::recorder {
namespace {

// Empty unless it looks like an address, since it becomes part of paths in sysfs.
std::string PciOf(const abi::GpuRow& row) {
  std::string text = FixedText(row.pci);
  for (char& c : text) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  const bool plausible = text.find_first_not_of("0123456789abcdef:.") == std::string::npos &&
                         text.find(':') != std::string::npos;
  return plausible ? text : "";
}

}  // namespace

void DecodeGpuTables(Decoder& decoder) {
  using Way = model::GpuTraffic::Way;
  model::Process& process = decoder.process();
  decoder.gpus().ForEach<abi::GpuRow>([&](const abi::GpuRow& row, uint32_t /*thread*/) {
    if (process.gpus.size() > UINT8_MAX) return decoder.CountMalformed();
    process.gpus.push_back({abi::UuidOf(row).data(), PciOf(row), FixedText(row.name), row.ordinal});
  });
  decoder.View<abi::GpuTrafficRow>(abi::Table::kGpuTraffic)
      .ForEach<abi::GpuTrafficRow>([&](const abi::GpuTrafficRow& row, uint32_t /*thread*/) {
        if (row.way > abi::GpuWay::kExposed) return;  // A later format's.
        process.gpu_traffic.push_back(
            {.way = static_cast<Way>(row.way),
             .peer = decoder.Peer(row.peer),
             .memory = decoder.Checked(row.memory, MemoryKind::kPinnedHost),
             .gpu = decoder.Gpu(row.gpu),
             .messages = row.messages,
             .bytes = row.bytes,
             .comm = row.comm,
             .tag = row.tag,
             .numbers = row.numbers});
      });
}

}  // namespace uctrace::recorder
