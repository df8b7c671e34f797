#include "tests/support/mpi.h"

#include <ostream>

namespace uctrace::test {

Argv Mpi::Launch(int ranks, const Argv& command) const {
  return Concat({launcher, {"-np", std::to_string(ranks)}, command});
}

std::string Mpi::Program(std::string_view program) const {
  return UCTRACE_BINARY_DIR "/tests/bin/" + name + "/" + std::string(program);
}

const Mpi& OpenMpi() {
  // Debian's build has UCX switched off. Bound ranks of tests that run side by side would all share
  // the first cores.
  static const Mpi mpi{"openmpi",
                       Concat({{"mpirun.openmpi", "--allow-run-as-root", "--oversubscribe"},
                               {"--bind-to", "none"},
                               {"--mca", "pml", "ucx"},
                               {"--mca", "pml_ucx_tls", "any"},
                               {"--mca", "pml_ucx_devices", "any"}})};
  return mpi;
}

const Mpi& Mpich() {
  static const Mpi mpi{"mpich", {"mpirun.mpich"}};
  return mpi;
}

std::vector<Mpi> AllMpis() { return {OpenMpi(), Mpich()}; }

void PrintTo(const Mpi& mpi, std::ostream* stream) { *stream << mpi.name; }

}  // namespace uctrace::test
