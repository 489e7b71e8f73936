version: 1
input:
  path: in
rules: mastermind
verify:
  explain: true
output:
  path: parquet
  keep: [secret]
cluster:
  workers: 0
fail_on: []
