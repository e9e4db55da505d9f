# Runs one project every night on the work pool `seqtab`, and prunes its cache. Deploy it with:
#   SEQTAB_PROJECT=/abs/project.yaml prefect --no-prompt deploy --all --prefect-file nightly.yaml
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
  - name: nightly
    description: Run every stage of a project on the events up to today.
    entrypoint: seqtab.flows.full.full
    work_pool: *pool
    parameters:
      project: "{{ $SEQTAB_PROJECT }}"
      overrides: [as_of=today]
    concurrency_limit: 1
    schedules:
      - {cron: "0 2 * * *", timezone: UTC}
  - name: prune
    description: Remove old entries from the project's cache.
    entrypoint: seqtab.flows.prune.prune
    work_pool: *pool
    parameters:
      project: "{{ $SEQTAB_PROJECT }}"
      older_than: 3d
    schedules:
      - {cron: "0 14 * * *", timezone: UTC}
