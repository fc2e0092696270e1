"""Rubin's prompt products: copying the APDB's replica chunks to the PPDB, proving the copy, and pruning."""
