"""Status, metrics and pictures, shared by the command, the pages and the checks."""
