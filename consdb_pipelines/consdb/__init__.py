"""Rubin's Consolidated Database: loading a night's files, and checking its tables."""
