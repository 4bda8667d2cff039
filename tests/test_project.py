"""The project's own shape: import direction, the wheel, and docs that match the commands."""

import ast
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import click
import pytest

from retrieval.cli import main
from tests.reference import command_reference

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
COMMANDS = {name: main.get_command(click.Context(main), name) for name in main.list_commands(click.Context(main))}


@pytest.mark.parametrize(
    ("package", "banned"), [("retrieval", {"indexer", "webui"}), ("indexer", {"webui"}), ("webui", {"indexer"})]
)
def test_imports_run_one_way(package, banned):
    for path in (ROOT / package).rglob("*.py"):
        nodes = list(ast.walk(ast.parse(path.read_text())))
        modules = [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
        modules += [name.name for node in nodes if isinstance(node, ast.Import) for name in node.names]
        assert not banned & {module.split(".")[0] for module in modules}, path


def test_all_sql_is_in_the_store():
    sql = re.compile(
        r"\b(SELECT\s.*\bFROM|(INSERT|REPLACE) INTO|UPDATE \w+ SET|DELETE FROM|PRAGMA)\b|sqlite3|\.db\.", re.S
    )
    sources = [path for package in ("retrieval", "indexer", "webui") for path in (ROOT / package).rglob("*.py")]
    assert {path.parent for path in sources if sql.search(path.read_text())} == {ROOT / "retrieval/store"}


def test_the_wheel_indexes_and_searches_outside_the_checkout(sample, tmp_path):
    parts = ["retrieval", "indexer", "webui", "pyproject.toml", "README.md", "LICENSE"]
    (source := tmp_path / "source").mkdir()
    for part in parts:
        (shutil.copytree if (ROOT / part).is_dir() else shutil.copy)(ROOT / part, source / part)
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", tmp_path / "site", source], check=True
    )

    def files(root):
        return {p.relative_to(root) for part in parts[:3] for p in (root / part).rglob("*.*") if p.suffix != ".pyc"}

    def installed(*arguments):
        code = f"import sys; sys.path.insert(0, {str(tmp_path / 'site')!r}); from retrieval.cli import main; main()"
        return subprocess.check_output([sys.executable, "-c", code, *arguments], cwd=tmp_path, text=True)

    assert files(tmp_path / "site") == files(ROOT)
    installed("index", sample, "-o", "a.sky")
    assert "drawn_harbor" in installed("search", "a.sky", "boats in a harbor", "-k", "1")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_docs_use_real_commands_flags_and_links(page):
    text = page.read_text().replace("\\\n", " ")
    for name, rest in re.findall(r"(?:^\s*|`)skyseek ([a-z]+)([^`#\n]*)", text, re.M):
        flags = {flag for option in COMMANDS[name].params for flag in (*option.opts, *option.secondary_opts)}
        assert {word for word in shlex.split(rest) if re.match(r"--?[a-z]", word)} <= flags | {"--help"}, rest
    for target in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / target).exists(), target


def test_the_readmes_examples_run(skyseek, sample, tmp_path, monkeypatch, capsys):
    readme = (ROOT / "README.md").read_text()
    monkeypatch.chdir(tmp_path)
    shutil.copytree(sample, "imagery")
    shutil.copy(next((sample / "images").iterdir()), "scene.jpg")
    offline = re.sub(r"```sh\n[^`]*https://[^`]*```", "", readme)
    for line in re.findall(r"^skyseek (?!serve|train)(.*)", offline, re.M):
        skyseek(*shlex.split(line, comments=True))
    exec(re.search(r"```python\n(.*?)```", readme, re.S)[1])
    assert "drawn_airport" in capsys.readouterr().out


def test_the_command_reference_is_what_help_says():
    reference = (ROOT / "docs/commands.md").read_text()
    assert reference.endswith(command_reference()), "Run `python -m tests.reference` to bring it up to date."
