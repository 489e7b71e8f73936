# An environment's log: a line for each step, in any order within its episode.
input:
  path: ../../data/shapes/steps.jsonl
  turn_rows: true
  fields:
    id: episode
    turn: step
    history: "history[].{guess: action, feedback: observation}"
  bad_turns: skip
rules: mastermind
output:
  path: ../../out/steps
