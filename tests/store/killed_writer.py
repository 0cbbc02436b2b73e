"""A script that kills itself inside a write transaction on the database in `sys.argv[1]`."""

import os
import signal
import sys

from draftwise.store import tables
from draftwise.store.store import Store

if __name__ == "__main__":
    with Store(sys.argv[1]).begin_write("catalog") as connection:
        connection.execute(tables.gpus.delete())
        os.kill(os.getpid(), signal.SIGKILL)
