# Every key but `input.generate`, `rules.codes` and those of an existing cluster, which other cases hold.
version: 1
input:
  path: [season.json]
  format: json
  encoding: latin-1
  records: season.games
  fields:
    id: name
    history: log
    secret: answer.code
    expected: solvable
    rules: "{length: digits}"
  pattern: '(?P<guess>\d+) -> (?P<feedback>\S+)'
  empty_ok: true
  pad_zeros: true
  drop_winning_turn: true
  storage_options: {}
rules:
  preset: bulls-and-cows
  length: 4
  alphabet: 012345
  repeats: false
  leading_zero: false
  feedback: pegs
  scoring: standard
  strict_guesses: false
  max_turns: 3
  notation: {exact: [B], misplaced: [W], absent: ["."]}
verify: {examples: 2, count: unique, explain: false, budget_seconds: 60, validation: every-row}
output:
  path: ${RESULTS}
  format: jsonl
  keep: [player, answer]
  group_by: [player]
  storage_options: {}
cluster: {workers: 0, memory_limit: 2GiB, wait_seconds: 30, shard_rows: 100}
fail_on: {invalid: 0.5, infeasible: 0.5, unknown: 0, ambiguous: 1, wrong_secret: 0, wrong_label: 0}
