"""A linear probe: the accuracy of logistic regression on a frozen encoder's features."""

import torch
from torch import Tensor, nn

L2_PENALTIES = (1e-1, 1e-2, 1e-3, 1e-4)


def evaluate_linear_probe(features: dict[str, Tensor], labels: dict[str, Tensor]) -> dict[str, float]:
    """Fit on train, select the L2 penalty on dev, and return each split's accuracy in percent.

    Both arguments are by split: `features` holds [N, feature_dim], and `labels` the class indices, [N].
    """
    std, mean = torch.std_mean(features["train"], 0)
    inputs = {split: (values - mean) / std.clamp(min=1e-6) for split, values in features.items()}

    def compute_accuracies(penalty: float) -> dict[str, float]:
        head = nn.Linear(len(mean), int(labels["train"].max()) + 1, device=mean.device)
        nn.init.zeros_(head.weight), nn.init.zeros_(head.bias)
        optimizer = torch.optim.LBFGS(head.parameters(), max_iter=100, line_search_fn="strong_wolfe")

        def compute_loss_and_gradients() -> Tensor:
            optimizer.zero_grad()
            loss = nn.functional.cross_entropy(head(inputs["train"]), labels["train"])
            (loss := loss + penalty * head.weight.square().sum()).backward()
            return loss.detach()

        optimizer.step(compute_loss_and_gradients)
        return {
            split: 100 * float((head(values).argmax(1) == labels[split]).double().mean())
            for split, values in inputs.items()
        }

    return max(map(compute_accuracies, L2_PENALTIES), key=lambda accuracies: accuracies["dev"])
