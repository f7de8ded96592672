"""Runs a command, and kills its own process group, JVM included, once the named table has been written.

With `before:`, just before that write.
"""

import os
import signal
import sys

from cocluster_spark.cli import main
from cocluster_spark.store.delta import Store

moment, *arguments = sys.argv[1:]
write = Store._write


def write_and_die(store, table, *more, **options):
    if moment != f"before:{table.name}":
        write(store, table, *more, **options)
    if moment.removeprefix("before:") == table.name:
        os.killpg(0, signal.SIGKILL)


Store._write = write_and_die
main(arguments)
