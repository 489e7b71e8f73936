# Two small files that show each verdict.
input:
  path: ../data/samples
rules: mastermind # for the records that name none
verify:
  explain: true
  budget_seconds: 1 # one puzzle is far too hard for this, and stays unknown
output:
  path: ../out/sample
  format: jsonl
fail_on: [] # the faults are there on purpose
