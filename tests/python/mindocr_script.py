"""What mindocr_peer.py runs in mindocr's environment."""

import sys
import timeit

import mindspore as ms
import numpy as np
from mindocr.models import build_model
from mindocr.models.utils.abinet_layers import PositionalEncoding


def seeded(name, shape, random):
    """Unlike mindocr's own new weights, these stay within fp16, and make every tensor matter."""
    if name.endswith((".gamma", ".moving_variance")):
        return random.uniform(0.7, 1.3, shape) * (0.3 if name.endswith("bn2.gamma") else 1)
    if len(shape) == 1:
        return random.normal(0, 0.1, shape)
    inputs = shape[0] if ".output." in name else np.prod(shape[1:])
    gain = 3 if "attention.project." in name or "language.proj." in name else 1
    if len(shape) == 4:
        gain = 1.3  # About what keeps the picture's share of the signal through the rectifiers.
    return random.standard_normal(shape, np.float32) * gain / np.sqrt(inputs)


def main(folder, start, runs):
    def add_positions(self, x):
        return self.dropout(x + self.pe[: x.shape[0]])

    PositionalEncoding.construct = add_positions  # As released, it unpacks three axes into two.
    ms.set_context(mode=ms.GRAPH_MODE)  # As its configs have it, and faster than the eager mode.
    pictures = np.load(f"{folder}/pictures.npy")
    backbone = {"name": "abinet_backbone", "pretrained": False, "batchsize": len(pictures)}
    head = {"name": "ABINetHead", "batchsize": len(pictures)}
    model = build_model({"backbone": backbone, "head": head})
    model.set_train(False)
    if start:
        missing, _ = ms.load_param_into_net(model, ms.load_checkpoint(start), strict_load=True)
        assert not missing, missing
    else:
        random = np.random.default_rng(0)
        for name, weight in model.parameters_and_names():
            if not name.endswith(".pe"):
                weight.set_data(ms.Tensor(seeded(name, weight.shape, random), weight.dtype))
    ms.save_checkpoint(model, f"{folder}/mindocr.ckpt")

    mean, deviation = np.reshape([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], (2, 3, 1, 1))
    inputs = ms.Tensor((pictures - mean) / deviation, ms.float32)
    logits = model(inputs).asnumpy()
    seconds = timeit.repeat(lambda: model(inputs).asnumpy(), number=1, repeat=int(runs))
    np.savez(f"{folder}/results.npz", logits=logits, seconds=min(seconds, default=0))


if __name__ == "__main__":
    main(*sys.argv[1:])
