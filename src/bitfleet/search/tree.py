"""Monte Carlo tree search over a network's layers (Elastic Edge, Eq. 3)."""

import math
import random
from dataclasses import dataclass, field

from bitfleet.model import Architecture
from bitfleet.search.feasible import FeasibleSpace, Path, Step, path_of


@dataclass
class _Node:
    visits: int = 0
    total_reward: float = 0.0
    children: dict[Step, "_Node"] = field(default_factory=dict)


class Tree:
    """A node is a partial architecture, and an edge adds the stem, a block or the end."""

    def __init__(self, feasible: FeasibleSpace, exploration: float, rng: random.Random) -> None:
        self._feasible = feasible
        self._exploration = exploration
        self._rng = rng
        self._root = _Node()

    def propose(self) -> Architecture:
        """Descend by upper confidence bound to a step not yet tried, and complete it at random."""
        node = self._root
        path: Path = ()
        while steps := self._feasible.steps(path):
            if untried := [step for step in steps if step not in node.children]:
                path += (self._rng.choice(untried),)
                break
            step = max(steps, key=lambda step: self._bound(node, node.children[step]))
            node, path = node.children[step], (*path, step)
        return self._feasible.complete(path, self._rng)

    def record(self, architecture: Architecture, reward: float) -> None:
        """Credit the whole path, its random part too: a score is too dear to tell one node only."""
        self._feasible.admit(architecture)
        for node in self._nodes(architecture):
            node.visits += 1
            node.total_reward += reward

    def visits(self, architecture: Architecture) -> tuple[int, ...]:
        """A sort key: visits to the whole architecture, then to its prefixes from the stem on."""
        *prefixes, whole = (node.visits for node in self._nodes(architecture))
        return whole, *prefixes

    def _nodes(self, architecture: Architecture) -> list[_Node]:
        nodes = [self._root]
        for step in path_of(architecture):
            nodes.append(nodes[-1].children.setdefault(step, _Node()))
        return nodes

    def _bound(self, parent: _Node, child: _Node) -> float:
        bonus = math.sqrt(math.log(parent.visits) / child.visits)
        return child.total_reward / child.visits + self._exploration * bonus
