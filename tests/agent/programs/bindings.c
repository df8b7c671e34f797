// Stands for the libmpi of Open MPI 6, which leaves the work to libopen_mpi.
#define _GNU_SOURCE  // NOLINT(clang-diagnostic-reserved-macro-identifier)
#include <dlfcn.h>

int PMPI_Query_thread(int* level) {
  return ((int (*)(int*))dlsym(RTLD_NEXT, "PMPI_Query_thread"))(level);
}
