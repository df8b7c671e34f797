// imbalance CASE: jobs that lose time, each beside a twin that does not. Work is sleep, so that the
// ranks need no core of their own.
#include <mpi.h>
#include <string.h>
#include <unistd.h>

enum { kSteps = 8, kTaskUs = 60000 };

static int rank, size;

static void allreduce(int late_rank, int late_steps) {
  for (int step = 0, sum; step < kSteps; ++step) {
    const int late = rank == late_rank && step < late_steps;
    usleep(late ? 1600000 / late_steps : 1000);
    MPI_Allreduce(&step, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);  // allreduce
  }
}

static void nonblocking(int late_rank) {
  for (int step = 0; step < kSteps; ++step) {
    MPI_Request request;
    usleep(rank == late_rank ? 2 * kTaskUs : 1000);
    MPI_Ibarrier(MPI_COMM_WORLD, &request);  // ibarrier
    MPI_Wait(&request, MPI_STATUS_IGNORE);
  }
}

static void reduce_to_idle_root(void) {
  for (int step = 0, sum; step < kSteps; ++step) {
    if (rank != 0) usleep(kTaskUs);
    MPI_Reduce(&step, &sum, 1, MPI_INT, MPI_SUM, 0, MPI_COMM_WORLD);
  }
}

// A chain of neighbours, in which one may be slow in its first steps.
static void halo(int slow_steps) {
  for (int step = 0, ghosts[2]; step < 2 * kSteps; ++step) {
    usleep(rank == size - 1 && step < slow_steps ? 1600000 / slow_steps : 1000);
    for (int side = 0; side < 2; ++side) {
      const int peer = rank + 2 * side - 1;
      if (peer < 0 || peer == size) continue;
      MPI_Sendrecv(&step, 1, MPI_INT, peer, 0, &ghosts[side], 1, MPI_INT, peer, 0,  // halo
                   MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
  }
}

static void small_calls(int calls) {
  static char in[512], out[512];
  for (int call = 0; call < calls; ++call) {
    MPI_Sendrecv(out, 512, MPI_CHAR, rank, 0, in, 512, MPI_CHAR, rank, 0,  // hot
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  }
}

static void work(int task_us) {
  for (int step = 0, task; step < kSteps; ++step) {
    MPI_Recv(&task, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);  // await task
    usleep(task_us);
    MPI_Send(&task, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
  }
}

static void farm(int master_us, int worker_us, int in_turn) {
  if (rank != 0) return work(worker_us);
  for (int step = 0, result; step < kSteps; ++step) {
    for (int worker = 1; worker < size; ++worker) {
      if (master_us > 0) usleep(master_us);
      MPI_Send(&step, 1, MPI_INT, worker, 0, MPI_COMM_WORLD);
      if (in_turn) MPI_Recv(&result, 1, MPI_INT, worker, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    for (int worker = 1; worker < size && !in_turn; ++worker) {
      MPI_Recv(&result, 1, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
  }
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  const char* name = argv[1];
  if (!strcmp(name, "late")) {
    allreduce(1, kSteps);
  } else if (!strcmp(name, "slow-start")) {
    allreduce(1, 1);
  } else if (!strcmp(name, "late-after-slow-start")) {
    if (rank == 0) sleep(2);
    allreduce(1, kSteps);
  } else if (!strcmp(name, "even")) {
    allreduce(-1, 0);
  } else if (!strcmp(name, "late-nonblocking")) {
    nonblocking(1);
  } else if (!strcmp(name, "late-neighbour")) {
    halo(2 * kSteps);
  } else if (!strcmp(name, "one-late-halo")) {
    halo(1);
  } else if (!strcmp(name, "hot")) {
    small_calls(3000000);
  } else if (!strcmp(name, "warm")) {
    small_calls(6000);
  } else if (!strcmp(name, "idle-root")) {
    reduce_to_idle_root();
  } else if (!strcmp(name, "busy-master")) {
    farm(kTaskUs, 1000, 0);
  } else if (!strcmp(name, "in-turn")) {
    farm(0, kTaskUs, 1);
  } else if (!strcmp(name, "busy-workers")) {
    farm(0, kTaskUs, 0);
  } else {
    MPI_Abort(MPI_COMM_WORLD, 2);
  }
  return MPI_Finalize();
}
