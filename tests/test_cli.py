import csv
import io
import json
import subprocess
import sys

import pytest


def test_index_info_and_search(skyseek, sample, sky):
    indexed = skyseek("index", sample, "-o", sky, "--split", "test")
    assert indexed.stdout == ""
    assert "Karpathy JSON" in indexed.stderr
    facts = json.loads(skyseek("info", sky, "--format", "json").stdout)
    assert [facts[key] for key in ("files", "images", "captions", "regions", "skipped")] == [11, 11, 55, 0, []]
    hits = json.loads(skyseek("search", sky, "boats in a harbor", "-k", 99, "--format", "json").stdout)
    assert len(hits) == 11
    assert hits[0].keys() >= {"id", "score", "path", "caption"}
    assert hits[0]["path"] in skyseek("search", sky, "--like", hits[0]["id"], "-k", 1).stdout


def test_a_file_of_queries_gives_a_line_for_each(skyseek, sample_sky, tmp_path):
    (tmp_path / "q.txt").write_text("\ufeffboats\r\n\r\nqqqq\r\nforest\r\n")
    command = ["search", sample_sky, "--queries", tmp_path / "q.txt", "-k", 2, "--format"]
    result = skyseek(*command, "json")
    lines = [json.loads(line) for line in result.stdout.splitlines()]
    assert [len(hits) for hits in lines] == [2, 0, 2]
    assert "forest" in lines[2][0]["path"]
    assert "qqqq" in result.stderr
    assert [row["query"] for row in csv.DictReader(io.StringIO(skyseek(*command, "csv").stdout))] == ["boats"] * 2 + [
        "forest"
    ] * 2


def test_a_correction_is_reported_beside_the_results(skyseek, sample_sky):
    result = skyseek("search", sample_sky, "boats harbr", "--format", "json")
    assert json.loads(result.stdout)
    assert "Read 'harbr' as 'harbor'" in result.stderr


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("index {folder} -o {folder}.sky", "holds no images"),
        ("index {folder}/absent -o {folder}.sky", "no such folder"),
        ("search {folder}/absent road", "does not exist"),
        ("info {folder}", "not a skyseek collection"),
        ("serve {folder}", "not a skyseek collection"),
        ("search {sky} road -k 0", "at least 1"),
        ("search {sky} qqqq", "knows no word"),
        ("search {sky}", "Give some text"),
        ("search {sky} --image {folder}/absent.jpg", "no such file"),
        ("search {sky} --image {sky}/skyseek.sqlite", "not a JPEG"),
        ("search {sky} --like 1 --box 1,2", "x0,y0,x1,y1"),
        ("eval {folder}", "holds no images"),
        ("train {folder} -o {folder}/m", "holds no images"),
        ("annotate {folder} -o {folder}/out", "holds no images"),
    ],
)
def test_bad_input_gets_one_clear_line(skyseek, sample_sky, folder, command, message):
    result = skyseek(*(part.format(folder=folder, sky=sample_sky) for part in command.split()), fails=True)
    [line] = result.stderr.splitlines()
    assert message in line
    assert result.stdout == ""


def test_help_imports_nothing_heavy():
    code = (
        "import sys; from retrieval.cli import main; main(['--help'], standalone_mode=False);"
        "assert not {'numpy', 'torch', 'flask'} & sys.modules.keys()"
    )
    assert "annotate" in subprocess.run([sys.executable, "-c", code], check=True, capture_output=True, text=True).stdout
