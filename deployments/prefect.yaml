# Defines the deployments of `seqtab serve` for the work pool `seqtab`. Deploy them with:
#   prefect --no-prompt deploy --all --prefect-file prefect.yaml
name: seqtab
prefect-version: 3.9.8

# seqtab is installed on the workers, so there is no code to build, push or pull.
build: []
push: []
pull: []

definitions:
  pool: &pool
    name: seqtab
    job_variables:
      env:
        DO_NOT_TRACK: "1"
        PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY: "false"

deployments:
  - name: full
    description: Run every stage of a project.
    entrypoint: seqtab.flows.full.full
    work_pool: *pool
  - name: stage
    description: Run one stage of a project, and build what it needs.
    entrypoint: seqtab.flows.full.full
    parameters: {stage: validate}
    work_pool: *pool
  - name: embed
    description: Embed and score new files with a model folder.
    entrypoint: seqtab.flows.embed.embed
    work_pool: *pool
    # To use this schedule, put in your own paths and set `active` to true.
    schedules:
      - cron: "0 3 * * *"
        timezone: UTC
        active: false
        parameters:
          model: /data/model
          events: /data/events
          more: {}  # the model's `more_events`, such as {visits: /data/visits}
          as_of: today
          out: /data/embeddings-{date}.parquet
          scores: /data/scores-{date}.parquet
