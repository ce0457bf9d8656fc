"""A pool with one process on each device."""

from concurrent.futures import ProcessPoolExecutor

import migrun
from migrun.multiprocessing import initializer


def work(number):
    return f"{number} squared is {number**2}, says {migrun.current_lease().device.id}"


if __name__ == "__main__":
    with ProcessPoolExecutor(len(migrun.devices()), initializer=initializer) as pool:
        print(*pool.map(work, range(6)), sep="\n")
