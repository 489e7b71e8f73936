# stalkermustang/llm-bulls-and-cows-benchmark: a JSON document for each model, whose header has
# the rules and the model's name.
input:
  path: ${DATASETS}/bulls-and-cows-llm/*.json
  records: games
  fields:
    secret: target
    rules: >-
      _document.config.benchmark.{length: target_length, repeats: allow_repeating_digits}
rules: bulls-and-cows
verify:
  play: true
output:
  path: ../../out/bulls-and-cows-llm
  group_by: [_document.config.llm.model]
fail_on: [invalid, infeasible, wrong_secret]
