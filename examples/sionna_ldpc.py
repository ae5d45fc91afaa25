"""Our amplifier, converter and LLRs inside a Sionna link with its 5G LDPC code.

Needs the `peers` extra. Both libraries label QAM as 3GPP does and give LLRs as log P(1)/P(0), and
mimolearn takes CPU tensors as they are.
"""

import torch
from sionna.phy import config
from sionna.phy.channel import AWGN
from sionna.phy.fec.ldpc import LDPC5GDecoder, LDPC5GEncoder
from sionna.phy.mapping import BinarySource, Mapper

import mimolearn as ml

USERS, WORDS, PILOTS = 10, 8, 1000
config.seed = 1
qam, amplifier = ml.qam(16), ml.Saleh(backoff_db=0)
channel = torch.from_numpy(ml.RayChannel(256, USERS).draw(1).matrix()).to(torch.complex64)
encoder = LDPC5GEncoder(k=900, n=1200, num_bits_per_symbol=4)
decoder, source, mapper, awgn = LDPC5GDecoder(encoder), BinarySource(), Mapper("qam", 4), AWGN()

bits = source([USERS, WORDS, encoder.k])
data = mapper(encoder(bits)).reshape(USERS, -1).T  # time runs along rows
pilots = mapper(source([PILOTS, 4 * USERS]))
amplified = torch.from_numpy(amplifier(torch.cat([pilots, data])))
amplified /= amplified.abs().square().mean().sqrt()

block_error_rates = {}
for snr_db in (-10, -5, 0):
    signal = awgn(amplified @ channel.T, 10 ** (-snr_db / 10))
    adc = ml.FrontEnd(bits=6, bias=0.1).for_signal(signal, rng=1)
    received = adc(signal)
    for name, receiver in [
        ("natural ELM", ml.NaturalELM(qam)),
        ("hardware-aware", ml.HardwareAwareReceiver(qam, adc)),
    ]:
        llr = receiver.fit(received[:PILOTS], pilots).llr(received[PILOTS:])
        decoded = decoder(torch.from_numpy(llr).transpose(0, 1).reshape(USERS, WORDS, encoder.n))
        rate = block_error_rates[name, snr_db] = (decoded != bits).any(-1).float().mean().item()
        print(f"{snr_db:4} dB  {name:15} block error rate {rate:.2f}")
