"""The commands and their help. Each imports its work only when it runs, so help is instant."""

import atexit
import gc
import sys
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from mmpipe.cli.exits import complain, exiting
from mmpipe.config.credentials import local_path, refuse_settings
from mmpipe.errors import ConfigError
from mmpipe.version import __version__

if TYPE_CHECKING:
    from mmpipe.game.rules import Rules

app = typer.Typer(
    name="mmpipe",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["--help", "-h"], "max_content_width": 100},
)

_RULES = Option(
    "--rules",
    metavar="R",
    help="A preset (mastermind, super-mastermind, six-digit, bulls-and-cows, number-mind, wordle)"
    " or a YAML mapping such as '{length: 4, alphabet: 012345}'.",
)
Sets = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Set a config key, such as verify.examples=10."),
]
DryRun = Annotated[
    bool, Option("--dry-run", help="Show the files, the shards and the first records.")
]
Folder = Annotated[str, Argument(metavar="DIR", help="The output of a finished run.")]


def _examples(*lines: str) -> str:
    return "\b\nExample:\n" + "\n".join(f"  {line}" for line in lines)  # \b: do not rewrap


def _load_rules(written: str) -> "Rules":
    """Load the option `--rules`, and warn of what a word list left out. Raises ConfigError."""
    from mmpipe.read.wordlist import load_rules

    rules = load_rules(written)
    for warning in rules.warnings:
        complain(f"warning: {warning}")
    return rules


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"mmpipe {__version__}")
        raise typer.Exit


@app.callback(epilog=_examples("mmpipe verify games.jsonl --rules mastermind"))
def _mmpipe(
    version: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Verify datasets of Mastermind, Bulls and Cows, Wordle and other guess-history puzzles."""


@app.command(
    epilog=_examples("mmpipe run configs/big.yaml --set cluster.workers=4"),
    context_settings={"allow_extra_args": True},  # click would quote them, credentials and all
)
def run(
    context: typer.Context,
    config: Annotated[str, Argument(metavar="CONFIG", help="A YAML file.")],
    sets: Sets = None,
    fresh: Annotated[
        bool, Option("--fresh", help="Redo every shard, and accept a dataset that shrank.")
    ] = False,
    dry_run: DryRun = False,
    quiet: Annotated[bool, Option("--quiet", help="Print only warnings and errors.")] = False,
    verbose: Annotated[
        bool, Option("--verbose", help="Log each shard, retry and worker event.")
    ] = False,
    as_json: Annotated[bool, Option("--json", help="Print the summary as JSON.")] = False,
) -> None:
    """Verify the dataset that a config describes.

    Running it again resumes. Exits 0 when finished, 1 if a gate tripped, 2 for a wrong config,
    3 if it did not finish, and 4 if another run holds the output.
    """
    with exiting():
        from mmpipe.cli.run import run_config, show_plan
        from mmpipe.config.run import load_config

        if context.args:
            raise ConfigError("run takes one config; put --set before each KEY=VALUE")
        settings = load_config(config, sets or ())
        if dry_run:
            sys.exit(show_plan(settings))
        sys.exit(run_config(settings, fresh=fresh, quiet=quiet, verbose=verbose, as_json=as_json))


@app.command(epilog=_examples("mmpipe init games.csv -o job.yaml"))
def init(
    paths: Annotated[list[str], Argument(metavar="PATH...", help="Files, folders or globs.")],
    rules: Annotated[str | None, _RULES] = None,
    sets: Sets = None,
    output: Annotated[
        str | None, Option("-o", "--output", metavar="FILE", help="Write a new file.")
    ] = None,
) -> None:
    """Draft a config from a sample of the data, with the evidence for each setting.

    Exits 0 with a draft, and 2 with what it found and what it still needs.
    """
    with exiting():
        from mmpipe.cli.run import write_draft

        refuse_settings(paths)
        file = None if output is None else local_path(output, "-o")
        write_draft(paths, rules, sets or (), file)


@app.command(
    epilog=_examples(
        "mmpipe verify games.jsonl --rules mastermind --explain",
        "mmpipe verify logs/ --rules wordle --set input.fields.secret=answer -o results",
    )
)
def verify(
    files: Annotated[
        list[str], Argument(metavar="FILE...", help="Files, folders or globs; - is standard input.")
    ],
    rules: Annotated[str | None, _RULES] = None,
    sets: Sets = None,
    explain: Annotated[bool, Option("--explain", help="Say which turns are at fault.")] = False,
    output: Annotated[
        str | None, Option("-o", "--output", metavar="DIR", help="Write a folder, as run does.")
    ] = None,
    dry_run: DryRun = False,
) -> None:
    """Verify files without a config.

    Prints one JSON line for each record, in input order. Exits as run does. If the files cannot
    be read as they are, it first drafts a config as init does, and prints that.
    """
    with exiting():
        from mmpipe.cli.run import verify_files

        refuse_settings(files)
        sys.exit(verify_files(files, rules, sets or (), explain, output, dry_run))


@app.command(
    epilog=_examples(
        "mmpipe check --rules six-digit 175286=2 293416=3 654321=0",
        "mmpipe check --rules mastermind ADFE=ooxx AABB=1,0",
    )
)
def check(
    rules: Annotated[str, _RULES],
    turns: Annotated[
        list[str] | None,
        Argument(metavar="GUESS=FEEDBACK", help="A turn: 175286=2, ADFE=ooxx or ADFE=2,2."),
    ] = None,
    secret: Annotated[
        str | None, Option(metavar="CODE", help="A secret to check against every turn.")
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print the result record.")] = False,
) -> None:
    """Check one puzzle, turn by turn.

    Exits 0 if feasible, 1 if infeasible or the secret is wrong, 2 if invalid and 3 if unknown.
    """
    with exiting():
        from mmpipe.cli.puzzle import check_puzzle

        sys.exit(check_puzzle(_load_rules(rules), turns or (), as_json, secret))


@app.command(epilog=_examples("mmpipe score --rules mastermind AFDE ADFE"))
def score(
    rules: Annotated[str, _RULES],
    secret: Annotated[str, Argument(metavar="SECRET", help="The hidden code.")],
    guess: Annotated[str, Argument(metavar="GUESS", help="The code that is tried.")],
) -> None:
    """Print the feedback that a guess gets."""
    with exiting():
        from mmpipe.game.codes import score_codes
        from mmpipe.game.notation import format_score

        game = _load_rules(rules)
        print(format_score(game, score_codes(game, secret, guess)[1]))


@app.command(
    epilog=_examples(
        "mmpipe generate --rules mastermind --count 1000 --seed 1 --kind minimal -o book.jsonl",
        "mmpipe generate --rules mastermind --splits train=2000,test=200 --seed 1 -o benchmark",
    )
)
def generate(
    rules: Annotated[str, _RULES],
    seed: Annotated[int, Option(metavar="S", help="The same seed gives the same puzzles.")],
    output: Annotated[
        str,
        Option("-o", "--output", metavar="PATH", help="A .parquet or .jsonl file, -, or a folder."),
    ],
    count: Annotated[int | None, Option(metavar="N", help="How many puzzles.")] = None,
    splits: Annotated[
        str | None,
        Option(metavar="NAME=N,...", help="In place of --count: a file for each, in a folder."),
    ] = None,
    format: Annotated[
        str | None, Option(metavar="F", help="With --splits: parquet (the default) or jsonl.")
    ] = None,
    distinct: Annotated[
        str | None,
        Option(
            metavar="LEVEL",
            help="No two puzzles are the same at this level: exact, reordered (the default with"
            " --splits), renamed or secret.",
        ),
    ] = None,
    options: Annotated[
        int | None,
        Option(metavar="N", help="Add N options, the secret among near misses, and their key."),
    ] = None,
    kind: Annotated[
        str, Option(metavar="K", help="random, played, unique, minimal or infeasible.")
    ] = "random",
    turns: Annotated[
        str | None, Option(metavar="RANGE", help="Turns in a history, such as 5 or 4-6.")
    ] = None,
    faults: Annotated[float, Option(metavar="SHARE", help="The share with a fault.")] = 0.0,
) -> None:
    """Make seeded puzzles, with their secrets."""
    with exiting():
        from mmpipe.cli.generate import write_puzzles

        keys = {"count": count, "seed": seed, "kind": kind, "turns": turns, "faults": faults}
        more = {"splits": splits, "format": format, "distinct": distinct, "options": options}
        write_puzzles(_load_rules(rules), keys, more, local_path(output, "-o"))


@app.command(epilog=_examples("mmpipe play --rules bulls-and-cows --save games.jsonl"))
def play(
    rules: Annotated[str, _RULES] = "mastermind",
    seed: Annotated[int | None, Option(metavar="S", help="Fixes the secret.")] = None,
    save: Annotated[
        str | None, Option(metavar="FILE", help="Append the game to a .jsonl file.")
    ] = None,
) -> None:
    """Guess the computer's secret in ten tries."""
    with exiting(stoppable=False):
        from mmpipe.cli.puzzle import play_game

        play_game(_load_rules(rules), seed, None if save is None else local_path(save, "--save"))


@app.command(
    epilog=_examples("mmpipe show out/big", "mmpipe show out/big --where leak --limit 0 --json")
)
def show(
    folder: Folder,
    where: Annotated[
        str | None, Option(metavar="KIND", help="faulty (the default), duplicate, leak, ...")
    ] = None,
    id: Annotated[
        str | None, Option("--id", metavar="ID", help="The records with this id, faulty or not.")
    ] = None,
    limit: Annotated[int, Option(metavar="N", min=0, help="How many at most; 0 is all.")] = 20,
    as_json: Annotated[bool, Option("--json", help="Print the result records.")] = False,
) -> None:
    """Print records of a finished run, turn by turn."""
    with exiting():
        from mmpipe.cli.show import show_records

        show_records(folder, where, id, limit, as_json)


@app.command(epilog=_examples("mmpipe report out/big"))
def report(folder: Folder) -> None:
    """Write a run's _report.html again, and print its path."""
    with exiting():
        from mmpipe.cli.show import rewrite_report

        rewrite_report(folder)


def main() -> None:
    atexit.register(gc.freeze)  # collecting garbage at exit would be a sixth of a small run
    app(prog_name="mmpipe")
