"""Trees of supports: maximal sets in which every two are nested or disjoint, found with bounded work."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice
from typing import NamedTuple

import networkx as nx
import numpy as np

from cccdist.arrays import Array
from cccdist.errors import InputError

MOST_TREES = 5_000
_CLIQUES_PER_TREE = 40
# The cube of a graph's nodes bounds the set operations that networkx needs to reach a clique.
_MOST_STEPS = 500_000_000


@dataclass(frozen=True)
class Rules:
    nested: float
    disjoint: float
    min_size: int
    min_depth: int
    max_trees: int

    def __post_init__(self) -> None:
        if not 0 <= self.disjoint < self.nested <= 1:
            raise InputError(
                f"--disjoint is {self.disjoint} and --nested is {self.nested}; they must be from 0 to 1, in that order."
            )
        for option, value in (("--min-size", self.min_size), ("--min-depth", self.min_depth)):
            if value < 2:
                raise InputError(f"{option} is {value}; it must be at least 2.")
        if not 1 <= self.max_trees <= MOST_TREES:
            raise InputError(f"--max-trees is {self.max_trees}; it must be from 1 to {MOST_TREES:,}.")


class Tree(NamedTuple):
    nodes: Array
    """Rising, so the root is first."""
    parents: Array
    """-1 for the root."""
    depths: Array


@dataclass(frozen=True, eq=False)
class Relations:
    """Between supports that are numbered from the largest."""

    sizes: Array
    holds: Array
    """bool[larger, smaller]."""
    joined: Array
    """bool[supports, supports]: nested or disjoint."""
    rules: Rules

    @classmethod
    def of(cls, shared: Array, rules: Rules) -> "Relations":
        """From the cells that every two supports share, in and above the diagonal."""
        sizes = np.diag(shared)
        holds = np.triu(shared >= np.ceil(rules.nested * sizes - 1e-9), 1)
        joined = holds | np.triu(shared <= np.floor(rules.disjoint * sizes + 1e-9), 1)
        return cls(sizes, holds, joined | joined.T, rules)

    @cached_property
    def _steps(self) -> Array:
        """Supports of one size make no chain."""
        return self.holds & (self.sizes[:, None] > self.sizes)

    @cached_property
    def _apart(self) -> Array:
        return self.joined & ~self.holds & ~self.holds.T

    def trees(self) -> tuple[list[Tree], bool]:
        """Deepest and largest first, and whether they are all that there are."""
        roots = [root for root in range(len(self.sizes)) if self._may_be_root(root)]
        found: dict[bytes, Array] = {}
        if not (is_whole := self._enumerate(roots, self._is_tree, found)):
            # The cliques found so far differ in a leaf or two. Trees grown from new chains show more.
            varied = islice(self._grown(roots), self.rules.max_trees)
            found = {nodes.tobytes(): nodes for nodes in varied} | found
        elif found:
            # A clique needs only one chain, so the shallow trees beside a deep one count too.
            in_deep = np.isin(np.arange(len(self.sizes)), np.concatenate(list(found.values())))
            tops = np.flatnonzero(self._steps.any(axis=1)).tolist()
            roots = [root for root in tops if self._has_chain(in_deep & self._apart[root], self.rules.min_depth)]
            is_whole = self._enumerate(roots, partial(self._is_tree_beside, in_deep), found)
        trees = map(self._tree, islice(found.values(), self.rules.max_trees))
        return sorted(trees, key=lambda tree: (-tree.depths.max(), -len(tree.nodes), tree.nodes.tolist())), is_whole

    def _may_be_root(self, root: int) -> bool:
        nodes = np.append(root, np.flatnonzero(self.holds[root]))
        return self._chain(nodes) is not None and not self._is_held(nodes)

    def _is_held(self, nodes: Array) -> bool:
        return bool(self.holds[self.holds[:, nodes[0]]].take(nodes, axis=1).all(axis=1).any())

    def _chain(self, nodes: Array, last: Array | None = None) -> list[int] | None:
        """A chain of the least depth that starts at the first of `nodes`; its last link is flagged in `last`."""
        layers = [nodes[:1]]
        for depth in range(2, self.rules.min_depth + 1):
            steps = last if last is not None and depth == self.rules.min_depth else self._steps
            layers.append(nodes[np.logical_or.reduce(steps[layers[-1]])[nodes]])
            if len(layers[-1]) == 0:
                return None
        chain = [layers.pop()[0]]
        for layer in reversed(layers):
            steps = last if last is not None and len(chain) == 1 else self._steps
            chain.append(layer[steps[layer, chain[-1]]][0])
        return chain[::-1]

    def _is_tree(self, nodes: Array) -> bool:
        if self._chain(nodes) is None or self._is_held(nodes):
            return False
        return len(nodes) >= self.rules.min_size or len(self._extended(nodes, True)) >= self.rules.min_size

    def _is_tree_beside(self, others: Array, nodes: Array) -> bool:
        """Whether `nodes` are a tree in a clique whose chain is among the flagged `others`."""
        free = others & self._apart[nodes].all(axis=0)
        if not self._steps[nodes[0], nodes].any() or self._is_held(nodes):
            return False
        size = max(len(nodes) + self.rules.min_depth, len(self._extended(nodes, True)))
        return size >= self.rules.min_size and self._has_chain(free, self.rules.min_depth)

    def _has_chain(self, free: Array, depth: int) -> bool:
        tops = np.flatnonzero(free)
        tops = tops[self._steps[np.ix_(tops, tops)].sum(axis=1) >= depth - 1]
        return any(depth <= 2 or self._has_chain(free & self._steps[top], depth - 1) for top in tops)

    def _extended(self, nodes: Array, allowed: Array | bool) -> Array:
        """A maximal clique that holds `nodes`, by adding the largest supports first."""
        members, free = list(nodes), np.logical_and(self.joined[nodes].all(axis=0), allowed)
        while free[best := free.argmax()]:
            members.append(best)
            free &= self.joined[best]
        return np.sort(members)

    def _enumerate(self, roots: list[int], is_tree: Callable[[Array], bool], found: dict[bytes, Array]) -> bool:
        """Add every tree to `found`; False if a limit came first."""
        n_cliques, n_steps = _CLIQUES_PER_TREE * self.rules.max_trees, _MOST_STEPS
        for root in sorted(roots, key=lambda root: np.count_nonzero(self.holds[root])):
            members = np.flatnonzero(self.holds[root])
            in_all = self.joined[np.ix_(members, members)].sum(axis=1) == len(members) - 1
            fixed, others = np.append(root, members[in_all]), members[~in_all]
            if (n_steps := n_steps - len(others) ** 3) < 0:
                return False
            graph = nx.from_numpy_array(self.joined[np.ix_(others, others)], edge_attr=None)
            for clique in nx.find_cliques(graph) if len(others) else [[]]:
                if is_tree(nodes := np.sort(np.append(fixed, others[clique]))):
                    found[nodes.tobytes()] = nodes
                if (n_cliques := n_cliques - 1) < 0 or len(found) > self.rules.max_trees:
                    return False
        return True

    def _grown(self, roots: list[int]) -> Iterator[Array]:
        """From each root in turn, a tree with a nesting that no earlier tree has."""
        unseen = self._steps.copy()
        for _ in range(_CLIQUES_PER_TREE * self.rules.max_trees):
            if not roots:
                return
            root, *roots = roots
            if chain := self._chain(np.append(root, np.flatnonzero(self.holds[root])), unseen):
                roots.append(root)
                unseen[chain[-2], chain[-1]] = False
                is_clique = self.joined[np.ix_(chain, chain)].sum() == len(chain) * (len(chain) - 1)
                if is_clique and self._is_tree(nodes := self._extended(np.array(chain), self.holds[root])):
                    unseen[np.ix_(nodes, nodes)] = False
                    yield nodes

    def _tree(self, nodes: Array) -> Tree:
        """A node's parent is the smallest that holds it."""
        holders = self.holds[np.ix_(nodes, nodes)]
        above, depths = len(nodes) - 1 - holders[::-1].argmax(axis=0), np.ones(len(nodes), int)
        for at in range(1, len(nodes)):
            depths[at] = depths[above[at]] + 1
        return Tree(nodes, np.append(-1, nodes[above[1:]]), depths)
