"""Carries the comments of a YAML text over to another that holds the same keys.

A round trip through ruamel.yaml would tie the comment above a list's entry to the entry before it,
so a light that is added to a profile would take over its neighbour's heading.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

import yaml

from isp_sdk.core.yaml_text import normal_key

Address = tuple[str | int, ...]
"""The keys and list indices that lead to a value."""


def compose(text: str) -> Any:
    """The tree of nodes, each with its lines and columns; None for an empty text."""
    return yaml.compose(text, yaml.CBaseLoader)


def _scalars(node: Any) -> Iterator[Any]:
    return (one for _, one in _walk(node) if isinstance(one, yaml.ScalarNode))


def last_line(node: Any) -> int:
    """The last line that holds part of a value. A block's own end mark lies past any comments."""
    if isinstance(node, yaml.CollectionNode) and not node.flow_style:
        last = node.value[-1]
        return last_line(last[1] if isinstance(last, tuple) else last)
    return int(node.end_mark.line - (node.end_mark.column == 0))


def with_comments(old: str, new: str, moved: Callable[[Address], Address]) -> str:
    """`new`, with each comment of `old` beside or above the value that it was with.

    `moved` gives a value's new address. The comments of a value that is gone go above its parent.

    >>> with_comments("a: 1  # it's mine", "b: 2\\na: 3", lambda address: address)
    "b: 2\\na: 3  # it's mine\\n"
    """
    lines, line_of = new.splitlines(), _first_lines(compose(new))
    above: dict[int, list[str]] = defaultdict(list)
    beside: dict[int, str] = {}
    for comment, owner, is_beside in _comments(old):
        address = moved(owner)
        parents = (address[:length] for length in range(len(address), 0, -1))
        line = next((line_of[one] for one in parents if one in line_of), len(lines))
        if is_beside and address in line_of and line not in beside:
            beside[line] = comment
        else:
            above[line].append(comment.strip())

    result = []
    for number, text in enumerate(lines):
        indent = text[: len(text) - len(text.lstrip())]
        result += [*(indent + comment for comment in above[number]), text + beside.get(number, "")]
    return "".join(line + "\n" for line in result + above[len(lines)])


def _comments(text: str) -> Iterator[tuple[str, Address, bool]]:
    """Each with the spaces before it, its value's address, and whether it shares a line."""
    lines, root = text.splitlines(), compose(text)
    starts: dict[int, list[Address]] = defaultdict(list)
    for address, number in _first_lines(root).items():
        starts[number].append(address)
    value_ends: dict[int, int] = defaultdict(int)  # a # before this column is part of a value
    for node in _scalars(root):
        first, last = node.start_mark.line, last_line(node)
        is_block = node.style in ("|", ">")
        for number in range(first + is_block, min(last + 1, len(lines))):
            whole = is_block or number < last
            end = len(lines[number]) if whole else node.end_mark.column
            value_ends[number] = max(value_ends[number], end)

    waiting: list[str] = []
    owner: Address = ()
    for number, line in enumerate(lines):
        if addresses := starts.get(number):
            yield from ((comment, addresses[0], False) for comment in waiting)
            waiting = []
            owner = next((one for one in addresses if isinstance(one[-1], str)), addresses[0])
        if (column := line.find("#", value_ends[number])) >= 0:
            if before := line[:column].rstrip():
                yield line[len(before) : column].ljust(1) + line[column:], owner, True
            else:
                waiting.append(line)
    yield from ((comment, (), False) for comment in waiting)


def _first_lines(root: Any) -> dict[Address, int]:
    """Where each key or list entry starts, parents first."""
    lines: dict[Address, int] = {}
    for address, node in _walk(root):
        if address:
            lines.setdefault(address, node.start_mark.line)
    return lines


def _walk(node: Any, address: Address = ()) -> Iterator[tuple[Address, Any]]:
    """Parents come first, and a key has the address of its value."""
    if node is not None:
        yield address, node
    if isinstance(node, yaml.MappingNode):
        for key, value in node.value:
            yield (own := (*address, normal_key(key.value))), key
            yield from _walk(value, own)
    elif isinstance(node, yaml.SequenceNode):
        for index, item in enumerate(node.value):
            yield from _walk(item, (*address, index))
