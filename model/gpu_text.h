// GPUs and their memory in words. As in text.h, the results are safe to print.
#pragma once

#include <string>

#include "model/devices.h"

namespace uctrace::model {

// "GPU-8f6e01aa". CUDA_VISIBLE_DEVICES takes a UUID that is cut short like this.
std::string ShortUuid(const Gpu& gpu);

// "device memory of GPU-8f6e01aa at 0000:3b:00.0", "host memory". `gpu` may be null or blank.
std::string MemoryText(MemoryKind memory, const Gpu* gpu);

}  // namespace uctrace::model
