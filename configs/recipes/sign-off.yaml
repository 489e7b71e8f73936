# Find faults, duplicates and leaks between splits, and write a copy without them.
input:
  path: ../../data/shapes/splits # train.jsonl and test.jsonl
rules: mastermind
verify: {duplicates: renamed} # the same but for colours and the order of turns
output: {path: ../../out/sign-off}
export: {path: ../../out/clean, drop: [faulty, duplicate, leak]}
