"""The Keck Planet Finder's time-series database (TSDB)."""
