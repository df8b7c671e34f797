"""An mpi4py program in which rank 1 makes the mistake that its argument names."""
import ctypes
import sys

from mpi4py import MPI

world = MPI.COMM_WORLD
mistake = sys.argv[1] if world.rank == 1 else ""


def load(name):
    return {}[name]  # @raises @aborts


def relax():
    while mistake == "loops": pass  # @loops


world.Barrier()
try:
    load("optional")
except KeyError:
    pass
print("ready", flush=True)
relax()
if mistake == "raises":
    load("grid")
if mistake == "aborts":
    try:
        load("cell")
    except KeyError:
        world.Abort(3)
if mistake == "faults":
    ctypes.string_at(0)  # @faults
if mistake == "shapes":
    import numpy

    numpy.dot(numpy.ones(3), numpy.ones(4))  # @shapes
if world.rank == 0:
    world.Send(bytes(80), 1)
else:
    world.Recv(bytearray(40 if mistake == "truncates" else 80), 0)  # @truncates
if sys.argv[1] in ("norm", "petsc"):
    from petsc4py import PETSc

    vector = PETSc.Vec().createMPI(10)
    if mistake == "norm":
        vector.norm()  # @norm
    world.bcast(bytes(1 << 20))
world.Barrier()
