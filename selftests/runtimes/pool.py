# SPDX-License-Identifier: GPL-2.0-only
"""Two ranks exchange arrays, and then messages from a pool of shared memory that they trim."""
import array
import mmap
import os

from mpi4py import MPI

SIZE = 1 << 17
world = MPI.COMM_WORLD
partner = 1 - world.rank


def say(what, right):
    right = world.allreduce(right, MPI.LAND)
    if world.rank == 0:
        print(f'{what}: {"right" if right else "wrong"}', flush=True)


def allreduce_is_right(count):
    values = array.array('q', range(world.rank, world.rank + count))
    world.Allreduce(MPI.IN_PLACE, values)
    return values == array.array('q', range(1, 1 + 2 * count, 2))


def arrives(pool, inbox, byte):
    pool[:] = bytes([byte]) * SIZE
    world.Sendrecv(pool, partner, recvbuf=inbox, source=partner)
    return inbox[:] == pool[:]


say('allreduce', all([allreduce_is_right(count) for count in (5000, 40000, 20000, 60000)]))

fd = os.memfd_create('pool')
os.ftruncate(fd, SIZE)
pool, inbox = mmap.mmap(fd, SIZE), mmap.mmap(-1, SIZE)
assert arrives(pool, inbox, 1)
os.ftruncate(fd, 0)
os.ftruncate(fd, SIZE)
say('after trimming', arrives(pool, inbox, 2))
