"""Divides photos into training, held-out and test parts, with near copies on one side."""

from collections.abc import Sequence

SHARE = 0.1  # of a class, for each of the held-out and test parts
LEAST_SHARE, MOST_SHARE = 0.08, 0.25
LARGEST_MOVED = 0.25  # of its class; a larger group of near copies is kept for training if it can be

Group = list[str]  # the digests of near copies


def share_out(groups: list[Group], missing: Sequence[str]) -> tuple[dict[str, str], bool]:
    """For one class, the part of each photo that leaves training; and whether a group had to be broken up.

    That happens to the largest groups, if a part would otherwise get under half of its share.
    """
    total, is_broken = sum(map(len, groups)), False
    groups = sorted(groups, key=lambda group: (len(group), min(group)))
    while True:
        parts = _by_hash(groups, missing) if len(groups) > len(missing) else {}
        if len(groups[-1]) == 1 or (parts and min(map(len, parts.values())) >= int(SHARE / 2 * total)):
            return {digest: part for part, digests in parts.items() for digest in digests}, is_broken
        groups, is_broken = [*([digest] for digest in groups[-1]), *groups[:-1]], True


def _by_hash(by_size: list[Group], missing: Sequence[str]) -> dict[str, list[str]]:
    """The lowest tenth of the range of hashes is tested and the highest tenth held out.

    So renaming or copying photos, or adding others, moves few. A part that chance leaves short takes the
    next groups too. The middle group stays in training, so that even three groups are in every part.
    """
    total, movable, kept = sum(map(len, by_size)), list(by_size), 0
    while len(movable) > len(missing) and len(movable[-1]) > max(1, LARGEST_MOVED * total):
        kept += len(movable.pop())
    share = min(SHARE * total / max(1, total - kept), 0.5)
    # A digest's far end picks the one that stands for its group; its near end, the part.
    group_of = {min(group, key=lambda digest: digest[::-1]): group for group in movable}
    digests = sorted(group_of)
    parts = {part: list(group_of[digests.pop(0 if part == "test" else -1)]) for part in missing}
    if not kept:
        digests.pop(len(digests) // 2)
    for is_topping_up in (False, True):
        for part, taken in parts.items():
            for digest in list(digests) if part == "test" else digests[::-1]:
                position = int(digest, 16) / 16 ** len(digest)
                is_drawn = position < share if part == "test" else position > 1 - share
                is_wanted = len(taken) < round(LEAST_SHARE * total) if is_topping_up else is_drawn
                if not is_wanted:
                    break
                if len(taken) + len(group_of[digest]) <= MOST_SHARE * total:
                    taken += group_of[digest]
                    digests.remove(digest)
    return parts
