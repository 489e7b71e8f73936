# Find faults, duplicates and leaks between splits, and write a copy without them.
input:
  path: ../../data/shapes/splits
  fields: {split: "regexp_extract(_source, 'train|test')"}
rules: mastermind
verify: {duplicates: renamed} # the same but for colours and the order of turns
output: {path: ../../out/sign-off}
fail_on: [faulty, leak]
export: {path: ../../out/clean, drop: [faulty, duplicate, leak]}
