#include "tests/agent/stacks.h"

#include <filesystem>
#include <stdexcept>

namespace uctrace::test {
namespace {

Stack Newer(const std::string& name, Argv launcher, const std::string& mpi_version) {
  const std::string root = UCTRACE_STACKS "/" + name;
  launcher[0] = root + "/bin/mpirun";
  const std::string rpath = "-Wl,-rpath," + root + "/lib";
  const bool is_mpich = name == "mpich5";
  // Fortran modules can be read only by a compiler as new as theirs.
  const std::string gfortran =
      is_mpich ? root + "/bin/x86_64-conda-linux-gnu-gfortran" : "gfortran";
  return {{name, launcher},
          {"env", "OMPI_CC=gcc", "MPICH_CC=gcc", root + "/bin/mpicc", rpath},
          {"env", "OMPI_FC=" + gfortran, "MPICH_FC=" + gfortran, root + "/bin/mpifort", rpath},
          root + "/bin/python",
          mpi_version,
          "1.22"};
}

}  // namespace

std::vector<Stack> AllStacks() {
  return {{OpenMpi(), {"mpicc.openmpi"}, {"mpifort.openmpi"}, "/usr/bin/python3", "v4.", "1.13"},
          {Mpich(), {"mpicc.mpich"}, {"mpifort.mpich"}, "", " 4.", "1.13"},
          Newer("openmpi5", OpenMpi().launcher, "v5."),
          Newer("mpich5", Mpich().launcher, " 5.")};
}

std::vector<Stack> AllAbis() {
  std::vector<Stack> stacks = AllStacks();
  Stack standard = stacks.back();
  standard.mpi.name += "_abi";
  standard.c.at(3) += "_abi";
  stacks.push_back(standard);
  return stacks;
}

void PrintTo(const Stack& stack, std::ostream* stream) { *stream << stack.mpi.name; }

std::string SourcePath(const std::string& source) { return UCTRACE_PROGRAMS "/" + source; }

std::string Compile(const Argv& compiler, const std::string& source, const Argv& flags) {
  const std::string output = std::filesystem::absolute(source).replace_extension();
  const Outcome outcome =
      RunCommand(Concat({compiler, {"-g", "-pthread", SourcePath(source), "-o", output}, flags}));
  if (!outcome.ok()) throw std::runtime_error("cannot compile " + source + ": " + outcome.err);
  return output;
}

void StackTest::SetUp() {
  const std::string& launcher = stack().mpi.launcher[0];
  if (launcher.starts_with('/') && !std::filesystem::exists(launcher)) {
    GTEST_SKIP() << "this stack is not installed; see scripts/newer-stacks";
  }
}

}  // namespace uctrace::test
