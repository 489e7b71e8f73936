# A puzzle in words: its rules and its turns stand only in the prompt.
input:
  path: ../../data/shapes/prompt.jsonl
  fields:
    history: prompt
    rules: >-
      {length: regexp_extract(prompt, '(\w+)-peg'),
       alphabet: split(regexp_extract(prompt, 'Colours: ([^.]+)'), ', ')}
  pattern: 'Try (?P<guess>\[[^][]*\]): (?:(?P<exact>\w+) in place)?(?:, )?(?:(?P<misplaced>\w+) out of place)?'
output:
  path: ../../out/prompt
