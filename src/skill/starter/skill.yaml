# `pkg-assistant skill schema` describes every key, and `pkg-assistant skill validate` checks them.
schema_version: 1
name: skill-name

# A checkout of the package, which templates find at {{ upstream }}.
# upstream: {url: "https://example.org/package.git", pin: v1.0.0}

images:
  cpu: Containerfile
max_threads: 1

command: [python3, "{{ skill }}/scripts/launch.py", "{{ config }}", "{{ input }}", "{{ output }}"]

input:
  helper: scripts/probe.py
output:
  name: sums.txt
  helper: scripts/merge.py
completion:
  helper: scripts/completed.py
sample:
  helper: scripts/sample.py

config:
  event_field: events
  batch_field: batch_size
# A retry may change these. Everything else is physics.
allowed_fields: [batch_size]

estimation:
  batch_sizes: [1000, 100, 10, 1]
  parameters: {fixed_mib: 20, mib_per_number: 0.0001}
  host_memory_mib: parameters.fixed_mib + parameters.mib_per_number * min(batch, event.size_metric)
  seconds: event.size_metric / 1000000
  startup_seconds: 0.5
