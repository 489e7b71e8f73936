# A chat transcript. Only the user's messages count: the model may repeat or invent feedback.
input:
  path: ../../data/shapes/chat.jsonl
  fields:
    history: "messages[?role == 'user'].content"
  pattern: 'Submitted \[(?P<guess>[^]]+)\]\. Feedback: (?P<feedback>[^.]*)'
rules: {length: 4, alphabet: "0123456"}
output:
  path: ../../out/chat
