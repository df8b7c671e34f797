#include "tests/gpu/rig.h"

#include <cstdlib>
#include <sstream>
#include <stdexcept>

namespace uctrace::test {
namespace {

// The folder of mpicc and mpirun, which scripts/check-gpu names.
const char* RealMpi() { return getenv("GPU_TEST_MPI"); }

Stack ChosenStack() {
  if (RealMpi() == nullptr) return AllStacks().at(2);
  const std::string bin = RealMpi();
  const Outcome version = RunCommand({bin + "/mpirun", "--version"});
  Mpi mpi = version.out.find("HYDRA") != std::string::npos ? Mpich() : OpenMpi();
  mpi.launcher[0] = bin + "/mpirun";
  return {mpi, {"env", "OMPI_CC=gcc", "MPICH_CC=gcc", bin + "/mpicc"}};
}

// conda-forge's Open MPI is built for CUDA, but has that switched off in its settings.
Stack CudaAwareStack() {
  Stack stack = ChosenStack();
  if (stack.mpi.name.starts_with("openmpi")) {
    stack.mpi.launcher = Concat({stack.mpi.launcher, {"--mca", "opal_cuda_support", "1"}});
  }
  return stack;
}

}  // namespace

bool GpuTest::real() { return RealMpi() != nullptr; }

void GpuTest::SetUp() {
  stack_ = CudaAwareStack();
  if (!real()) {
    if (!std::filesystem::exists(stack_.mpi.launcher[0])) {
      GTEST_SKIP() << "no MPI here has UCX's CUDA transports; see scripts/newer-stacks";
    }
    setenv("LD_LIBRARY_PATH", UCTRACE_DOUBLES, 1);
    setenv("GPU_JOB_DEVICE", UCTRACE_DEVICE_DOUBLE, 1);
    unsetenv("CUDA_VISIBLE_DEVICES");
  }
  const Outcome list = RunCommand({TestProgram("list_gpus")});
  ASSERT_TRUE(list.ok()) << list;
  std::istringstream lines(list.out);
  for (KnownGpu known; lines >> known.uuid >> known.pci;) gpus_.push_back(known);
}

void GpuTest::Use(const Stack& stack) {
  stack_ = stack;
  program_.clear();
}

Argv GpuTest::Rank(const Argv& steps, const Argv& env) {
  if (program_.empty()) program_ = Compile(stack_.c, "gpu_job.c", {"-I" UCTRACE_SOURCE_DIR});
  // UCX hears of CUDA's allocations only where it finds the runtime as a shared library.
  return Concat({{"env", "UCX_MEMTYPE_CACHE=n"}, env, {program_}, steps});
}

Argv GpuTest::Job(int ranks, const Argv& steps, const Argv& env) {
  return stack_.mpi.Launch(ranks, Rank(steps, env));
}

Outcome GpuTest::Record(const Argv& job) {
  Outcome outcome = RunCommand(Recorded(work(), job));
  if (outcome.ok()) return outcome;
  std::ostringstream message;
  message << "the job failed: " << outcome;
  throw std::runtime_error(message.str());
}

}  // namespace uctrace::test
