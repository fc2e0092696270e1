"""Writing to the PPDB, and our bookkeeping there."""
