input:
  path: puzzles.jsonl
  generate: {count: 4, seed: 3, turns: 2-3, faults: 0.5}
rules: mastermind
output:
  path: out
cluster:
  workers: 0
fail_on: []
