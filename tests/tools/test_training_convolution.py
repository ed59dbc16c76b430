"""The quick convolution of training gives the plain one's sums and gradients."""

import pytest
import torch

from isp_sdk.tools.training.bmtnet.convolution import convolve


@pytest.mark.parametrize(
    ("size", "padding", "surround"),
    [
        ((2, 10, 14), 0, None),
        ((3, 8, 4), 1, None),
        ((2, 7, 8), 1, None),
        ((1, 4, 12), 1, (1, 6, 18)),
    ],
)
def test_sums_and_gradients_are_those_of_a_plain_convolution(size, padding, surround, monkeypatch):
    torch.manual_seed(0)
    features = torch.randn(*size, 5, requires_grad=True)
    weight = torch.randn(7, 3, 3, 5, requires_grad=True)
    around = surround and torch.randn(*surround, 5)
    with monkeypatch.context() as patch:
        patch.setattr(torch.compiler, "is_compiling", lambda: True)
        sums = convolve(features, weight, padding, around)
    upstream = torch.randn_like(sums)
    gradients = torch.autograd.grad(sums, (features, weight), upstream)

    with torch.no_grad():
        plain = convolve(features, weight, padding, around)
        assert torch.allclose(sums, plain, atol=1e-3)
        # The sums are linear in each, so any nudge shows the gradient exactly.
        for number, gradient in enumerate(gradients):
            nudged, nudge = [features, weight], torch.randn_like(gradient)
            nudged[number] = nudged[number] + nudge
            change = ((convolve(*nudged, padding, around) - plain) * upstream).sum()
            assert abs((gradient * nudge).sum() - change) < 0.02
