"""Keeps a few decisions in a few places. See docs/architecture.md."""

import ast
from collections import Counter
from pathlib import Path

import pytest

import fedgen
from fedgen.tables import kinds

PACKAGE = Path(fedgen.__file__).parent
MOST_FILES = 12
# A condition that reads one of these comes out differently in a private run.
SIGNS_OF_PRIVACY = {"is_private", "privacy", "_privacy", "noisy"}
# They run only under privacy, so none of their conditions chooses between the two.
ONLY_PRIVATE = ("privacy/", "site/private_policy.py", "tables/agree/surveys/reach.py")
KIND_CONSTANTS = {name for name in kinds.__all__ if name.isupper()}


@pytest.fixture(scope="module")
def nodes_by_file():
    return {
        path.relative_to(PACKAGE).as_posix(): list(ast.walk(ast.parse(path.read_bytes())))
        for path in PACKAGE.rglob("*.py")
    }


def conditions(nodes):
    for node in nodes:
        if isinstance(node, ast.If | ast.IfExp | ast.While):
            yield node.test
        elif isinstance(node, ast.comprehension):
            yield from node.ifs
        elif isinstance(node, ast.BoolOp | ast.Compare):
            yield node


def words_of(expression):
    for node in ast.walk(expression):
        if isinstance(node, ast.Name):
            yield node.id
        elif isinstance(node, ast.Attribute):
            yield node.attr
        elif isinstance(node, ast.Constant) and node.value == "dp":
            yield "privacy"


def test_few_files_branch_on_privacy(nodes_by_file):
    branching = [
        file
        for file, nodes in nodes_by_file.items()
        if not file.startswith(ONLY_PRIVATE)
        and any(SIGNS_OF_PRIVACY & set(words_of(condition)) for condition in conditions(nodes))
    ]
    assert "modality.py" in branching and len(branching) <= MOST_FILES, sorted(branching)


def test_few_files_compare_a_kind_with_a_named_one(nodes_by_file):
    """The others ask a kind for its traits, which a new kind has too."""
    comparing = [
        file
        for file, nodes in nodes_by_file.items()
        if any(isinstance(n, ast.Compare) and KIND_CONSTANTS & set(words_of(n)) for n in nodes)
    ]
    assert len(comparing) <= MOST_FILES, sorted(comparing)


def test_no_two_classes_share_a_name(nodes_by_file):
    modules = (nodes[0] for nodes in nodes_by_file.values())
    names = Counter(
        n.name for module in modules for n in module.body if isinstance(n, ast.ClassDef)
    )
    assert [name for name, count in names.items() if count > 1] == []
