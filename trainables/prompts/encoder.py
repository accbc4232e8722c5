"""The network through which a prompt's rows depend on each other."""

from torch import Tensor, nn


class PromptEncoder(nn.Module):
    """Trainable rows [slots, width], a BiLSTM of `units` each way, and a two-layer MLP."""

    def __init__(self, rows: Tensor, units: int, layers: int) -> None:
        super().__init__()
        width = rows.shape[1]
        self.rows = nn.Parameter(rows)
        self.lstm = nn.LSTM(width, units, layers, bidirectional=True)
        self.mlp = nn.Sequential(nn.Linear(2 * units, width), nn.ReLU(), nn.Linear(width, width))

    def forward(self) -> Tensor:
        return self.mlp(self.lstm(self.rows)[0])
