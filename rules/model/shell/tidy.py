"""Removes the groups that say nothing, from the tree that the interpreter built."""

from rules.model.world.tree import Kind, Node, Order


def tidy(group: Node) -> None:
    children: list[Node] = []
    for child in group.children:
        if child.kind is not Kind.GROUP:
            children.append(child)
            continue
        tidy(child)
        is_plain = child.times is not None and child.times.data == 1 and not (child.detached or child.limit)
        if not child.children and not child.limit:
            continue
        if group.order is Order.SEQUENCE and children and _excludes(children[-1], child):
            children[-1].children += child.children
            children[-1].name += f" {child.name}"
        elif is_plain and not _is_choice(child) and (len(child.children) == 1 or child.order is group.order):
            children += child.children
        else:
            children.append(child)
    group.children = children


def _is_choice(group: Node) -> bool:
    return group.kind is Kind.GROUP and group.order is Order.ALTERNATIVES and "=" in group.name


def _excludes(earlier: Node, later: Node) -> bool:
    """Whether these are `if [ "$X" = a ]` and `if [ "$X" = b ]`, of which one at most can run."""
    if not (_is_choice(earlier) and _is_choice(later)):
        return False
    choices = earlier.name.split()
    same_variable = choices[0].partition("=")[0] == later.name.partition("=")[0]
    return (
        same_variable
        and later.name not in choices
        and len(later.children) == 1
        and len(earlier.children) == len(choices)
    )
