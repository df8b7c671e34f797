from mpi4py import MPI


def échange(world):
    other = 1 - world.rank
    request = world.Irecv(bytearray(16), other, 5)
    world.Send(bytes(16), other, 5)  # // @send
    request.Wait()
    world.Allgatherv(bytes(4), bytearray(8))
    world.Set_name("everyone")


échange(MPI.COMM_WORLD)
