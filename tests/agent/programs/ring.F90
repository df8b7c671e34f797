! BINDING is 77, 90 or 2008.
program ring
#if BINDING == 2008
  use mpi_f08
#elif BINDING == 90
  use mpi
#endif
  implicit none
#if BINDING == 77
  include 'mpif.h'
#endif
#if BINDING == 2008
  type(MPI_Request) :: request
#else
  integer :: request
#endif
  integer :: rank, error, counts(2), offsets(2), outgoing(8), incoming(8)

  counts = 1
  offsets = [0, 1]
  outgoing = 42
  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  call MPI_Irecv(incoming, 4, MPI_INTEGER, 1 - rank, 5, MPI_COMM_WORLD, request, error)
  call MPI_Send(outgoing(1:8:2), 4, MPI_INTEGER, 1 - rank, 5, MPI_COMM_WORLD, error)  ! // @send
  call MPI_Wait(request, MPI_STATUS_IGNORE, error)
  if (incoming(4) /= 42) stop 1
  call MPI_Allgatherv(outgoing, 1, MPI_INTEGER, incoming, counts, offsets, MPI_INTEGER, &
                      MPI_COMM_WORLD, error)
  call MPI_Comm_set_name(MPI_COMM_WORLD, 'everyone', error)
  call MPI_Finalize(error)
end program
