// Whose code a file is, by its path.
#pragma once

#include <algorithm>
#include <cstdint>
#include <initializer_list>
#include <string_view>

namespace uctrace::model {

enum class Owner : uint8_t {
  kMpi,       // MPI, UCX, what they stand on, and the agent.
  kRuntime,   // libc, a compiler's runtime, an interpreter.
  kLibrary,   // A known numerical or I/O library, such as PETSc or HDF5.
  kPackaged,  // Anything else of the system. A packaged program does its work there.
  kUser,
};

Owner OwnerOfModule(std::string_view path);

bool IsInterpreter(std::string_view path);  // Python's.

bool IsUcp(std::string_view path);

// "libmpi" fits libmpi.so.40 and libmpi_mpifh.so, but not libmpiapp.so, nor a program.
bool IsLibrary(std::string_view path, std::initializer_list<std::string_view> stems);

// A file of Python's standard library or of an installed package. The agent uses this too.
inline bool IsPythonLibrary(std::string_view file) {
  // Such as <frozen os>, and the wrappers that NumPy generates.
  return (file.starts_with('<') && file != "<string>" && file != "<stdin>") ||
         std::ranges::any_of(
             std::initializer_list<std::string_view>{"/site-packages/", "/dist-packages/",
                                                     "/lib/python3", "/lib64/python3"},
             [&](std::string_view part) { return file.find(part) != std::string_view::npos; });
}

}  // namespace uctrace::model
