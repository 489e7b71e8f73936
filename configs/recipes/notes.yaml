# Plain text, with a game under each heading.
input:
  path: ../../data/shapes/notes.md
  format: text
  records: '## (?P<id>\d+): (?P<secret>\w+)[^#]*'
  pattern: '(?<!\S)(?P<guess>\S+) ->(?P<feedback>.*)'
rules: mastermind
output:
  path: ../../out/notes
