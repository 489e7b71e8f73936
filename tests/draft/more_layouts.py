"""More layouts, which were made up after the drafting was written, in rounds of ten."""
# ruff: noqa: E501

import gzip
import json

from tests.draft.layouts import (
    COLOURS,
    DIGITS,
    Layout,
    chat,
    digits,
    each,
    picks,
    sheet,
    table,
    told,
    word,
)
from tests.read.helpers import workbook


def lines(text):
    return lambda games: "".join(map(text, games))


def plural(count, noun):
    return f"{count} {noun}{'' if count == 1 else 's'}"


# fmt: off
FIRST = [
    Layout("an environment's steps", "steps.jsonl", picks("123456", 4), lambda games: [
        {"episode_id": f"ep-{g.id:04}", "t": k, "obs": {"black": t.exact, "white": t.misplaced},
         "action": list(map(int, t.guess)), "reward": -1.0, "done": k == len(g.turns) - 1,
         "info": {"code": list(map(int, g.secret))}} for g in games for k, t in enumerate(g.turns)]),
    Layout("a server's log", "server.log", digits(4), lines(lambda g: "".join(
        f"2025-03-{g.id % 28 + 1:02} 10:{k:02}:07 INFO game={g.id} secret={g.code} guess={t.code} bulls={t.exact} cows={t.misplaced}\n"
        for k, t in enumerate(g.turns)))),
    Layout("tool calls", "runs.jsonl", word, each(lambda g: {"meta": {"target": g.code}, "messages": [
        {"role": "user", "content": "Guess the word with the tool."}, *(m for t in g.turns for m in (
            {"role": "assistant", "content": None, "tool_calls": [{"function": {"name": "guess", "arguments": json.dumps({"word": t.code})}}]},
            {"role": "tool", "content": json.dumps({"result": "".join(told(t, "G", "Y", "X"))})}))]}), "positional"),
    Layout("a file for each game", "games", picks(COLOURS, 5), lambda games: {
        f"game_{g.id:03}.json": json.dumps({"seed": g.id, "solution": g.secret, "rows": [
            {"colors": t.guess, "keys": ["black"] * t.exact + ["white"] * t.misplaced} for t in g.turns]}, indent=2)
        for g in games}),
    Layout("a history in one cell", "a.tsv", digits(5), sheet(["n", "clues", "number"], lambda g: [[
        g.id, "; ".join(f"{t.code} (+{t.exact} -{t.misplaced})" for t in g.turns), g.code]], delimiter="\t")),
    Layout("a table in Markdown", "games.md", picks("RGBYOP", 4), lambda games: "# Our games\n\n" + "".join(
        f"## Puzzle {g.id}\n\n| Guess | Black | White |\n|---|---|---|\n"
        + "".join(f"| {t.code} | {t.exact} | {t.misplaced} |\n" for t in g.turns) + f"\nSolution: {g.code}\n\n"
        for g in games)),
    Layout("tags in a chat", "a.parquet", word, table(lambda g: {"answer": g.code, "completion": chat(
        "Put each guess in <guess></guess> tags.", g,
        lambda t: f"<think>Maybe about, or maybe other words.</think>\n<guess>[{t.code}]</guess>",
        lambda t: f"You submitted [{t.code}].\nFeedback:\n{' '.join(t.code.upper())}\n{' '.join(told(t, 'G', 'Y', 'X'))}\nYou have some guesses left.")}),
        "positional"),
    Layout("a column for each peg", "a.csv", picks(COLOURS, 4), sheet(
        ["match", "s1", "s2", "s3", "s4", "p1", "p2", "p3", "p4", "correct_position", "correct_color"],
        lambda g: [[g.id, *g.secret, *t.guess, t.exact, t.exact + t.misplaced] for t in g.turns])),
    Layout("splits in one document", "a.json.gz", picks(DIGITS, 5), lambda games: gzip.compress(json.dumps({
        "version": "1.0", **{name: [{"input": [f"{t.code} ;{t.exact} correct" for t in g.turns], "output": g.code} for g in part]
                             for name, part in (("train", games[:45]), ("test", games[45:]))}}).encode()), "exact"),
    Layout("a question in prose", "a.jsonl", picks(COLOURS, 4), each(lambda g: {
        "instruction": "The secret code has 4 colors, which may repeat. Allowed colors: " + ", ".join(COLOURS) + ".\n" + "\n".join(
            f"Guess: {', '.join(t.guess)}. Hint: Correct color and position: {t.exact}. Correct color but wrong position: {t.misplaced}."
            for t in g.turns) + "\nWhat is the secret code?", "label": ", ".join(g.secret)})),
]
# fmt: on


# fmt: off
SECOND = [
    Layout("a sheet with a title and blank ids", "a.xlsx", digits(4), lambda games: workbook(Scores=[
        ["Bulls and cows, spring term"], [], ["Puzzle no.", "Number", "Try", "Right place", "Wrong place"],
        *([g.id if not k else None, g.code if not k else None, t.code, t.exact, t.misplaced]
          for g in games for k, t in enumerate(g.turns))])),
    Layout("events of several kinds", "a.jsonl", picks("ABCDEFGH", 5), each(lambda g: {"session": f"s{g.id}", "events": [
        {"type": "start", "code": g.code}, *(e for t in g.turns for e in (
            {"type": "guess", "value": t.code}, {"type": "feedback", "red": t.exact, "white": t.misplaced})), {"type": "end"}]})),
    Layout("shared squares", "shares.txt", word, lines(lambda g: f"Wordle {g.id + 900} {len(g.turns)}/6\n\n" + "".join(
        f"{''.join(told(t, '🟩', '🟨', '⬜'))} {t.code.upper()}\n" for t in g.turns) + f"Answer: {g.code.upper()}\n\n"), "positional"),
    Layout("games by id, with scores as text", "a.json", digits(3), lambda games: json.dumps({
        f"g{g.id}": {"secret": g.code, "tries": [f"{t.code}:{t.exact}S{t.misplaced}B" if t.marks != "---" else f"{t.code}:OUT" for t in g.turns]}
        for g in games})),
    Layout("Python lists in cells", "a.csv", picks("012345", 4), sheet(["", "agent", "code", "guesses", "feedbacks"], lambda g: [[
        g.id - 1, "knuth" if g.id % 2 else "random", tuple(map(int, g.secret)), [tuple(map(int, t.guess)) for t in g.turns],
        [(t.misplaced, t.exact) for t in g.turns]]])),
    Layout("a player and a day make a game", "a.parquet", word, lambda games: table(lambda row: row)([
        {"user": f"u{g.id % 7}", "day": g.id // 7, "attempt_no": k, "entry": t.code, "hits": "".join(told(t, "2", "1", "0")), "solution": g.code}
        for g in games for k, t in enumerate(g.turns, 1)]), "positional"),
    Layout("a chatty host", "a.jsonl", digits(4), each(lambda g: {"secret_number": int(g.code), "dialog": chat(
        "You are playing Bulls and Cows.", g,
        lambda t: ["Let me try {}.", "How about {}?", "My next guess is **{}**", "0000 is not allowed, so: {}"][int(t.code) % 4].format(t.code),
        lambda t: f"{['Nice try!', 'Hmm.', 'Not quite.'][int(t.code) % 3]} That is {plural(t.exact, 'bull')} and {plural(t.misplaced, 'cow')}.",
        ("speaker", "text"), ("guesser", "host"))})),
    Layout("letters in common", "jotto.jsonl", word, each(lambda g: {
        "w": g.code, "q": [{"s": t.code, "n": t.exact + t.misplaced} for t in g.turns]}), "common"),
    Layout("German names, and pegs with dashes", "a.jsonl", picks("12345678", 4), each(lambda g: {
        "geheim": "-".join(g.secret), "züge": [{"nr": k, "tipp": "-".join(t.guess), "schwarz": t.exact, "weiß": t.misplaced, "dauer": 3 + k * g.id % 9}
                                                for k, t in enumerate(g.turns, 1)]})),
    Layout("a transcript over several lines", "a.jsonl", picks("RGBYOP", 4), each(lambda g: {"transcript": "".join(
        f"Turn {k}\nPlayer: {' '.join(t.guess)}\nExact matches: {t.exact}\nPartial matches: {t.misplaced}\nTurns left: {10 - k}\n\n"
        for k, t in enumerate(g.turns, 1)) + f"Game over. The code was {' '.join(g.secret)}."})),
]
# fmt: on


# fmt: off
THIRD = [
    Layout("a game on each line", "games.txt", digits(4), lines(lambda g: f"{g.code} | " + " ".join(
        f"{t.code}={t.exact}B{t.misplaced}C" for t in g.turns) + "\n")),
    Layout("runs within a document", "a.json", picks("ABCDEF", 4), lambda games: json.dumps({"experiment": "x", "runs": [
        {"model": f"m{k}", "episodes": [{"goal": g.code, "trace": {"actions": [t.code for t in g.turns], "blacks": [t.exact for t in g.turns],
                                                                   "whites": [t.misplaced for t in g.turns]}} for g in games[k * len(games) // 4:(k + 1) * len(games) // 4]]}
        for k in range(4)]})),
    Layout("pegs padded with dots", "a.jsonl", picks("123456", 4), each(lambda g: {"hidden": int(g.code), "board": [
        {"row": int(t.code), "pins": ("X" * t.exact + "O" * t.misplaced).ljust(4, ".")} for t in g.turns]})),
    Layout("numbered columns of counts", "a.csv", digits(3), sheet(
        ["id", "secret", *(f"{n}_{k}" for k in range(1, 6) for n in ("g", "a", "b"))],
        lambda g: [[g.id, g.code, *([c for t in g.turns for c in (t.code, t.exact, t.misplaced)] + [""] * 15)[:15]]])),
    Layout("Pico, Fermi, Bagels", "a.txt", digits(3), lines(lambda g: "I am thinking of a number.\n" + "".join(
        f"Guess #{k}: {t.code}\n{' '.join(['Fermi'] * t.exact + ['Pico'] * t.misplaced) or 'Bagels'}\n"
        for k, t in enumerate(g.turns, 1)) + f"The answer was {g.code}.\n\n")),
    Layout("a model's answer beside the truth", "a.parquet", digits(4), table(lambda g: {
        "prompt": [{"role": "user", "content": "Example: 1234 gives 1A2B.\nClues:\n" + "\n".join(f"- {t.code} gives {t.exact}A{t.misplaced}B" for t in g.turns)}],
        "answer": g.turns[-1].code if g.id % 3 else g.code, "reward_model": {"style": "rule", "ground_truth": g.code}})),
    Layout("coloured circles", "a.jsonl", picks(["🔴", "🔵", "🟢", "🟡", "🟣", "🟠"], 4), each(lambda g: {
        "code": g.code, "text": "\n".join(f"{t.code} → {'⚫' * t.exact}{'⚪' * t.misplaced}" for t in g.turns)})),
    Layout("turns under their numbers", "a.jsonl", word, each(lambda g: {"target_word": g.code.title(), "turns": {
        str(k): {"word": t.code.title(), "colours": told(t, "CORRECT", "WRONG_POSITION", "NOT_IN_WORD")} for k, t in enumerate(g.turns, 1)}}), "positional"),
    Layout("games that are played at once", "a.csv", digits(4), lambda games: sheet(["ts", "table", "call", "reply", "key"], lambda row: [row])(
        [[f"12:{n % 60:02}", f"T{g.id}", g.turns[k].code, f"{g.turns[k].exact}/{g.turns[k].misplaced}", g.code]
         for n in range(0, len(games), 4) for k in range(5) for g in games[n:n + 4] if k < len(g.turns)])),
    Layout("an agent's thoughts and observations", "a.jsonl", word, each(lambda g: {"task": {"answer": g.code}, "trajectory": [
        {"thought": "I think there could be other words.", "action": f"guess[{t.code}]",
         "observation": "Result: " + "".join(told(t, "🟩", "🟨", "⬛")) + f" ({6 - k} left)"} for k, t in enumerate(g.turns, 1)]}), "positional"),
]

FOURTH = [
    Layout("content in parts", "a.jsonl", digits(4), each(lambda g: {"custom_id": f"req-{g.id}", "metadata": {"solution": g.code}, "messages": [
        {"role": role, "content": [{"type": "text", "text": text}]} for t in g.turns for role, text in (
            ("assistant", f"I will narrow it down.\nGUESS: {t.code}"), ("user", f"Bulls: {t.exact}\nCows: {t.misplaced}"))]})),
    Layout("a database's export", "a.jsonl", word, each(lambda g: {"_id": {"$oid": f"{g.id * 7919:024x}"}, "createdAt": {"$date": "2024-05-01T10:00:00Z"},
        "gameState": {"boardState": [t.code for t in g.turns] + [""] * (6 - len(g.turns)), "rowIndex": len(g.turns), "solution": g.code, "hardMode": False,
                      "evaluations": [told(t, "correct", "present", "absent") for t in g.turns] + [None] * (6 - len(g.turns))}}), "positional"),
    Layout("a row for each letter", "a.csv", word, sheet(["game_id", "answer", "row", "col", "letter", "state"], lambda g: [
        [g.id, g.code, k, at, letter, state] for k, t in enumerate(g.turns, 1)
        for at, (letter, state) in enumerate(zip(t.guess, told(t, "correct", "present", "absent"), strict=True), 1)]), "positional"),
    Layout("French, with semicolons", "parties.csv", picks(["rouge", "bleu", "vert", "jaune", "noir", "blanc"], 4), sheet(
        ["partie", "coup", "proposition", "bien placés", "mal placés", "durée", "combinaison"],
        lambda g: [[f"P{g.id:03}", k, t.code, t.exact, t.misplaced, f"{k + g.id % 9},5", g.code] for k, t in enumerate(g.turns, 1)], delimiter=";")),
    Layout("a survey's columns", "a.tsv", picks("ABCDEF", 4), sheet(
        ["participant", "age", "target", *(f"trial{k}.{n}" for k in range(1, 6) for n in ("response", "rt", "black", "white"))],
        lambda g: [[f"S{g.id}", 20 + g.id % 30, g.code, *([c for t in g.turns for c in (t.code, 900 + g.id, t.exact, t.misplaced)] + ["NA"] * 20)[:20]]], delimiter="\t")),
    Layout("arrays padded with minus one", "a.parquet", picks("012345", 4), table(lambda g: {"episode": g.id, "code": list(map(int, g.secret)),
        "actions": [list(map(int, t.guess)) for t in g.turns] + [[-1] * 4] * (6 - len(g.turns)),
        "observations": [[t.exact, t.misplaced] for t in g.turns] + [[-1, -1]] * (6 - len(g.turns))})),
    Layout("a chat room's log", "channel.log", digits(4), lines(lambda g: f"[20:00] <bot> New game #{g.id}!\n" + "".join(
        f"[20:0{k}] <{['ann', 'raj'][k % 2]}> !guess {t.code}\n[20:0{k}] <bot> {t.exact} bulls and {t.misplaced} cows\n"
        for k, t in enumerate(g.turns, 1)) + f"[20:09] <bot> Time is up. The secret was {g.code}\n")),
    Layout("the board so far in each row", "a.jsonl", word, lambda games: [
        {"game": g.id, "step": k, "secret": g.code, "previous": [[p.code, p.marks] for p in g.turns[:k]], "guess": t.code, "pattern": t.marks}
        for g in games for k, t in enumerate(g.turns)], "positional"),
    Layout("an evaluation's log", "eval.json", digits(5), lambda games: json.dumps({"version": 2, "eval": {"task": "codebreak", "model": "small"},
        "samples": [{"id": g.id, "epoch": 1, "target": g.code, "scores": {"match": {"value": "I"}}, "store": {"rounds": [
            {"submitted": t.code, "result": {"inPlace": t.exact, "outOfPlace": t.misplaced}, "tokens": 40 + k} for k, t in enumerate(g.turns)]}} for g in games],
        "reductions": [{"scorer": "match", "samples": [{"sample_id": g.id, "value": 0} for g in games]}]}, indent=2)),
    Layout("plus and minus in one cell", "a.csv", digits(4), sheet(["No", "Gizli", "Tahminler"], lambda g: [
        [g.id, g.code, "; ".join(f"{t.code} (+{t.exact} -{t.misplaced})" for t in g.turns)]])),
]
# fmt: on


# fmt: off
FIFTH = [
    Layout("a training environment's rows", "train.parquet", picks("123456", 4), table(lambda g: {
        "data_source": "mastermind", "ability": "logic", "reward_model": {"style": "rule", "ground_truth": g.code},
        "prompt": [{"role": "user", "content": "Find the code of 4 digits from 1 to 6. Digits may repeat.\n" + "\n".join(
            f"Try #{k}: {t.code} => {t.exact} exact, {t.misplaced} misplaced" for k, t in enumerate(g.turns, 1))}]})),
    Layout("camel case, with a nested result", "games.json", picks(COLOURS, 4), lambda games: json.dumps([
        {"gameId": f"G{g.id}", "createdAt": 1_700_000_000 + g.id, "secretCode": g.secret, "attempts": [
            {"attemptNumber": k, "pegs": t.guess, "result": {"wellPlaced": t.exact, "misplaced": t.misplaced}, "elapsedMs": 900 + 7 * k}
            for k, t in enumerate(g.turns, 1)]} for g in games])),
    Layout("words and squares in two cells", "a.csv", word, sheet(["date", "user", "solution", "guesses", "grid"], lambda g: [[
        f"2024-{g.id % 12 + 1:02}-{g.id % 28 + 1:02}", f"u{g.id % 4}", g.code.upper(), "|".join(t.code.upper() for t in g.turns),
        "|".join("".join(told(t, "🟩", "🟨", "⬜")) for t in g.turns)]]), "positional"),
    Layout("a board and its evaluations", "a.jsonl", word, each(lambda g: {
        "boardState": [t.code for t in g.turns], "evaluations": [list(told(t, "correct", "present", "absent")) for t in g.turns],
        "rowIndex": len(g.turns), "solution": g.code, "gameStatus": "IN_PROGRESS", "hardMode": False}), "positional"),
    Layout("cows before bulls", "a.csv", digits(4), sheet(["round_id", "move", "number_guessed", "cows", "bulls", "hidden_number"],
        lambda g: [[g.id, k, t.code, t.misplaced, t.exact, g.code] for k, t in enumerate(g.turns)])),
    Layout("A and B in a list of texts", "a.jsonl", digits(4), each(lambda g: {
        "qid": f"q{g.id}", "clues": [f"{t.code} {t.exact}A{t.misplaced}B" for t in g.turns], "gold": g.code})),
    Layout("human and gpt", "a.json", digits(3), lambda games: json.dumps([{"id": g.id, "meta": {"answer": g.code}, "conversations": [
        {"from": "human", "value": "I have a number of three different digits. Guess it."}, *(m for t in g.turns for m in (
            {"from": "gpt", "value": f"Is it {t.code}?"}, {"from": "human", "value": f"{t.exact} strike, {t.misplaced} ball"}))]} for g in games])),
    Layout("marks as numbers in a table", "a.parquet", word, table(lambda g: {
        "target": g.code, "words": [t.code for t in g.turns], "scores": [list(told(t, 2, 1, 0)) for t in g.turns], "n": len(g.turns)}), "positional"),
    Layout("a terminal's likeness", "a.jsonl", picks("ABCD", 7), each(lambda g: {
        "password": g.code, "log": [{"entry": t.code, "likeness": f"{t.exact}/7"} for t in g.turns]}), "exact"),
    Layout("a workbook of guesses across", "a.xlsx", picks("RGBYOW", 4), lambda games: workbook(Log=[
        ["No.", "Code", *(f"{name} {k}" for k in range(1, 6) for name in ("Guess", "Black", "White"))],
        *([g.id, g.code, *(cell for t in g.turns for cell in (t.code, t.exact, t.misplaced))] for g in games)])),
]
# fmt: on
