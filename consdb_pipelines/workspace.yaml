load_from:
  - python_module:
      module_name: consdb_pipelines.definitions
      location_name: consdb_pipelines
