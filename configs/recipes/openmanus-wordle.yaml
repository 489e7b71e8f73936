# OpenManus/OpenManus-RL: Wordle chats. A guess ends one message, and its marks are the next.
input:
  path: ${DATASETS}/openmanus-wordle/*.parquet
  fields:
    id: item_id
    # The first three messages explain the game, with examples that are no turns.
    history: "join(' >> ', conversations[3:].value)"
    split: "regexp_extract(_source, 'train|val|test')"
  pattern: '(?m)^(?P<guess>.*)\n? >> (?P<feedback>[gyb](?: [gyb]){4})'
  # The last guess gets no reply and no secret is given, so who won is unknown, and a game of
  # one guess has no turn.
  empty_ok: true
rules: wordle
verify:
  explain: true
  duplicates: exact
output:
  path: ../../out/openmanus-wordle
  group_by: [source]
fail_on: [faulty, leak]
export:
  path: ../../out/openmanus-wordle-clean
  drop: [faulty, duplicate, leak]
