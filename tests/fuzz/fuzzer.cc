// libFuzzer's entry points, for the target that the build names.
#include <cstdint>
#include <cstdlib>

#include "tests/fuzz/targets.h"
#include "tests/support/files.h"

using uctrace::fuzz::UCTRACE_FUZZ_TARGET;

// Adds the seeds to the corpus that SEED_CORPUS names.
extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  const char* corpus = std::getenv("SEED_CORPUS");
  if (corpus == nullptr) return 0;
  int number = 0;
  for (const std::string& seed : UCTRACE_FUZZ_TARGET.seeds()) {
    uctrace::test::WriteFile(std::string(corpus) + "/seed-" + std::to_string(++number), seed);
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  UCTRACE_FUZZ_TARGET.run({reinterpret_cast<const char*>(data), size});
  return 0;
}
