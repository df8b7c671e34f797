#include "model/gpu_text.h"

#include "model/text.h"

namespace uctrace::model {

std::string ShortUuid(const Gpu& gpu) {
  return Printable(std::string_view(gpu.uuid).substr(0, sizeof "GPU-8f6e01aa" - 1));
}

std::string MemoryText(MemoryKind memory, const Gpu* gpu) {
  std::string text = std::string(Name(memory)) + " memory";
  if (memory == MemoryKind::kHost || gpu == nullptr || gpu->uuid.empty()) return text;
  return text + " of " + ShortUuid(*gpu) + (gpu->pci.empty() ? "" : " at " + Printable(gpu->pci));
}

}  // namespace uctrace::model
