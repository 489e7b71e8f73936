# clembench/clembench-runs: Wordle, with a colour after each letter, as in "a<red> p<yellow>".
input:
  path: ${DATASETS}/clembench-wordle/episodes.jsonl
  fields:
    id: path
    history: turns_guess_feedback
    secret: target_word
rules:
  preset: wordle
  notation: {exact: [green], misplaced: [yellow], absent: [red]}
verify:
  explain: true
output:
  path: ../../out/clembench-wordle
fail_on: [invalid, infeasible, wrong_secret]
