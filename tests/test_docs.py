"""The manual's example files are read, its command lines parse, and its links lead somewhere."""

import json
import re
import shlex
import shutil
from urllib.parse import unquote

import click
import pytest
import yaml
from markdown_it import MarkdownIt

from nkctl.cli import root
from nkctl.commands.bench_request import read_request
from nkctl.data.errors import UsageError
from nkctl.files.document import parse_document
from nkctl.kernels.file import Changes, parse_kernel_file
from nkctl.probes.catalogue import probe_named
from nkctl.schemas import schema_named
from tests.input_files import kind_of, read_as
from tests.schemas.validation import flaw
from tests.support import REPOSITORY

PAGES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").glob("*.md"))]
# `nkctl` where a shell would take it for a command, and the words after it.
COMMAND = re.compile(
    r"(?:^[ \t]*(?:\$ |- |(?:- )?run: )?|\$\(|[;|] |&& |<\()(?:\w+=\S+ )*nkctl (?=[-a-z])(.*)", re.M
)
PLACEHOLDER = re.compile(r"[A-Z_]{3,}(\.\.\.)?|\.\.\.")
REQUEST = "probe_names mode_texts dtypes capabilities tile accumulator accesses sizes"


def tokens_of(page):
    for token in MarkdownIt("commonmark").enable("table").parse(page.read_text(encoding="utf-8")):
        yield token
        yield from token.children or ()


def blocks(language):
    return [
        pytest.param(page, token.content, id=f"{page.name}:{token.map[0] + 1}")
        for page in PAGES
        for token in tokens_of(page)
        if token.type == "fence" and token.info == language
    ]


def words_of(line):
    """Up to a comment, a redirection or the next command."""
    lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    words = []
    for word in lexer:
        if not word.strip("();<>|&"):
            return words[:-1] if words[-1] == "2" and word.startswith(">") else words
        words.append(word)
    return words


def commands_in(token):
    if token.type == "code_inline":
        return COMMAND.findall(token.content)
    if token.type != "fence" or token.info == "python":
        return []
    text = token.content.replace("\\\n", " ")
    if token.info not in ("sh", "yaml"):
        text = "\n".join(line for line in text.splitlines() if line.startswith("$ "))
    # One line may hold several.
    return [found for line in COMMAND.findall(text) for found in (line, *COMMAND.findall(line))]


def parse(words, whole):
    """Raises what nkctl would. Prose may name a command or an option without its operands."""
    command, context = root, click.Context(root, **root.context_settings)
    while isinstance(command, click.Group) and words and not words[0].startswith("-"):
        if PLACEHOLDER.fullmatch(words[0]):
            return
        command, words = command.get_command(context, words[0]), words[1:]
    if {"--help", "-h", "--version"} & set(words):
        return
    if not whole or any(map(PLACEHOLDER.fullmatch, words)):
        known = {flag for parameter in command.params for flag in parameter.opts}
        for word in words:
            if re.match(r"--?[a-z]", word) and word.partition("=")[0] not in known:
                raise click.NoSuchOption(word)
        if command.name == "bench" and words and re.fullmatch(r"[a-z][-a-z]*", words[0]):
            probe_named(words[0])
        return
    given = command.make_context(command.name, list(words), parent=context).params
    if command.name == "bench" and "probe_names" in given:
        read_request(**{name: given[name] for name in REQUEST.split()})
    if given.get("schema_name"):
        schema_named(given["schema_name"])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_command_line_parses(page):
    for token in tokens_of(page):
        for line in commands_in(token):
            try:
                parse(words_of(line), whole=token.type == "fence")
            except (click.ClickException, UsageError) as error:
                pytest.fail(f"nkctl {line}: {error}")


@pytest.mark.parametrize("whole", [True, False])
@pytest.mark.parametrize("line", ["bnech", "stream chek", "caps --requir x", "bench memory-raed"])
def test_a_wrong_line_would_be_noticed(line, whole):
    [token] = MarkdownIt().parse(f"```sh\nx=$(nkctl {line} > out) # why\n```")
    [found] = commands_in(token)
    with pytest.raises((click.ClickException, UsageError)):
        parse(words_of(found), whole)


def completed(part, page, folder):
    """A whole file from a few keys, or from steps that launch a kernel.

    The rest comes from the page's first example.
    """
    first = next(token.content for token in tokens_of(page) if token.info == "yaml")
    document = parse_document(first, "first.yaml")
    if isinstance(part, dict):
        return document.plain() | part
    buffers = {}
    for step in part:
        (folder / step["kernel"]).write_text(first, encoding="utf-8")
        call = parse_kernel_file(document, Changes(step.get("set", {}))).call
        names, layouts = (*call.body.inputs, *call.body.outputs), (*call.inputs, *call.outputs)
        for name, layout in zip(names, layouts, strict=True):
            buffers[step["bind"].get(name, name)] = layout._asdict()
    return {"buffers": buffers, "steps": part}


@pytest.mark.parametrize(("page", "text"), blocks("yaml"))
def test_an_example_file_is_read_and_fits_its_schema(page, text, tmp_path):
    content = parse_document(text, "example.yaml").plain()
    if kind_of(content) is None and "nkctl " in text:
        assert isinstance(yaml.safe_load(text), dict), "another program's job that runs nkctl"
        return
    # Examples may name the shipped kernels and their references.
    shutil.copytree(REPOSITORY / "nkctl" / "kernels" / "examples", tmp_path, dirs_exist_ok=True)
    if kind_of(content) is None:
        text = json.dumps(completed(content, page, tmp_path))
        content = json.loads(text)
    (tmp_path / "example.yaml").write_text(text, encoding="utf-8")
    read_as(kind_of(content), tmp_path / "example.yaml")
    assert flaw(content, kind_of(content)) is None


@pytest.mark.parametrize(("page", "text"), blocks("json"))
def test_an_example_report_fits_its_schema(page, text):
    example = json.loads(text)
    assert flaw(example, example["schema"]) is None


def anchors_of(page):
    tokens = list(tokens_of(page))
    titles = [tokens[i + 1].content for i, t in enumerate(tokens) if t.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_relative_link_resolves(page):
    links = (token.attrGet("href") or token.attrGet("src") for token in tokens_of(page))
    broken = []
    for link in (link for link in links if link and not re.match(r"[a-z]+:", link)):
        path, _, anchor = unquote(link).partition("#")
        target = (page.parent / path).resolve() if path else page
        found = target.exists() and target.is_relative_to(REPOSITORY)
        if not found or (anchor and target.suffix == ".md" and anchor not in anchors_of(target)):
            broken.append(link)
    assert broken == []
