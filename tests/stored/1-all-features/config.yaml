input:
  path: in
  fields:
    split: "regexp_extract(_source, 'train|test')"
    answer: reply
    options: choices
    key: right
rules: mastermind
verify: {explain: true, play: true, duplicates: renamed}
output: {path: parquet, keep: [model], group_by: [model]}
cluster: {workers: 0}
fail_on: {faulty: 0.9, leak: 0.5}
gates: {max_shrink: 0.1}
