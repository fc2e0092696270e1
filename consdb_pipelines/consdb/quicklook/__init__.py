"""Parquet, ECSV and CSV files into the four quicklook tables."""
