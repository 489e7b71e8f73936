# Wordle feedback as a sentence for each letter.
input:
  path: ../../data/shapes/sentences.jsonl
  fields:
    history: 'turns[].[guess, regexp_extract_all(reply, ''is (\w+)'')]'
rules:
  preset: wordle
  notation: {exact: [placed], misplaced: [elsewhere], absent: [missing]}
output:
  path: ../../out/sentences
