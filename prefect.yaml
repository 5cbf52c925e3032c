# The deployments. `metatrawl serve` and `metatrawl deploy` read this file. So does `prefect deploy --all`, once there
# is a work pool named metatrawl and METATRAWL_DB holds the full path of the project database.
name: metatrawl

# Without a pull step, Prefect copies the whole working folder for every run. Ours is installed and needs no files.
pull:
  - prefect.deployments.steps.set_working_directory:
      directory: /

definitions:
  common: &common
    parameters:
      db: "{{ $METATRAWL_DB }}"
    # A run that comes due while the last is still at work is dropped; the next one finds whatever is left.
    concurrency_limit: { limit: 1, collision_strategy: CANCEL_NEW }
    work_pool:
      name: metatrawl
      job_variables:
        env: # as under the command line: patience with a busy server, and threads that share freed memory
          PREFECT_CLIENT_MAX_RETRIES: "8"
          MALLOC_ARENA_MAX: "2"
          ARROW_DEFAULT_MEMORY_POOL: system

# Only sync-all's schedule starts switched on. Switch on the others instead to give each step a pace of its own.
deployments:
  - <<: *common
    name: sync-all
    entrypoint: metatrawl.flows.chain:sync_all
    description: Take in new inputs, profile the pending samples, compare the new pairs, call strains and write the report.
    schedules: [{ slug: hourly, interval: 3600, active: true }]

  - <<: *common
    name: sync-profile
    entrypoint: metatrawl.flows.sync:sync_profile
    description: Profile every pending sample, and commit each on its own.
    schedules: [{ slug: hourly, interval: 3600, active: false }]

  - <<: *common
    name: matrix-build
    entrypoint: metatrawl.flows.matrix:build_matrices
    description: Bring each genome's matrix in line with the project's samples.
    schedules: [{ slug: nightly, cron: "0 1 * * *", active: false }]

  - <<: *common
    name: compare
    entrypoint: metatrawl.flows.compare:compare_matrices
    description: Compare the pairs that are new in each matrix.
    schedules: [{ slug: nightly, cron: "0 3 * * *", active: false }]

  - <<: *common
    name: ensembl-metadata
    entrypoint: metatrawl.flows.ensembl:ensembl_metadata
    description: Read the taxa, assemblies and names of Ensembl core databases, and add them to the project.
    # Each run has its own table, so none may be dropped.
    concurrency_limit: { limit: 1, collision_strategy: ENQUEUE }

  - <<: *common
    name: blast
    entrypoint: metatrawl.flows.blast:split_blast
    description: Search a query with BLAST in chunks, and merge the hits.
    # Each run has its own query, so none may be dropped.
    concurrency_limit: { limit: 1, collision_strategy: ENQUEUE }

  - <<: *common
    name: genes-annotate
    entrypoint: metatrawl.flows.blast:annotate_genes
    description: Store the best BLAST hits of the genes of new or changed genomes.
    schedules: [{ slug: nightly, cron: "0 5 * * *", active: false }]

  - <<: *common
    name: strains-search
    entrypoint: metatrawl.flows.search:strains_search
    description: Say which samples carry the strain of an isolate, from their stored counts.
    # Each run has its own query, so none may be dropped.
    concurrency_limit: { limit: 1, collision_strategy: ENQUEUE }
