"""Constituency trees, and reading them from treebanks as they come."""

import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from pyromt.data.drawing import svg
from pyromt.data.pairs import words_of
from pyromt.data.text import File, clean, clean_lines, name_of, read_lines
from pyromt.errors import UserError, name_lines
from pyromt.messages import log

TOP, NO_TAG = "TOP", "XX"
MOST_WORDS, DEEPEST = 500, 1000

_TOKEN = re.compile(r"[()]|[^() \t\n]+")
_SUFFIXES = re.compile(r"(?<=.)[-=].+")
_NOT_TREES = re.compile(r"(readme|licen[cs]e|copying)\b", re.IGNORECASE)
_LOOKS_LIKE_A_TREE = re.compile(r"\([^\s()]* ?\([^\s()]+[ (]")
_TOPS = ("", TOP, "ROOT")


class Bracket(NamedTuple):
    label: str
    start: int
    end: int
    """One past its last word."""


@dataclass(frozen=True, repr=False)
class Tree:
    """Prints in Penn style, and draws itself in a notebook. Words spell "(" as -LRB-."""

    words: tuple[str, ...]
    tags: tuple[str, ...]
    brackets: tuple[Bracket, ...]
    """Parents before their children, and from left to right. Tags are not among them."""

    @classmethod
    def of(cls, tree: Tree | str) -> Tree:
        """From one tree's brackets."""
        if isinstance(tree, Tree):
            return tree
        [text] = clean_lines([tree])
        found = [*trees_in(map(_with_indent, text.split("\n")), "The tree")]
        if len(found) != 1:
            raise UserError(f"Expected one tree, and found {len(found)} in {tree!r:.60}.")
        return found[0]

    @property
    def sentence(self) -> str:
        return " ".join(self.words)

    def __str__(self) -> str:
        parts = [f"({tag} {word})" for tag, word in zip(self.tags, self.words, strict=True)]
        for label, start, end in reversed(self.brackets):
            parts[start] = f"({label} {parts[start]}"
            parts[end - 1] += ")"
        return " ".join(parts)

    def __repr__(self) -> str:
        return f"Tree.of({str(self)!r})"

    def _repr_svg_(self) -> str:
        return svg(self.words, self.brackets)


def tokens_of(line: str, number: int) -> tuple[str, ...]:
    """A tokenised sentence's words, as a tree would spell them."""
    if _LOOKS_LIKE_A_TREE.match(line):
        raise UserError(f"Line {number} is a tree. This needs words alone, a sentence a line.")
    return tuple(words_of(line.replace("(", "-LRB-").replace(")", "-RRB-")))


def read_trees(*paths: File, encoding: str = "utf-8") -> list[Tree]:
    """Every tree in some files, and in the files under some folders in the order of their names."""
    trees = []
    for file in (file for path in paths for file in _files(path)):
        lines = read_lines(file, encoding, _with_indent)
        trees += trees_in(lines, name_of(file))
    if not trees:
        raise UserError(f"There is no tree in {' or '.join(map(str, paths))}.")
    return trees


def trees_in(lines: Iterable[str], name: str) -> Iterator[Tree]:
    return _Parser(name).trees(lines)


def _with_indent(line: str) -> str:
    return " " * (len(line) - len(line.lstrip(" \t"))) + clean(line)


def _files(path: File, above: tuple[Path, ...] = ()) -> Iterator[File]:
    """Splits are often made of links to a treebank's sections, which `rglob` would pass over."""
    if not (folder := Path(path)).is_dir():
        yield path
    elif (real := folder.resolve()) not in above:
        try:
            children = sorted(folder.iterdir())
        except OSError as error:
            raise UserError(f"Cannot read {path}: {error.strerror}.") from None
        for child in children:
            is_note = _NOT_TREES.match(child.name) and not child.is_dir()
            if not is_note and not child.name.startswith("."):
                yield from _files(child, (*above, real))


@dataclass
class _Node:
    start: int
    place: int
    """In the list of brackets."""
    label: str = ""
    word: str | None = None
    has_children: bool = False


@dataclass
class _Parser:
    name: str
    first_line: int = 1
    open: list[_Node] = field(default_factory=list)
    leaves: list[tuple[str, str]] = field(default_factory=list)
    brackets: list[Bracket | None] = field(default_factory=list)

    def trees(self, lines: Iterable[str]) -> Iterator[Tree]:
        empty, start, margin = [], 1, math.inf
        for number, line in enumerate(lines, 1):
            for token in _TOKEN.findall(line):
                if not self.open:
                    if token == ")":
                        raise self._fault("has one closing bracket too many", start)
                    if token != "(":
                        raise UserError(
                            f"{self.name}, line {number}: {token!r:.30} is outside any tree. "
                            "Trees look like (S (NP (NNS Dogs)) (VP (VBP bark)))."
                        )
                    self.first_line = number
                    # What is indented further may be the tail of a tree that closed early.
                    if (indent := len(line) - len(line.lstrip(" "))) <= margin:
                        start, margin = number, indent
                if token == "(":
                    self._open()
                elif token != ")":
                    self._name(token)
                else:
                    self._close()
                if not self.open:
                    if self.leaves:
                        yield self._finished()
                    else:
                        empty.append(self.first_line)
                    self.leaves, self.brackets = [], []
        if self.open:
            raise self._fault("lacks a closing bracket")
        if empty:
            log.warning(f"Left out trees with no words from {self.name}: {name_lines(empty)}.")

    def _open(self) -> None:
        if len(self.open) > DEEPEST:
            raise self._fault(f"is nested past the limit of {DEEPEST:,} brackets")
        if self.open:
            parent = self.open[-1]
            if parent.word is not None:
                raise self._untagged()
            if not parent.label and parent.start:  # the next tree has begun
                raise self._fault("lacks a closing bracket, or a label")
            parent.has_children = True
        self.open.append(_Node(len(self.leaves), len(self.brackets)))
        self.brackets.append(None)

    def _name(self, token: str) -> None:
        node = self.open[-1]
        if node.has_children or node.word is not None:
            raise self._untagged()
        if node.label:
            node.word = token
        else:
            node.label = token

    def _close(self) -> None:
        node = self.open.pop()
        if node.word is not None:
            if node.label != "-NONE-":
                self.leaves.append((node.word, node.label))
        elif node.label and not node.has_children:
            raise self._untagged()
        elif len(self.leaves) > node.start:
            label = _SUFFIXES.sub("", node.label)
            label = TOP if label in _TOPS else label
            self.brackets[node.place] = Bracket(label, node.start, len(self.leaves))

    def _finished(self) -> Tree:
        """A top stays only if the tree has no other root."""
        words, tags = zip(*self.leaves, strict=True)
        top = Bracket(TOP, 0, len(words))
        brackets = [each for each in self.brackets if each and each != top]
        rooted = brackets and brackets[0][1:] == top[1:]
        return Tree(words, tags, tuple(brackets if rooted else [top, *brackets]))

    def _untagged(self) -> UserError:
        return self._fault("lacks a bracket or a tag. Write each word as (TAG word), with any tag")

    def _fault(self, fault: str, line: int | None = None) -> UserError:
        where = f"{self.name}, line {line or self.first_line}"
        return UserError(f"{where}: the tree that starts here {fault}.")
