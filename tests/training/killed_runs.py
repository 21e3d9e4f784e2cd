"""Kill one run again and again, and print the step of the checkpoint that each kill leaves.

Each attempt is forked from this process, which has already paid for the imports.
"""

import os
import signal
import time
from pathlib import Path

import numpy as np

import so3gpu
from so3gpu.training.checkpoint import Checkpoint

SETTINGS = {"lmax": 5, "channels": 4, "blocks": 2, "lead": "6h", "epochs": 6, "batch_size": 4}
SETTINGS |= {"dropout": 0.2, "mirror": True, "checkpoint_every": "0s", "quiet": True}


def saved_step():
    """The step of the checkpoint, which must open whenever it exists."""
    paths = list(Path("killed").glob("*.h5"))
    return Checkpoint.read(paths[0]).values["record"]["step"] if paths else -1


def main():
    so3gpu.train("winds.nc", "unbroken", **SETTINGS)
    for attempt, delay in enumerate(np.random.default_rng(0).uniform(0, 0.04, 10)):
        before = saved_step()
        if not (child := os.fork()):
            try:
                so3gpu.train("winds.nc", "killed", resume=True, **SETTINGS)
            finally:
                os._exit(0)
        # The first kills fall into the preparation, the others among steps and saves.
        while attempt > 2 and saved_step() == before:
            if os.waitid(os.P_PID, child, os.WEXITED | os.WNOHANG | os.WNOWAIT):
                break
            time.sleep(0.01)
        time.sleep(delay)
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)
        print(saved_step(), flush=True)
    so3gpu.train("winds.nc", "killed", resume=True, **SETTINGS)


if __name__ == "__main__":
    main()
