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
