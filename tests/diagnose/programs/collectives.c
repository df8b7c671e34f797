// Ways in which three ranks hang over collectives, windows and files.
#include "tests/diagnose/programs/cases.h"

#define IGNORE MPI_STATUS_IGNORE

static void other_call(void) {
  for (int step = 0; step < 12; ++step) {
    if (faulty && rank == 1 && step == 10) {
      MPI_Bcast(in, 1, MPI_INT, 0, WORLD);  // other_call: 1
    } else {
      MPI_Barrier(WORLD);  // other_call: 0 2
    }
  }
}

static void Reduce(void) {
  const MPI_Op op = faulty && rank == 2 ? MPI_MAX : MPI_SUM;
  MPI_Allreduce(MPI_IN_PLACE, in, 1, MPI_INT, op, WORLD);  // long_ago: 2
}

// The ranks go past the disagreement, and hang only when it has left the recent collectives.
static void long_ago(void) {
  Reduce();
  for (int step = 0; step < 10; ++step) MPI_Barrier(WORLD);
  if (faulty && rank == 0) MPI_Recv(in, 1, MPI_INT, 1, 0, WORLD, IGNORE);
}

static void crossed_comms(void) {
  MPI_Comm pair, copy;
  MPI_Comm_split(WORLD, rank == 2, rank, &pair);
  MPI_Comm_dup(pair, &copy);
  const int crossed = faulty && rank == 1;
  MPI_Barrier(crossed ? copy : pair);  // crossed_comms: 0 1
  MPI_Barrier(crossed ? pair : copy);
  MPI_Comm_free(&copy);
  MPI_Comm_free(&pair);
}

static void nonblocking(void) {
  MPI_Request request;
  if (rank == 1 && faulty) MPI_Recv(in, 1, MPI_INT, 0, 0, WORLD, IGNORE);  // nonblocking: 1
  MPI_Iallreduce(out, in, 1, MPI_INT, MPI_SUM, WORLD, &request);           // nonblocking: 0
  MPI_Wait(&request, IGNORE);                                              // nonblocking: 0
  if (rank == 0) Send(1, 0);
  if (rank == 1 && !faulty) MPI_Recv(in, 1, MPI_INT, 0, 0, WORLD, IGNORE);
}

static void neighbours(void) {
  MPI_Comm ring;
  MPI_Message message;
  const int periodic = 1;
  MPI_Cart_create(WORLD, 1, &size, &periodic, 0, &ring);
  if (rank == 0 && faulty) MPI_Mprobe(1, 0, WORLD, &message, IGNORE);  // neighbours: 0
  MPI_Neighbor_allgather(out, 1, MPI_INT, in, 1, MPI_INT, ring);       // neighbours: 1
  MPI_Comm_free(&ring);
}

// Every rank passes other arguments to these, and rightly so. Then one rank stays away.
static void unequal_arguments(void) {
  int all[6], counts[] = {1, 2, 3}, offsets[] = {0, 1, 3}, own[3], at[3], bytes_at[3];
  int spread[9];
  MPI_Datatype types[] = {MPI_INT, MPI_INT, MPI_INT};
  for (int i = 0; i < 3; ++i) {
    own[i] = rank + 1;
    at[i] = i * own[i];
    bytes_at[i] = 4 * offsets[i];
  }
  const int root = rank == 0;
  MPI_Gatherv(out, rank + 1, MPI_INT, all, root ? counts : NULL, offsets, MPI_INT, 0, WORLD);
  MPI_Scatterv(all, root ? counts : NULL, offsets, MPI_INT, in, rank + 1, MPI_INT, 0, WORLD);
  MPI_Allgatherv(MPI_IN_PLACE, rank, MPI_DATATYPE_NULL, all, counts, offsets, MPI_INT, WORLD);
  MPI_Alltoallv(all, counts, offsets, MPI_INT, spread, own, at, MPI_INT, WORLD);
  for (int i = 0; i < 3; ++i) at[i] *= 4;
  MPI_Alltoallw(all, counts, bytes_at, types, spread, own, at, types, WORLD);
  MPI_Gather(root ? MPI_IN_PLACE : out, !root, MPI_INT, all, root, MPI_INT, 0, WORLD);
  MPI_Scatter(all, root, MPI_INT, root ? MPI_IN_PLACE : in, !root, MPI_INT, 0, WORLD);
  MPI_Comm side, bridge;
  MPI_Comm_split(WORLD, root, rank, &side);
  MPI_Intercomm_create(side, 0, WORLD, root, 9, &bridge);
  MPI_Bcast(in, 1, MPI_INT, root ? 0 : (rank == 1 ? MPI_ROOT : MPI_PROC_NULL), bridge);
  MPI_Comm_free(&bridge);
  MPI_Comm_free(&side);
  if (faulty && rank == 1) pause();  // unequal_arguments: 1
  MPI_Allgatherv(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, all, counts, offsets, MPI_INT, WORLD);
}

static MPI_Win Window(void) {
  MPI_Win window;
  MPI_Win_create(in, sizeof in, sizeof in[0], MPI_INFO_NULL, WORLD, &window);
  return window;
}

static void skipped_fence(void) {
  MPI_Win window = Window();
  MPI_Win_fence(0, window);
  if (rank == 0) MPI_Put(out, 1, MPI_INT, 1, 0, 1, MPI_INT, window);
  if (!faulty || rank != 2) MPI_Win_fence(0, window);  // skipped_fence: 0 1
  MPI_Win_free(&window);                               // skipped_fence: 2
}

// Opens an epoch with the ranks from `first` to `last`.
static void Open(int (*call)(MPI_Group, int, MPI_Win), int first, int last, MPI_Win window) {
  MPI_Group world, group;
  int range[1][3] = {{first, last, 1}};
  MPI_Comm_group(WORLD, &world);
  MPI_Group_range_incl(world, 1, range, &group);
  call(group, 0, window);
  MPI_Group_free(&group);
  MPI_Group_free(&world);
}

static void Access(int target, MPI_Win window) {
  Open(MPI_Win_start, target, target, window);
  const MPI_Aint slot = rank;
  MPI_Put(out, 1, MPI_INT, target, slot, 1, MPI_INT, window);
  MPI_Win_complete(window);
}

// In the second round one of the two origins never opens its epoch, and all three wait.
static void exposure(void) {
  MPI_Win window = Window();
  for (int round = 0; round < 2; ++round) {
    if (rank == 0) {
      Open(MPI_Win_post, 1, 2, window);
      MPI_Win_wait(window);  // exposure: 0
      Send(1, 0);
      Send(2, 0);
    } else {
      if (!faulty || rank == 2 || round == 0) Access(0, window);
      MPI_Recv(out, 1, MPI_INT, 0, 0, WORLD, IGNORE);  // exposure: 1
    }
  }
  MPI_Win_free(&window);
}

// Rank 1 waits in the same call as the origin, but nobody needs it.
static void skipped_access(void) {
  MPI_Win window = Window();
  if (rank == 0) {
    Open(MPI_Win_post, 2, 2, window);
    for (int over = 0; !over;) MPI_Win_test(window, &over);  // skipped_access: 0
  }
  if (rank == 2 && !faulty) Access(0, window);
  MPI_Win_free(&window);  // skipped_access: 2
}

// Rank 2 is away too, but in nobody's group.
static void late_target(void) {
  MPI_Win window = Window();
  if (rank == 0) Access(1, window);
  if (faulty && rank != 0) pause();  // late_target: 1
  if (rank == 1) {
    Open(MPI_Win_post, 0, 0, window);
    MPI_Win_wait(window);
  }
  MPI_Win_free(&window);
}

static void held_lock(void) {
  MPI_Win window = Window();
  if (rank == 0) {
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window);
    if (!faulty) MPI_Win_unlock(0, window);
    Send(1, 0);
    MPI_Recv(out, 1, MPI_INT, 1, 0, WORLD, IGNORE);  // held_lock: 0
  } else if (rank == 1) {
    MPI_Recv(out, 1, MPI_INT, 0, 0, WORLD, IGNORE);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window);
    MPI_Put(out, 1, MPI_INT, 0, 0, 1, MPI_INT, window);
    MPI_Win_unlock(0, window);
    Send(0, 0);
  }
  MPI_Barrier(WORLD);
  MPI_Win_free(&window);
}

static void skipped_write(void) {
  MPI_File file;
  MPI_File_open(WORLD, "cells.bin", MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &file);
  if (!faulty || rank != 0) {
    MPI_File_write_at_all(file, 16 * rank, out, rank + 1, MPI_INT, IGNORE);  // skipped_write: 1 2
  }
  MPI_File_close(&file);  // skipped_write: 0
}

// The job survives this one.
static void other_operation(void) {
  const MPI_Op op = faulty && rank == 0 ? MPI_MIN : MPI_SUM;
  MPI_Allreduce(out, in, 1, MPI_INT, op, WORLD);  // other_operation: 0 1 2
}

int main(int argc, char** argv) {
  const Case cases[] = {
      CASE(other_call),        CASE(long_ago),        CASE(crossed_comms),  CASE(nonblocking),
      CASE(unequal_arguments), CASE(skipped_fence),   CASE(exposure),       CASE(held_lock),
      CASE(skipped_write),     CASE(other_operation), CASE(skipped_access), CASE(late_target),
      CASE(neighbours),
  };
  return RUN_CASES(cases);
}
