# HAE-RAE/logical-puzzles: turns as objects, and a length that differs between records.
input:
  path: ${DATASETS}/number-baseball/structured_*.jsonl
  fields:
    history: hints
    secret: answer
    rules: "{length: num_digits}"
rules: bulls-and-cows
output:
  path: ../../out/number-baseball
  group_by: [difficulty]
fail_on: [invalid, infeasible, ambiguous, wrong_secret]
