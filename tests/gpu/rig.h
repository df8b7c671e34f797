// MPI jobs on GPUs. The same tests run on the doubles and, under scripts/check-gpu, on hardware.
#pragma once

#include <string>
#include <vector>

#include "tests/agent/stacks.h"
#include "tests/support/product.h"

namespace uctrace::test {

// As CUDA names it to a program without the agent.
struct KnownGpu {
  std::string uuid;
  std::string pci;
};

// Skips the test if there is no CUDA-aware MPI.
class GpuTest : public IsolatedTest {
 protected:
  void SetUp() override;

  // Whether the driver and NVML are the machine's, which obey no test.
  static bool real();

  // Ordinals wrap around on a machine with fewer GPUs, here as in the job.
  const KnownGpu& gpu(size_t ordinal) const { return gpus_[ordinal % gpus_.size()]; }
  size_t gpu_count() const { return gpus_.size(); }

  // The MPI of later jobs, instead of the CUDA-aware one.
  void Use(const Stack& stack);
  const Stack& stack() const { return stack_; }

  // One rank's command line. `steps` are those of programs/gpu_job.c; `env` has NAME=VALUE.
  Argv Rank(const Argv& steps, const Argv& env = {});

  // The launcher's.
  Argv Job(int ranks, const Argv& steps, const Argv& env = {});

  // Runs it under `uctrace-ctl run` into work(). Throws unless it succeeds.
  Outcome Record(const Argv& job);

 private:
  Stack stack_;
  std::string program_;
  std::vector<KnownGpu> gpus_;
};

}  // namespace uctrace::test
