#include <mpi.h>
#include <stddef.h>

int JNI_OnLoad(void* machine, void* reserved) {
  enum { kVersion = 0x10008 };
  return MPI_Init(NULL, NULL) == MPI_SUCCESS ? kVersion : -1;
}

void Java_Faults_finish(void* environment, void* type) { MPI_Finalize(); }
