#include "modes.h"

// Members give different arguments wherever MPI lets them.
static void agreeing(void) {
  const int counts[] = {1, 2, 3};
  const int offsets[] = {0, 1, 3};
  const int is_root = rank == 1;
  MPI_Datatype pair;
  MPI_Type_contiguous(2, MPI_INT, &pair);
  MPI_Type_commit(&pair);
  MPI_Bcast(in, is_root ? 2 : 1, is_root ? MPI_INT : pair, 1, WORLD);
  MPI_Gather(is_root ? MPI_IN_PLACE : out, is_root ? 0 : 3, is_root ? MPI_DATATYPE_NULL : MPI_INT,
             in, is_root ? 3 : -1, is_root ? MPI_INT : MPI_DATATYPE_NULL, 1, WORLD);
  MPI_Gatherv(out, counts[rank], MPI_INT, in, is_root ? counts : NULL, offsets, MPI_INT, 1, WORLD);
  MPI_Allgatherv(out, counts[rank], MPI_INT, in, counts, offsets, MPI_INT, WORLD);
  MPI_Allreduce(MPI_IN_PLACE, in, 4, MPI_DOUBLE, MPI_MAX, WORLD);  // @allreduce
  MPI_Request request;
  MPI_Ibarrier(WORLD, &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void communicators(void) {
  MPI_Comm half, copy, inter, merged;
  MPI_Comm_split(WORLD, rank % 2, rank, &half);
  MPI_Comm_set_name(half, "half");
  if (rank == 0) MPI_Comm_dup(MPI_COMM_SELF, &copy);  // Puts the ranks' own numbers out of step.
  MPI_Comm_dup(half, &copy);
  MPI_Comm_set_name(copy, "copy");
  MPI_Intercomm_create(half, 0, WORLD, 1 - rank % 2, 5, &inter);
  MPI_Comm_set_name(inter, "inter");
  MPI_Intercomm_merge(inter, rank % 2, &merged);
  MPI_Comm_set_name(merged, "merged");
  if (rank == 0) MPI_Send(out, 1, MPI_BYTE, 1, 0, inter);
  if (rank == 3) MPI_Recv(in, 1, MPI_BYTE, 0, 0, inter, MPI_STATUS_IGNORE);
  MPI_Comm_free(&copy);
}

static void others(void) {
  MPI_Comm ring;
  const int periodic = 1;
  MPI_Cart_create(WORLD, 1, &size, &periodic, 0, &ring);
  MPI_Neighbor_allgather(out, 1, MPI_INT, in, 1, MPI_INT, ring);

  MPI_Win window;
  int* base;
  MPI_Win_allocate(64, 4, MPI_INFO_NULL, WORLD, &base, &window);
  MPI_Info hints;
  MPI_Info_create(&hints);
  MPI_Comm_set_info(ring, hints);
  MPI_Win_set_info(window, hints);
  MPI_Win_fence(0, window);
  MPI_Put(out, 3, MPI_INT, 1 - rank, 0, 3, MPI_INT, window);
  MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
  MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window);
  MPI_Accumulate(out, 2, MPI_INT, 0, 0, 2, MPI_INT, MPI_SUM, window);
  MPI_Win_unlock(0, window);
  MPI_Win_free(&window);

  MPI_File file;
  MPI_File_open(WORLD, "results.dat", MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &file);
  MPI_File_write_at_all(file, 100 * rank, out, 1 + rank, MPI_INT, MPI_STATUS_IGNORE);
  MPI_File_seek(file, 0, MPI_SEEK_END);
  MPI_Offset position;
  MPI_File_get_position_shared(file, &position);
  MPI_File_close(&file);
}

static void attached(void) {
  MPI_Win window;
  MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &window);
  MPI_Win_attach(window, in, 4096);  // @attach
  MPI_Win_detach(window, in);
  MPI_Win_free(&window);
}

// Not every library has ports over UCX.
static void ports(void) {
  char port[MPI_MAX_PORT_NAME] = "";
  MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
  MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
  const int opened = MPI_Open_port(MPI_INFO_NULL, port) == MPI_SUCCESS;  // @port
  printf("%d%d", opened, opened && MPI_Close_port(port) == MPI_SUCCESS);
}

// Rank 0 is the target of ranks 1 and 2, and then twice of rank 2 alone.
static void epochs(void) {
  MPI_Win window;
  MPI_Group world, group;
  MPI_Win_create(in, 64, 1, MPI_INFO_NULL, WORLD, &window);
  MPI_Comm_group(WORLD, &world);
  const int ranks[] = {0, 2, 1};
  for (int round = 0; round < (rank == 1 ? 1 : 3); ++round) {
    MPI_Group_incl(world, rank == 0 && round == 0 ? 2 : 1, ranks + (rank == 0), &group);
    if (rank == 0) {
      MPI_Win_post(group, 0, window);
      if (round < 2) MPI_Win_wait(window);
      for (int over = round < 2; !over;) MPI_Win_test(window, &over);
    } else {
      MPI_Win_start(group, 0, window);
      MPI_Put(out, 1, MPI_BYTE, 0, rank, 1, MPI_BYTE, window);
      MPI_Win_complete(window);
    }
    MPI_Group_free(&group);
  }
  MPI_Win_free(&window);
}

#if MPI_VERSION >= 4 || OMPI_MAJOR_VERSION >= 5
static void persistent(void) {
  MPI_Request both[2];
  MPI_Allreduce_init(out, in, 2, MPI_INT, MPI_SUM, WORLD, MPI_INFO_NULL, &both[0]);
  MPI_Barrier_init(WORLD, MPI_INFO_NULL, &both[1]);
  for (int i = 0; i < 3; ++i) {
    MPI_Start(&both[rank]);
    MPI_Start(&both[1 - rank]);
    MPI_Waitall(2, both, MPI_STATUSES_IGNORE);
  }
  MPI_Request_free(&both[0]);
  MPI_Request_free(&both[1]);
}

static int UseSession(void) {
  MPI_Session session;
  MPI_Group group;
  MPI_Comm comm;
  MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
  MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
  MPI_Comm_create_from_group(group, "test", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
  MPI_Comm_set_name(comm, "all");
  MPI_Comm_rank(comm, &rank);
  if (rank == 0) MPI_Send(out, 1, MPI_INT, 1, 4, comm);
  if (rank == 1) MPI_Recv(in, 1, MPI_INT, 0, 4, comm, MPI_STATUS_IGNORE);
  MPI_Group_free(&group);
  MPI_Comm_free(&comm);
  return MPI_Session_finalize(&session);
}
#else
#define persistent NULL
#define UseSession() 1
#endif

int main(int argc, char** argv) {
  const struct Mode modes[] = {
      MODE(agreeing), MODE(communicators), MODE(others),     MODE(attached),
      MODE(ports),    MODE(epochs),        MODE(persistent), {0}};
  return strcmp(argv[1], "session") == 0 ? UseSession() : RunMode(argc, argv, modes);
}
