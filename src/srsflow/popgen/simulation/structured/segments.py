"""The segments of ancestral material that a lineage carries, and the operations that split and merge them.

A lineage is an array of shape (segments, 4), sorted by position. Each row has its node and the number of samples
that descend from it, so a segment that is ancestral to all samples is dropped immediately.
"""

import numpy as np

from srsflow.utils.jit import njit

LEFT, RIGHT, NODE, SAMPLE_COUNT = range(4)
MAX_COORDINATE = 2**31 - 1


@njit(cache=True, nogil=True)
def _append_segment(
    lineage: np.ndarray, row_count: int, left: int, right: int, node: int, sample_count: int
) -> int:
    """Append a segment after the first `row_count` rows, or extend the last one. Return the new row count."""
    last = row_count - 1
    if (
        row_count
        and lineage[last, RIGHT] == left
        and lineage[last, NODE] == node
        and lineage[last, SAMPLE_COUNT] == sample_count
    ):
        lineage[last, RIGHT] = right
        return row_count
    lineage[row_count, LEFT], lineage[row_count, RIGHT] = left, right
    lineage[row_count, NODE], lineage[row_count, SAMPLE_COUNT] = node, sample_count
    return row_count + 1


@njit(cache=True, nogil=True)
def splice_lineages(head: np.ndarray, tail: np.ndarray, split_position: int) -> np.ndarray:
    """Return the segments of `head` left of `split_position`, followed by those of `tail` from that position on."""
    head_count, tail_start = 0, 0
    while head_count < len(head) and head[head_count, LEFT] < split_position:
        head_count += 1
    while tail_start < len(tail) and tail[tail_start, RIGHT] <= split_position:
        tail_start += 1
    if tail_start == len(tail) and (head_count == 0 or head[head_count - 1, RIGHT] <= split_position):
        return head[:head_count]
    if head_count == 0 and tail[tail_start, LEFT] >= split_position:
        return tail[tail_start:]
    spliced = np.empty((head_count + len(tail) - tail_start, 4), np.int32)
    for row in range(len(spliced)):
        for column in range(4):
            spliced[row, column] = (
                head[row, column] if row < head_count else tail[row - head_count + tail_start, column]
            )
    if head_count:
        spliced[head_count - 1, RIGHT] = min(spliced[head_count - 1, RIGHT], split_position)
    if head_count < len(spliced):
        spliced[head_count, LEFT] = max(spliced[head_count, LEFT], split_position)
    return spliced


@njit(cache=True, nogil=True)
def _add_edge(edges: list, previous_index: int, left: int, right: int, parent: int, child: int) -> int:
    """Append an edge, or extend the one at `previous_index` if it is adjacent. Return its index."""
    if previous_index >= 0 and edges[previous_index][1] == left and edges[previous_index][3] == child:
        edges[previous_index] = (edges[previous_index][0], right, parent, child)
        return previous_index
    edges.append((left, right, parent, child))
    return len(edges) - 1


@njit(cache=True, nogil=True)
def merge_lineages(
    first: np.ndarray, second: np.ndarray, parent: int, sample_count: int, edges: list
) -> np.ndarray:
    """Return the lineage ancestral to `first` and `second`, without segments that reach `sample_count` descendants.

    Overlapping segments coalesce in the node `parent`, and their edges are appended to `edges`.
    """
    merged = np.empty((2 * (len(first) + len(second)), 4), np.int32)
    row_count = i = j = merged_end = 0  # all positions left of `merged_end` have been merged
    first_edge = second_edge = -1
    while i < len(first) or j < len(second):
        first_left = max(first[i, LEFT], merged_end) if i < len(first) else MAX_COORDINATE
        second_left = max(second[j, LEFT], merged_end) if j < len(second) else MAX_COORDINATE
        left = min(first_left, second_left)
        if first_left < second_left:
            merged_end, node, descendant_count = (
                min(first[i, RIGHT], second_left),
                first[i, NODE],
                first[i, SAMPLE_COUNT],
            )
        elif second_left < first_left:
            merged_end, node, descendant_count = (
                min(second[j, RIGHT], first_left),
                second[j, NODE],
                second[j, SAMPLE_COUNT],
            )
        else:
            merged_end, node, descendant_count = (
                min(first[i, RIGHT], second[j, RIGHT]),
                parent,
                first[i, SAMPLE_COUNT] + second[j, SAMPLE_COUNT],
            )
            if first[i, NODE] != parent:  # it is `parent` when a third lineage joins in the same generation
                first_edge = _add_edge(edges, first_edge, left, merged_end, parent, first[i, NODE])
            second_edge = _add_edge(edges, second_edge, left, merged_end, parent, second[j, NODE])
        if descendant_count < sample_count:
            row_count = _append_segment(merged, row_count, left, merged_end, node, descendant_count)
        i += i < len(first) and first[i, RIGHT] <= merged_end
        j += j < len(second) and second[j, RIGHT] <= merged_end
    return merged[:row_count]
