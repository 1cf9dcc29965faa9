schema_version: 1
name: jets

images:
  cpu: Containerfile
max_threads: 1

command: [python3, "{{ skill }}/scripts/cluster.py",
          --config, "{{ config }}", --input, "{{ input }}", --output, "{{ output }}"]

input:
  helper: scripts/probe.py
output:
  name: jets.csv
  helper: scripts/merge.py
completion:
  helper: scripts/completed.py
sample:
  helper: scripts/sample.py

config:
  event_field: events
  batch_field: batch_size
allowed_fields: [batch_size]

estimation:
  batch_sizes: [1000, 300, 100, 30, 10, 3, 1]
  parameters:
    fixed_mib: 50
    mib_per_particle: 0.00052
    seconds_per_particle: 0.000005
    seconds_per_batch: 0.01
  # `held` is the number of final-state particles in the batch that ends with this event.
  host_memory_mib: >-
    parameters.fixed_mib + parameters.mib_per_particle * min(event.per_batch.held, shard_size)
  seconds: parameters.seconds_per_particle * event.size_metric + parameters.seconds_per_batch / batch
  startup_seconds: 1
