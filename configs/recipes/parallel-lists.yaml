# Guesses in one list and their scores in another.
input:
  path: ../../data/shapes/parallel-lists.jsonl
  fields:
    history: "zip(guesses, replies)"
rules: bulls-and-cows
output:
  path: ../../out/parallel-lists
