int MPI_Init(int* argc, char*** argv);
int MPI_Send(void* buffer, int count, long type, int peer, int tag, long comm);

int main(int argc, char** argv) {
  return MPI_Init(&argc, &argv) != 0 ? 1 : MPI_Send(0, 1, -2, 3, 4, -5);
}
