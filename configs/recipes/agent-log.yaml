# An agent's log, in which a turn that it failed to parse has no guess.
input:
  path: ../../data/shapes/agent-log.jsonl
  fields:
    history: "turns[?parsed]"
    rules: "{length: config.num_pegs}"
rules: {length: 4, alphabet: "0123456"}
output:
  path: ../../out/agent-log
