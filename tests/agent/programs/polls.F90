! Two tests by turns, which reach the library from one place in its bindings.
program polls
  implicit none
  include 'mpif.h'
  integer :: request, error, i, incoming(1), outgoing(1)
  logical :: found

  outgoing = 42
  call MPI_Init(error)
  call MPI_Irecv(incoming, 1, MPI_INTEGER, 0, 5, MPI_COMM_WORLD, request, error)
  do i = 1, 3000
    call MPI_Test(request, found, MPI_STATUS_IGNORE, error)  ! // @often
    if (mod(i, 3) /= 0) cycle
    call MPI_Test(request, found, MPI_STATUS_IGNORE, error)  ! // @seldom
  end do
  call MPI_Send(outgoing, 1, MPI_INTEGER, 0, 5, MPI_COMM_WORLD, error)
  call MPI_Wait(request, MPI_STATUS_IGNORE, error)
  call MPI_Finalize(error)
end program
