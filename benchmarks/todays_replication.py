"""Runs in the peer's environment: copies every chunk with lsst-dax-ppdb, and prints the seconds that took."""

import sys
import time

from lsst.dax.apdb import ApdbReplica
from lsst.dax.ppdb import Ppdb
from lsst.dax.ppdb.replicator import Replicator

apdb, ppdb = ApdbReplica.from_uri(sys.argv[1]), Ppdb.from_uri(sys.argv[2])
# Connects, which is part of start-up.
apdb.getReplicaChunks()
replicator = Replicator(apdb, ppdb, False, 300, 900, 360)
start = time.perf_counter()
replicator.run(single=False, exit_on_empty=True)
print(time.perf_counter() - start)
