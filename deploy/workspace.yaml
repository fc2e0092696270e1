load_from:
  - grpc_server:
      host:
        env: CODE_LOCATION_HOST
      port: 4000
      location_name: consdb_pipelines
