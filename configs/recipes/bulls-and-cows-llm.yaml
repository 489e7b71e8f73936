# stalkermustang/llm-bulls-and-cows-benchmark: one JSON document of games for each model.
input:
  path: ${DATASETS}/bulls-and-cows-llm/*.json
  records: games
  fields:
    secret: target
    rules: "{length: length(target)}"
rules: bulls-and-cows
output:
  path: ../../out/bulls-and-cows-llm
  group_by: [success]
fail_on: [invalid, infeasible, wrong_secret]
