# Dagster's UI on this machine's loopback. Whoever reaches it can start any job.
services:
  webserver:
    ports: ["127.0.0.1:3000:3000"]
