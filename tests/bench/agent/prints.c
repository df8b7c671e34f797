// Usage: prints file|stdout|lines. Prints the time of a printf in an MPI rank, in nanoseconds.
// With `lines`, standard output is flushed after each line, as on a terminal.
#include <mpi.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { kBatches = 200, kLines = 2000 };

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  MPI_Init(&argc, &argv);
  FILE* result = fdopen(dup(STDOUT_FILENO), "w");
  FILE* stream =
      strcmp(argv[1], "file") == 0 ? fopen("printed", "w") : freopen("printed", "w", stdout);
  if (result == NULL || stream == NULL) return 1;
  if (strcmp(argv[1], "lines") == 0) setvbuf(stream, NULL, _IOLBF, BUFSIZ);
  double least = 1e9;
  for (int batch = 0; batch < kBatches; ++batch) {
    const double start = MPI_Wtime();
    for (int line = 0; line < kLines; ++line) fprintf(stream, "step %d of %s\n", line, "the run");
    const double time = MPI_Wtime() - start;
    if (time < least) least = time;
    fseek(stream, 0, SEEK_SET);
  }
  fprintf(result, "%.2f\n", least / kLines * 1e9);
  return MPI_Finalize();
}
