"""Other libraries' routes to the same answers, each used at its best."""

import numpy as np


class SionnaEP:
    """Sionna's EPDetector as an informed receiver, on the K x K system left by a QR reduction."""

    def __init__(self, qam, truth, precision="double"):
        import torch
        from sionna.phy.mimo import EPDetector

        torch.set_num_threads(1)
        self.dtype = np.complex128 if precision == "double" else np.complex64
        q, r = np.linalg.qr(truth.channel)
        self.project, self.channel = (
            q.conj().astype(self.dtype),
            torch.from_numpy(r.astype(self.dtype)),
        )
        self.noise = torch.from_numpy(truth.noise_var * np.eye(len(r), dtype=self.dtype))
        self.detector = EPDetector(
            "symbol", qam.bits_per_symbol, hard_out=True, l=10, precision=precision
        )

    def fit(self, received, pilots):
        return self

    def detect(self, received):
        import torch

        reduced = torch.from_numpy(received.astype(self.dtype, copy=False) @ self.project)
        with torch.inference_mode():
            decided = [
                self.detector(
                    y, self.channel.expand(len(y), -1, -1), self.noise.expand(len(y), -1, -1)
                )
                for y in reduced.split(512)
            ]
        return torch.cat(decided).numpy().astype(np.int64)


def sionna_link(truth, dtype, uses):
    """A function that runs Sionna's fastest route, which has no amplifier or converter."""
    import torch
    from sionna.phy.channel import AWGN
    from sionna.phy.mapping import Constellation, SymbolDemapper
    from sionna.phy.mimo import lmmse_matrix

    torch.set_num_threads(1)
    precision = "single" if dtype == "complex64" else "double"
    points = Constellation("qam", 4, precision=precision)()
    channel = torch.from_numpy(truth.channel.astype(dtype))
    awgn = AWGN(precision=precision)
    demapper = SymbolDemapper("qam", 4, hard_out=True, precision=precision)

    @torch.inference_mode()
    def run():
        noise = truth.noise_var * torch.eye(len(channel), dtype=channel.dtype)
        weights = lmmse_matrix(channel, noise, precision=precision)
        weights = (weights / torch.diagonal(weights @ channel)[:, None]).T
        errors = 0
        for _ in range(uses // 2048):
            indices = torch.randint(16, (2048, channel.shape[1]))
            received = awgn(points[indices] @ channel.T, truth.noise_var)
            errors += int((demapper(received @ weights, torch.tensor(1.0)) != indices).sum())
        return errors / uses / channel.shape[1]

    return run


def pyoselm_without_hidden_layer():
    """pyoselm's recursion alone, in its faster (Woodbury) form, on the features as given."""
    from pyoselm import OSELMRegressor
    from sklearn.preprocessing import FunctionTransformer

    class Readout(OSELMRegressor):
        def _create_random_layer(self):
            return FunctionTransformer()

    return Readout(n_hidden=512, use_woodbury=True)


def gpy_likelihood(kernel, X, y):
    """A function for GPy's log likelihood and its gradient in the logarithms of the parameters."""
    import GPy

    smooth = GPy.kern.RBF(X.shape[1], kernel.signal_var, kernel.length_scales, ARD=True)
    covariance = smooth + GPy.kern.Linear(X.shape[1], kernel.linear_var)
    model = GPy.models.GPRegression(X, y[:, None], covariance, noise_var=kernel.noise_var)
    parameters = model.optimizer_array.copy()

    def run():
        model.optimizer_array = parameters  # setting them is what makes GPy compute
        return model.log_likelihood(), model.gradient * model.param_array

    return run
