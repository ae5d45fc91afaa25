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


def torch_slot(grid, response, noise_var):
    """A function that sends one slot through a known (U, N, K) response, by hand in torch.

    It has no amplifier, converter or channel estimate, and makes one filter for each subcarrier.
    """
    import torch
    from sionna.phy.channel import AWGN
    from sionna.phy.mapping import Constellation, SymbolDemapper
    from sionna.phy.mimo import lmmse_matrix
    from sionna.phy.ofdm import OFDMDemodulator, OFDMModulator

    torch.set_num_threads(1)
    points, awgn = Constellation("qam", 4)(), AWGN()
    prefix, demapper = int(grid.prefix.min()), SymbolDemapper("qam", 4, hard_out=True)
    modulator, demodulator = OFDMModulator(prefix), OFDMDemodulator(grid.fft_size, 0, prefix)
    channel = torch.from_numpy(response.astype(np.complex64))
    band, has_data = slice(grid.used[0], grid.used[-1] + 1), torch.from_numpy(grid.data.any(axis=1))

    @torch.inference_mode()
    def run():
        indices = torch.randint(16, (len(channel), grid.users, grid.symbols))
        spectra = torch.zeros(channel.shape[1], grid.symbols, grid.fft_size, dtype=channel.dtype)
        spectra[..., band] = (channel @ points[indices]).permute(1, 2, 0)
        received = demodulator(awgn(modulator(spectra), noise_var))[..., band].permute(2, 0, 1)
        weights = lmmse_matrix(channel / noise_var**0.5)
        weights = weights / torch.einsum("fkn,fnk->fk", weights, channel)[..., None]
        decided = demapper(weights @ received[..., has_data], torch.tensor(1.0))
        return float((decided != indices[..., has_data]).float().mean())

    return run


def sionna_slot(grid, response, noise_var):
    """The same with Sionna's blocks, which stay in frequency and estimate the channel."""
    import torch
    from sionna.phy import ofdm
    from sionna.phy.channel import ApplyOFDMChannel
    from sionna.phy.mapping import Constellation, SymbolDemapper
    from sionna.phy.mimo import StreamManagement

    torch.set_num_threads(1)
    pilot_symbols = np.flatnonzero(~grid.data.any(axis=1)).tolist()
    layout = ofdm.ResourceGrid(
        grid.symbols,
        len(response),
        grid.spacing_hz,
        num_tx=grid.users,
        pilot_pattern="kronecker",
        pilot_ofdm_symbol_indices=pilot_symbols,
    )
    mapper, apply = ofdm.ResourceGridMapper(layout), ApplyOFDMChannel()
    estimator = ofdm.LSChannelEstimator(layout, interpolation_type="nn")
    equalizer = ofdm.LMMSEEqualizer(layout, StreamManagement(np.ones((1, grid.users), int), 1))
    points, demapper = Constellation("qam", 4)(), SymbolDemapper("qam", 4, hard_out=True)
    channel = torch.from_numpy(response.astype(np.complex64)).permute(1, 2, 0)
    channel = channel[None, None, :, :, None, None].expand(-1, -1, -1, -1, -1, grid.symbols, -1)

    @torch.inference_mode()
    def run():
        indices = torch.randint(16, (1, grid.users, 1, layout.num_data_symbols))
        received = apply(mapper(points[indices]), channel, noise_var)
        symbols, variance = equalizer(received, *estimator(received, noise_var), noise_var)
        return float((demapper(symbols, variance) != indices).float().mean())

    return run
