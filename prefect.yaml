# Deployments of the three flows: `prefect deploy --all`, with a process work pool named metatrawl.
# Set METATRAWL_DB to the full path of the project database first.
name: metatrawl

# Without a pull step, Prefect copies the whole working folder for every run. Ours is installed and needs no files.
pull:
  - prefect.deployments.steps.set_working_directory:
      directory: /

definitions:
  project: &project
    db: "{{ $METATRAWL_DB }}"
  pool: &pool
    name: metatrawl
    job_variables:
      env: # threads then share freed memory, as they do under the command line
        MALLOC_ARENA_MAX: "2"
        ARROW_DEFAULT_MEMORY_POOL: system

deployments:
  - name: sync-profile
    entrypoint: metatrawl.flows.sync:sync_profile
    parameters: *project
    work_pool: *pool

  - name: matrix-build
    entrypoint: metatrawl.flows.matrix:build_matrices
    parameters: *project
    work_pool: *pool

  - name: compare
    entrypoint: metatrawl.flows.compare:compare_matrices
    parameters: *project
    work_pool: *pool
