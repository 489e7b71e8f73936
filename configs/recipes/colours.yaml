# Colour names, with each game's rules in fields of its own.
input:
  path: ../../data/shapes/colours.jsonl
  fields:
    history: guess_history
    secret: game.secret_code
    rules: "{length: game.code_length, alphabet: game.possible_colors}"
output:
  path: ../../out/colours
