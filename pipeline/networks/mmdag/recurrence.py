"""The DAG layers' recurrence over the waves of `graph`, with its gradient.

A wave has few rows, so its time depends on the number of operations: on a GPU 12 forward and 7 backward,
for all groups together. The two GRUs are fused, and each weight's gradient is one matmul over all waves.
`graph.py` defines S, G, P, n and E, and `layer.py` the equations. D is the padded hidden dimension.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import torch
from torch import Tensor

from pipeline.networks.buckets import ROW_ALIGNMENT
from pipeline.networks.mmdag.graph import WaveSizes
from pipeline.networks.mmdag.products import WaveRows, bind_product, multiply_edges
from pipeline.runtime.devices import set_determinism

BLOCK_COUNT = 6  # of D outputs in a projection: reset gate, update gate and candidate of two GRUs
NULL_LOGIT = -1e9  # finite, so that a node with no predecessor gets a message of zero and not NaN

# A node's cell has ten slots of D values. The next five slices each select a slot of GRU_h, then of GRU_m:
#     candidate = tanh(CANDIDATE + RESET * STATE_PROJECTION),  output = lerp(candidate, STATE, UPDATE)
STATE = slice(0, 10, 9)
CANDIDATE = slice(1, 8, 6)
STATE_PROJECTION = slice(2, 9, 6)
RESET = slice(3, 5)
UPDATE = slice(5, 7)
GATES = slice(3, 7)
MESSAGE, INPUT = 0, 9  # the two states, M_i and x_i
MESSAGE_PROJECTION = slice(2, 8)  # the slots that the projection of M_i is added to
INPUT_PROJECTIONS = (slice(1, 2), slice(3, 7), slice(8, 9))  # the same for x_i


@dataclass(frozen=True)
class WaveEdges:
    sizes: WaveSizes
    messages: Sequence[Tensor]  # per wave, [G * E]: distinct rows of the message table
    attention_bias: Sequence[Tensor]  # per wave, [G, n, E]: 0 where the edge leads to the lane, else -inf
    targets: Tensor  # group * P + node of each edge's target


class StackedWeights(NamedTuple):
    """The weights of G groups, with the hidden dimension padded to D by units whose state is zero."""

    relations: Tensor  # [G, D, R, W]; each of R relations maps H to a table row [W_r H, u . H, zero padding]
    inputs: Tensor  # [G, 6 * D, D]
    messages: Tensor  # [G, 6 * D, D]
    biases: Tensor  # [G, 10, D], by slot


def select_current_rows(nodes: Tensor, lane_counts: Sequence[int]) -> WaveRows:
    """Select from `nodes`, [G, P, *], the lanes of every wave but the first, which has no predecessors."""
    return WaveRows(nodes, lane_counts, slice(1, None))


def select_previous_rows(nodes: Tensor, lane_counts: Sequence[int]) -> WaveRows:
    """Select, for each wave of `select_current_rows`, the same lanes in the previous wave."""
    sizes = [size for count, next_count in pairwise(lane_counts) for size in (next_count, count - next_count)]
    return WaveRows(nodes, [*sizes, lane_counts[-1]], slice(0, -1, 2))


def split_input_weights(input_weights: Tensor) -> tuple[Tensor, ...]:
    """Split [G, 6 * D, D] into the blocks of `INPUT_PROJECTIONS`."""
    sizes = [(slots.stop - slots.start) * input_weights.shape[2] for slots in INPUT_PROJECTIONS]
    return input_weights.split(sizes, 1)


def expand_input_weights(input_weights: Tensor) -> Tensor:
    """Expand [G, 6 * D, D] to [G, 9 * D, D], so that one matmul adds to slots 1 to 9, `INPUT` included."""
    candidate_h, gates, candidate_m = split_input_weights(input_weights)
    zeros = torch.zeros_like(candidate_h)
    identity = torch.eye(zeros.shape[2], dtype=zeros.dtype, device=zeros.device)
    return torch.cat([candidate_h, zeros, gates, zeros, candidate_m, identity.expand_as(zeros)], 1)


def compute_cell_jacobians(cells: Tensor) -> Tensor:
    """Return d(node output) / d(slot pre-activation) for `cells`. Both are [G, P, 10, D]."""
    jacobians, aten = torch.empty_like(cells), torch.ops.aten
    cell, jacobian = cells.movedim(2, 0), jacobians.movedim(2, 0)
    jacobian[STATE] = cell[UPDATE]
    aten.tanh_backward(1 - cell[UPDATE], cell[CANDIDATE], grad_input=jacobian[CANDIDATE])
    torch.mul(jacobian[CANDIDATE], cell[RESET], out=jacobian[STATE_PROJECTION])
    aten.sigmoid_backward(
        jacobian[CANDIDATE] * cell[STATE_PROJECTION], cell[RESET], grad_input=jacobian[RESET]
    )
    aten.sigmoid_backward(cell[STATE] - cell[CANDIDATE], cell[UPDATE], grad_input=jacobian[UPDATE])
    return jacobians


class Activations(NamedTuple):
    cells: Tensor  # [G, P, 10, D]
    states: Tensor  # [G, P, D]
    gathered: Tensor  # each edge's row of the message table
    attention: list[Tensor]  # per wave from the second, [G, n, E]


# Inference mode skips the view tracking and version counting that remain under `no_grad`.
@torch.inference_mode()
def run_forward(edges: WaveEdges, inputs: Tensor, weights: StackedWeights) -> Activations:
    """Compute all waves in order, from the first layer's `inputs`, [S, P, D]."""
    stream_count, node_count, hidden_dim = inputs.shape
    group_count, _, relation_count, row_dim = weights.relations.shape
    lane_counts, node_row_count = edges.sizes.lanes, group_count * node_count * relation_count
    cells = weights.biases.unsqueeze(1).repeat(1, node_count, 1, 1)
    cells[:stream_count, :, INPUT] = inputs
    input_blocks = split_input_weights(weights.inputs[:stream_count])
    for slots, block in zip(INPUT_PROJECTIONS, input_blocks, strict=True):
        cells[:stream_count, :, slots].flatten(2).baddbmm_(inputs, block.mT)
    states = inputs.new_empty(group_count, node_count, hidden_dim)
    table = inputs.new_zeros(node_row_count + group_count * max(edges.sizes.edges), row_dim)
    table[node_row_count:, hidden_dim].fill_(NULL_LOGIT)
    gathered, attention = inputs.new_empty(len(edges.targets), row_dim), []

    node_rows = select_previous_rows(table[:node_row_count].view(group_count, node_count, -1), lane_counts)
    previous_wave_products = [
        bind_product(
            node_rows, select_previous_rows(states, lane_counts), weights.relations.flatten(2), relation_count
        )
    ]
    if group_count > stream_count:
        deeper_slots = select_current_rows(cells[stream_count:, :, 1:].flatten(2), lane_counts)
        deeper_weights = expand_input_weights(weights.inputs[stream_count:]).mT
        previous_wave_products.append(
            bind_product(
                deeper_slots, select_previous_rows(states[:-stream_count], lane_counts), deeper_weights, 1
            )
        )
    message_rows = select_current_rows(cells[:, :, MESSAGE], lane_counts)
    message_slots = select_current_rows(cells[:, :, MESSAGE_PROJECTION].flatten(2), lane_counts)
    project_messages = bind_product(message_slots, message_rows, weights.messages.mT, BLOCK_COUNT)
    messages, edge_rows = message_rows.split_nodes(), gathered.split([len(rows) for rows in edges.messages])

    slot_slices = (GATES, CANDIDATE, RESET, STATE_PROJECTION, STATE, UPDATE)
    waves = zip(
        states.split(lane_counts, 1),
        *(cells[:, :, slots].split(lane_counts, 1) for slots in slot_slices),
        strict=True,
    )
    for wave, (state, gates, candidate, reset, projection, previous_state, update) in enumerate(waves):
        if wave:
            for add_product in previous_wave_products:
                add_product(wave - 1)
            rows = torch.index_select(table, 0, edges.messages[wave], out=edge_rows[wave])
            rows = rows.view(group_count, -1, row_dim)
            attention.append((edges.attention_bias[wave] + rows[:, None, :, hidden_dim]).softmax(2))
            multiply_edges(attention[-1], rows[:, :, :hidden_dim], messages[wave - 1])
            project_messages(wave - 1)
        gates.sigmoid_()
        candidate.addcmul_(reset, projection).tanh_()
        torch.add(*torch.lerp(candidate, previous_state, update).unbind(2), out=state)
    return Activations(cells, states, gathered, attention)


@torch.inference_mode()
def run_backward(
    edges: WaveEdges,
    stream_count: int,
    weights: StackedWeights,
    activations: Activations,
    grad_output: Tensor,
) -> tuple[Tensor, Tensor]:
    """Backpropagate `grad_output`, [G, P, D], through the waves in reverse order.

    Return the gradients of the cells' pre-activations, [G, P, 10, D], and of the table rows, [G, P, R * W].
    """
    cells, states, gathered, attention = activations
    (group_count, node_count, hidden_dim), lane_counts = states.shape, edges.sizes.lanes
    relation_count = weights.relations.shape[2]
    node_row_count = group_count * node_count * relation_count
    # `grad_cells` starts as Jacobians. Each wave multiplies its part in place by its states' gradient.
    grad_cells = compute_cell_jacobians(cells)
    grad_states = grad_output.clone(memory_format=torch.contiguous_format)
    grad_table = gathered.new_zeros(node_row_count + group_count * max(edges.sizes.edges), gathered.shape[1])
    grad_node_rows = grad_table[:node_row_count].view(group_count, node_count, -1)
    grad_gathered = torch.zeros_like(gathered)
    # The gradient of the logit of edge (j, i) is a_ij dM_i . (W_r H_j - M_i).
    centered = gathered[:, :hidden_dim] - cells[:, :, MESSAGE].flatten(0, 1).index_select(0, edges.targets)

    grad_message_rows = select_current_rows(grad_cells[:, :, MESSAGE], lane_counts)
    message_slots = select_current_rows(grad_cells[:, :, MESSAGE_PROJECTION].flatten(2), lane_counts)
    project_to_messages = bind_product(grad_message_rows, message_slots, weights.messages, BLOCK_COUNT)
    grad_previous_states = select_previous_rows(grad_states, lane_counts)
    relation_weights = weights.relations.flatten(2).mT
    previous_wave_products = [
        bind_product(
            grad_previous_states,
            select_previous_rows(grad_node_rows, lane_counts),
            relation_weights,
            relation_count,
        )
    ]
    if group_count > stream_count:
        deeper_slots = select_current_rows(grad_cells[stream_count:, :, 1:].flatten(2), lane_counts)
        deeper_weights = expand_input_weights(weights.inputs[stream_count:])
        previous_wave_products.append(
            bind_product(
                select_previous_rows(grad_states[:-stream_count], lane_counts),
                deeper_slots,
                deeper_weights,
                1,
            )
        )
    edge_tensors = (
        grad_gathered,
        grad_gathered[:, None, :hidden_dim],
        grad_gathered[:, None, hidden_dim, None],
        centered[:, :, None],
    )
    grad_rows, grad_values, grad_logits, differences = (
        tensor.split([len(rows) for rows in edges.messages]) for tensor in edge_tensors
    )
    grad_wave_cells = grad_cells.split(lane_counts, 1)
    grad_wave_states = grad_states.unsqueeze(2).split(lane_counts, 1)
    grad_messages = grad_message_rows.split_nodes()

    # A wave's table rows are distinct, so the atomic `index_add_` is deterministic too, and faster.
    with set_determinism("default"):
        for wave in range(len(lane_counts) - 1, 0, -1):
            grad_wave_cells[wave].mul_(grad_wave_states[wave])
            project_to_messages(wave - 1)
            multiply_edges(
                attention[wave - 1].mT,
                grad_messages[wave - 1],
                grad_values[wave].view(group_count, -1, hidden_dim),
            )
            multiply_edges(grad_values[wave], differences[wave], grad_logits[wave])
            grad_table.index_add_(0, edges.messages[wave], grad_rows[wave])
            for add_product in previous_wave_products:
                add_product(wave - 1)
    grad_wave_cells[0].mul_(grad_wave_states[0])
    return grad_cells, grad_node_rows


class DagRecurrenceFunction(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, edges: WaveEdges, inputs: Tensor, *weights: Tensor) -> Tensor:
        """Map the first layer's `inputs`, [S, P, D], to all states, [G, P, D]. See `StackedWeights`."""
        ctx.save_for_backward(*weights)
        ctx.edges, ctx.stream_count = edges, len(inputs)
        ctx.activations = run_forward(edges, inputs, StackedWeights(*weights))
        return ctx.activations.states.clone()

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor | None, ...]:
        weights = StackedWeights(*ctx.saved_tensors)
        stream_count = ctx.stream_count
        # The first wave's messages are zero, so its nodes add nothing to the gradient of their projection.
        skipped_count = ctx.edges.sizes.lanes[0] // ROW_ALIGNMENT * ROW_ALIGNMENT
        grad_cells, grad_node_rows = run_backward(
            ctx.edges, stream_count, weights, ctx.activations, grad_output
        )
        cells, states, _, _ = ctx.activations
        grad_inputs = grad_cells[:stream_count, :, INPUT].clone()
        grad_input_weights = torch.empty_like(weights.inputs)
        blocks = map(split_input_weights, (weights.inputs, grad_input_weights))
        for slots, block, grad_block in zip(INPUT_PROJECTIONS, *blocks, strict=True):
            grad_slots = grad_cells[:, :, slots].flatten(2)
            grad_inputs.baddbmm_(grad_slots[:stream_count], block[:stream_count])
            torch.bmm(grad_slots.mT, cells[:, :, INPUT], out=grad_block)
        return (
            None,
            grad_inputs,
            (states.mT @ grad_node_rows).view_as(weights.relations),
            grad_input_weights,
            grad_cells[:, skipped_count:, MESSAGE_PROJECTION].flatten(2).mT
            @ cells[:, skipped_count:, MESSAGE],
            grad_cells.sum(1),
        )
