# Games by two made-up players, graded.
input:
  path: ../../data/shapes/players.jsonl
rules: mastermind
verify: {play: true}
output:
  path: ../../out/players
  group_by: [model]
