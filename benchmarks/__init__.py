"""Speed and memory beside the tools that this project replaces. Run with `make bench`."""
