# A column for each guess, and the answer, but no scores.
input:
  path: ../../data/shapes/guesses-only.csv
  fields:
    history: "[first, second, third][?@]"
    secret: answer
  score_from_secret: true
  drop_winning_turn: true
rules: wordle
output:
  path: ../../out/guesses-only
