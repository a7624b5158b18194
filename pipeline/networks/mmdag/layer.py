"""DAG layers. For node i with predecessors j, and x_i its state in the previous layer:

    a_ij = softmax_j(u . H_j)
    M_i  = sum_j a_ij W_r(ij) H_j
    H_i  = GRU_h(input x_i, state M_i) + GRU_m(input M_i, state x_i)

DAG-ERC's attention logit is u . [H_j ; x_i]. The x_i term is the same for every j and cancels in the softmax.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from pipeline.networks.mmdag.graph import SPEAKER_RELATION_COUNT, Wavefront
from pipeline.networks.mmdag.recurrence import BLOCK_COUNT, DagRecurrenceFunction, StackedWeights, WaveEdges

# By device type. cuBLAS's fast kernels require a row stride that is a multiple of 8 elements.
ROW_ALIGNMENTS = {"cpu": 1, "cuda": 8, "meta": 8}


class DagLayer(nn.Module):
    """The weights of one layer of one stream, which has cross-modal edges from `sender_count` streams."""

    def __init__(self, hidden_dim: int, sender_count: int) -> None:
        super().__init__()
        self.attention_vector = nn.Parameter(torch.empty(hidden_dim))
        # W_r, indexed [relation, input, output].
        self.relation_weights = nn.Parameter(
            torch.empty(SPEAKER_RELATION_COUNT + sender_count, hidden_dim, hidden_dim)
        )
        # The output blocks are GRU_h's candidate, both reset gates, both update gates and GRU_m's candidate.
        self.input_projection = nn.Linear(hidden_dim, BLOCK_COUNT * hidden_dim)
        self.message_projection = nn.Linear(hidden_dim, BLOCK_COUNT * hidden_dim, bias=False)
        # For the two candidates. In a gate, a second bias would be redundant with that of `input_projection`.
        self.message_bias = nn.Parameter(torch.empty(2, hidden_dim))
        for weight in (self.attention_vector, self.relation_weights, self.message_bias):
            nn.init.uniform_(weight, -(hidden_dim**-0.5), hidden_dim**-0.5)


def stack_weights(layers: list[list[DagLayer]], dtype: torch.dtype, alignment: int) -> StackedWeights:
    """Stack the weights of `layers[layer][stream]` as `dtype`, padded to multiples of `alignment`.

    The last stream, the receiver, owns the cross-modal matrices. Each is stacked as its sender's relation 2.
    """
    groups = [layer for streams in layers for layer in streams]
    hidden_dim = len(groups[0].attention_vector)
    padding = -hidden_dim % alignment

    def stack_padded(tensors: list[Tensor], *shape: int) -> Tensor:
        stacked = torch.stack(tensors) if len(tensors) > 1 else tensors[0]
        stacked = stacked.view(len(groups), -1, *shape).to(dtype)
        return F.pad(stacked, (0, padding) * len(shape)) if padding else stacked

    matrices, attention_vectors = list[Tensor](), list[Tensor]()
    for streams in layers:
        relations, receiver = [layer.relation_weights.unbind() for layer in streams], streams[-1]
        for index, layer in enumerate(streams):
            matrices += relations[index][:SPEAKER_RELATION_COUNT]
            attention_vectors += [layer.attention_vector] * SPEAKER_RELATION_COUNT
            if cross_modal_weights := relations[-1][SPEAKER_RELATION_COUNT:]:
                # The receiver's relation 2 only fills the shape, and is never read.
                matrices.append(cross_modal_weights[index % len(cross_modal_weights)])
                attention_vectors.append(receiver.attention_vector)
    logit_columns = F.pad(stack_padded(attention_vectors, hidden_dim).mT.unsqueeze(3), (0, alignment - 1))
    relation_weights = torch.cat(
        [stack_padded(matrices, hidden_dim, hidden_dim).transpose(1, 2), logit_columns], 3
    )

    input_biases = stack_padded([group.input_projection.bias for group in groups], hidden_dim)
    input_bias_h, gate_biases, input_bias_m = input_biases.split((1, 4, 1), 1)
    message_biases = stack_padded([group.message_bias for group in groups], hidden_dim)
    message_bias_h, message_bias_m = message_biases.split(1, 1)
    zeros = torch.zeros_like(input_bias_h)
    input_weights = [group.input_projection.weight for group in groups]
    message_weights = [group.message_projection.weight for group in groups]
    return StackedWeights(
        relation_weights,
        stack_padded(input_weights, hidden_dim, hidden_dim).flatten(1, 2),
        stack_padded(message_weights, hidden_dim, hidden_dim).flatten(1, 2),
        torch.cat([zeros, input_bias_h, message_bias_h, gate_biases, message_bias_m, input_bias_m, zeros], 1),
    )


def resolve_edges(wavefront: Wavefront, present: Tensor, dtype: torch.dtype) -> WaveEdges:
    """Split the edges by wave. Those whose source is false in `present`, bool [S, N], become null edges."""
    sizes, group_count = wavefront.sizes, len(wavefront.output_nodes) // present.shape[1]
    is_present = present.flatten().index_select(0, wavefront.edge_sources)
    messages = wavefront.edge_messages.where(is_present, wavefront.null_messages)
    logit_counts = [
        group_count * lanes * edges for lanes, edges in zip(sizes.lanes, sizes.edges, strict=True)
    ]
    bias = torch.full([sum(logit_counts)], -torch.inf, dtype=dtype, device=present.device)
    blocks = bias.index_fill_(0, wavefront.unmasked_logits, 0).split(logit_counts)
    return WaveEdges(
        sizes,
        messages.split([group_count * edges for edges in sizes.edges]),
        [block.view(group_count, lanes, -1) for block, lanes in zip(blocks, sizes.lanes, strict=True)],
        wavefront.edge_targets,
    )


def apply_layers(
    layers: list[list[DagLayer]], inputs: Tensor, wavefront: Wavefront, edges: WaveEdges
) -> Tensor:
    """Map `inputs`, [S, N, hidden], to the states of `layers[layer][stream]`, [layers, S, N, hidden]."""
    stream_count, _, hidden_dim = inputs.shape
    alignment = ROW_ALIGNMENTS[inputs.device.type]
    with torch.autocast("cpu" if inputs.is_cpu else "cuda", enabled=False):
        weights = stack_weights(layers, inputs.dtype, alignment)
        nodes = inputs.flatten(0, 1).index_select(0, wavefront.input_rows).view(stream_count, -1, hidden_dim)
        if hidden_dim % alignment:
            nodes = F.pad(nodes, (0, -hidden_dim % alignment))
        states = DagRecurrenceFunction.apply(edges, nodes, *weights).flatten(0, 1)
    outputs = states.index_select(0, wavefront.output_nodes)[:, :hidden_dim]
    return outputs.unflatten(0, (-1, *inputs.shape[:2]))
