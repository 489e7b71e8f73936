# A spreadsheet with one turn a row.
input:
  path: ../../data/shapes/turn-rows.csv
  fields:
    id: game
rules: bulls-and-cows
output:
  path: ../../out/turn-rows
