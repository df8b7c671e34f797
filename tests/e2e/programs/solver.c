// A PETSc program in which rank 1 makes the mistake that its argument names.
#include <petscvec.h>
#include <string.h>

static void Fill(PetscScalar* values) {
  values[5] = 1;  // NOLINT(clang-analyzer-core.NullDereference): @null
}

int main(int argc, char** argv) {
  Vec x;
  int rank;
  PetscCall(PetscInitialize(&argc, &argv, NULL, NULL));
  MPI_Comm_rank(PETSC_COMM_WORLD, &rank);
  const char* mistake = rank == 1 ? argv[1] : "";
  PetscCall(VecCreateMPI(PETSC_COMM_WORLD, 10, PETSC_DECIDE, &x));
  if (strcmp(mistake, "null") == 0) Fill(NULL);
  if (strcmp(mistake, "range") == 0) PetscCall(VecSetValue(x, 1000, 1, INSERT_VALUES));  // @range
  if (strcmp(mistake, "indices") == 0)
    VecSetValues(x, 4, (int*)8, NULL, INSERT_VALUES);  // @indices
  PetscCall(VecAssemblyBegin(x));
  PetscCall(VecAssemblyEnd(x));
  PetscCall(VecDestroy(&x));
  return PetscFinalize();
}
