# HAE-RAE/logical-puzzles, as CSV and JSONL: the turns stand only in the question's text.
input:
  path: ${DATASETS}/number-baseball/number_baseball_en*
  fields:
    history: question
    secret: answer
    rules: "{length: length(answer)}"
  pattern: 'Guess: (?P<guess>\d+) -> (?P<feedback>.+)'
rules: bulls-and-cows
output:
  path: ../../out/number-baseball-text
  group_by: [difficulty]
fail_on: [invalid, infeasible, ambiguous, wrong_secret]
