import os
import shutil

import pytest

from mmpipe.errors import ConfigError
from mmpipe.storage.inputs import find_input
from tests.job.runs import configured

FILES = "a.jsonl b.csv.gz day=1/c.parquet day=2/c.parquet day=2/deep/d.json _x.jsonl .git/y.json"


@pytest.fixture
def find(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in FILES.split():
        (tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "in" / name).write_text(name)
    return lambda *overrides: find_input(configured(tmp_path, *overrides))


def names(found):
    return " ".join(file.name for file in found.files)


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("in", "a.jsonl b.csv.gz day=1/c.parquet day=2/c.parquet day=2/deep/d.json"),
        ("in/day=2/c.parquet", "c.parquet"),
        ("in/_x.jsonl", "_x.jsonl"),
        ("in/*.jsonl", "a.jsonl"),
        ("in/_*.jsonl", "_x.jsonl"),
        ("in/day=[2-9]", "day=2/c.parquet day=2/deep/d.json"),
        ("in/*/c.parquet", "day=1/c.parquet day=2/c.parquet"),
        ("in/**/*.json*", "a.jsonl day=2/deep/d.json"),
        ("[in/day=2/c.parquet, in/day=1/c.parquet]", "day=2/c.parquet day=1/c.parquet"),
        ("[in/day=2/deep/d.json, in/day=2, in/day=2/]", "deep/d.json c.parquet"),
    ],
)
def test_files_and_their_names(find, path, expected):
    assert names(find(f"input.path={path}")) == expected


def test_a_url_gives_the_same_files(find, tmp_path):
    assert find(f"input.path=file://{tmp_path}/in") == find()
    with find().files[0].open() as file:
        assert file.read() == b"a.jsonl"


def test_brackets_in_a_real_name_are_no_pattern(find, tmp_path):
    (tmp_path / "in").rename(tmp_path / "in[1]")
    assert names(find("input.path=in[1]/*.jsonl")) == "a.jsonl"


def test_links_lead_to_no_file_twice(find, tmp_path):
    before = names(find())
    (tmp_path / "in" / "loop").symlink_to(tmp_path / "in")
    (tmp_path / "in" / "z.jsonl").symlink_to(tmp_path / "in" / "a.jsonl")
    assert names(find()) == before


def test_a_linked_folder_is_read(find, tmp_path):
    (tmp_path / "in" / "day=1").rename(tmp_path / "elsewhere")
    (tmp_path / "in" / "day=1").symlink_to(tmp_path / "elsewhere")
    assert "day=1/c.parquet" in names(find())


def test_any_file_is_read_unless_a_stated_rule_leaves_it_out(find, tmp_path):
    read = ["games.dump", "notice.csv", "part-00001", "state.json"]
    papers = ["LICENSE", "README.md", "cover.PNG", "make.py", "words.txt", "~$a.xlsx"]
    for name in (*read, *papers, "day=1/dataset_info.json", "day=1/state.json"):
        (tmp_path / "in" / name).touch()
    listed = f"rules={{preset: wordle, codes: {tmp_path}/in/words.txt}}"
    for overrides in (["input.path=in"], ["input.path=in/*", "input.format=jsonl"]):
        found = find(listed, *overrides)
        assert names(found).split()[5:] == read
        assert found.left_out == [
            "day=1/dataset_info.json, day=1/state.json (descriptions of the dataset)",
            "LICENSE, README.md (documentation)",
            "~$a.xlsx (files of the desktop)",
            "cover.PNG (images and other media)",
            "_x.jsonl (names that begin with _ or a dot)",
            "make.py (scripts and settings)",
            "words.txt (the word list)",
        ]
    assert names(find("input.path=in/**/*.json")) == "state.json day=2/deep/d.json"
    assert "README.md" in names(find("input.path=[in, in/*.md]"))
    with pytest.raises(ConfigError, match=r"no file matches.*left out make\.py"):
        find("input.path=in/m*")


@pytest.mark.parametrize("path", ["absent", "in/*.tsv", "in/a.jsonl/*", "[in, absent.jsonl]"])
def test_each_path_must_match(find, path):
    with pytest.raises(ConfigError, match="no file matches"):
        find(f"input.path={path}")


def test_the_output_is_never_input(find, tmp_path):
    (tmp_path / "in" / "link.parquet").symlink_to(tmp_path / "in" / "day=2" / "c.parquet")
    assert names(find("output.path=in/day=2")) == "a.jsonl b.csv.gz day=1/c.parquet"
    for output in ("in", "."):
        with pytest.raises(ConfigError, match=r"lies in output\.path"):
            find(f"output.path={output}")


def test_a_name_that_is_not_utf8_still_makes_a_source(find, tmp_path):
    (tmp_path / "in" / os.fsdecode(b"caf\xe9.tsv")).touch()
    assert names(find("input.path=in/*.tsv")) == r"caf\xe9.tsv"


def test_one_path_in_two_archives_is_not_taken_for_one_file(find, tmp_path):
    for name in ("one", "two"):
        shutil.make_archive(tmp_path / name, "zip", tmp_path / "in")
    with pytest.raises(ConfigError, match="2 files would be called"):
        find("input.path=['zip://a.jsonl::one.zip', 'zip://a.jsonl::two.zip']")
    assert names(find("input.path=['zip://a.jsonl::one.zip', in/a.jsonl]")) == (
        f"zip://a.jsonl {tmp_path}/in/a.jsonl"
    )


def test_what_cannot_be_input_is_refused(find, tmp_path):
    os.mkfifo(tmp_path / "pipe.jsonl")
    with pytest.raises(ConfigError, match="not a regular file"):
        find("input.path=pipe.jsonl")
    with pytest.raises(ConfigError, match=r"input\.path: cannot use"):
        find("input.path=nonesuch://x/y")
