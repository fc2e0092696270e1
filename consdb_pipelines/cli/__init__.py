"""The `consdb-pipelines` command. Subcommands import heavy libraries only when they run."""
