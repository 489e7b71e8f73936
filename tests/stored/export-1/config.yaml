input:
  path: in
rules: mastermind
output:
  path: out
export:
  path: clean
  rejects: rejects
cluster:
  workers: 0
