"""A run: its config, its shards, its cluster and its output folder. Begin with `run`.

settings   config, loading, secrets
input      inputs, generating, survey, surveying, plan, preview
work       task, counting, tally, ledger, summary, progress
workers    pool, connecting, cluster, remote, local_cluster, supervisor
files      storage, folder, lock, output, results, digests
faults     failures, signals
"""
