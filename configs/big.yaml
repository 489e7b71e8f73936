# Five million Mastermind puzzles, made on the workers by the first run.
input:
  path: ../data/big
  generate: {count: 5000000, seed: 1, faults: 0.05}
rules: mastermind
output:
  path: ../out/big
fail_on:
  faulty: 0.06 # the faults that are planted above
  unknown: 0
  invalid: 0.002 # the generator makes about one record in a thousand malformed
