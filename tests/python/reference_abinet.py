"""ABINet in PyTorch, as functions of a checkpoint's tensors under mindocr's names."""

import math

import torch
import torch.nn.functional as F

VISION = "backbone.vision"


def encodings(count, width):
    rates = torch.exp(torch.arange(0, width, 2) * (-math.log(10000) / width))
    angles = torch.arange(count)[:, None] * rates
    return torch.stack([angles.sin(), angles.cos()], -1).flatten(1)


class Abinet:
    """A tensor is drawn when it is first asked for, so one call makes a whole checkpoint."""

    def __init__(self, config):
        self.config = config
        self.width = config["stage_widths"][-1]
        self.classes = len(config["alphabet"]) + 1
        self.tensors = {}
        self.random = torch.Generator().manual_seed(0)
        self.training = False

    def get(self, name, *shape, around=0.0, spread=0.2):
        if name not in self.tensors:
            drawn = around + spread * torch.randn(shape, generator=self.random)
            self.tensors[name] = drawn.requires_grad_(".moving_" not in name)
        return self.tensors[name]

    def dense(self, x, name, out, bias=True):
        inputs = x.shape[-1]
        spread = 1.5 / math.sqrt(inputs)
        if name.endswith((".projection", ".mapping")):
            y = x @ self.get(f"{name}.weight", inputs, out, spread=spread)
        else:
            y = x @ self.get(f"{name}.weight", out, inputs, spread=spread).T
        return y + self.get(f"{name}.bias", out) if bias else y

    def affine(self, name, count):
        return self.get(f"{name}.gamma", count, around=1), self.get(f"{name}.beta", count)

    def conv(self, x, name, norm, out, kernel, stride=1, bias=False):
        shape = (out, x.shape[1], kernel, kernel)
        weight = self.get(f"{name}.weight", *shape, spread=math.prod(shape[1:]) ** -0.5)
        x = F.conv2d(
            x, weight, self.get(f"{name}.bias", out) if bias else None, stride, kernel // 2
        )
        mean = self.get(f"{norm}.moving_mean", out)
        variance = self.get(f"{norm}.moving_variance", out, around=1, spread=0.1)
        return F.batch_norm(x, mean, variance, *self.affine(norm, out), self.training)

    def resnet(self, x, name):
        x = self.conv(x, f"{name}.conv1", f"{name}.bn1", self.config["stem_width"], 3).relu()
        stages = (self.config[f"stage_{key}"] for key in ("widths", "depths", "strides"))
        for stage, (width, depth, stride) in enumerate(zip(*stages, strict=True), 1):
            for i in range(depth):
                at = f"{name}.layer{stage}.{i}"
                h = self.conv(x, f"{at}.conv1", f"{at}.bn1", width, 1).relu()
                h = self.conv(h, f"{at}.conv2", f"{at}.bn2", width, 3, 1 if i else stride)
                if h.shape != x.shape:
                    x = self.conv(x, f"{at}.downsample.0", f"{at}.downsample.1", width, 1, stride)
                x = (h + x).relu()
        return x

    def layer(self, x, memory, name, attention, norm, bias=0):
        def heads(rows, number):
            projected = self.dense(rows, f"{name}.{attention}.dense{number}", self.width)
            return projected.unflatten(-1, (self.config["num_attention_heads"], -1)).transpose(1, 2)

        query, key, value = heads(x, 1), heads(memory, 2), heads(memory, 3)
        shares = (query @ key.mT / math.sqrt(query.shape[-1]) + bias).softmax(-1)
        h = (shares @ value).transpose(1, 2).flatten(2)
        h = x + self.dense(h, f"{name}.{attention}.projection", self.width)
        x = F.layer_norm(h, [self.width], *self.affine(f"{name}.{norm}", self.width))
        h = self.dense(x, f"{name}.output.mapping", self.config["intermediate_size"]).relu()
        h = x + self.dense(h, f"{name}.output.projection", self.width)
        return F.layer_norm(h, [self.width], *self.affine(f"{name}.layernorm2", self.width))

    def keys(self, x, name):
        inner = self.config["key_width"]
        levels = [x]
        for i, stride in enumerate([(1, 2), 2, 2, 2], 1):
            at = f"{name}.k_encoder{i}"
            levels.append(
                self.conv(levels[-1], f"{at}.0", f"{at}.1", inner, 3, stride, True).relu()
            )
        k = levels[4]
        for i in (1, 2, 3, 4):
            at, level = f"{name}.k_decoder{i}", levels[4 - i]
            k = F.interpolate(k, level.shape[2:])
            k = self.conv(k, f"{at}.1", f"{at}.2", level.shape[1], 3, bias=True).relu()
            k = k + level if i < 4 else k
        return k

    def vision(self, pictures, positions):
        pixels = self.resnet(pictures, f"{VISION}.backbone.resnet")
        x = pixels.flatten(2).mT
        x = x + encodings(x.shape[1], self.width)
        for i in range(self.config["vision_layers"]):
            at = f"{VISION}.backbone.transformer.blocks.{i}"
            x = self.layer(x, x, at, "attention", "layernorm1")
        keys = self.keys(x.mT.reshape(pixels.shape), f"{VISION}.attention").flatten(2)
        queries = self.dense(positions, f"{VISION}.attention.project", self.width)
        return (queries @ keys / math.sqrt(self.width)).softmax(-1) @ x

    def language(self, logits, positions):
        count = len(positions)
        bias = torch.full((len(logits), 1, count, count), -10000.0)
        for sample, reading in enumerate(logits.argmax(-1).tolist()):
            length = max(reading.index(0) + 1 if 0 in reading else count, 2)
            self.lengths.add(length)
            bias[sample, :, :, :length] = 0
        bias[..., range(count), range(count)] = -10000.0
        tokens = logits.detach().softmax(-1)
        memory = self.dense(tokens, "head.language.proj", self.width, bias=False) + positions
        x = positions.expand_as(memory)
        for i in range(self.config["language_layers"]):
            at = f"head.language.model.blocks.{i}"
            x = self.layer(x, memory, at, "cross_attention", "cross_attention_layernorm", bias)
        return x

    def __call__(self, pictures):
        """The vision head's logits, and each round's of the language and of the fusion head."""
        self.lengths = set()
        mean, deviation = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])
        positions = encodings(self.config["max_length"] + 1, self.width)
        seen = self.vision((pictures - mean[:, None, None]) / deviation[:, None, None], positions)
        vision = logits = self.dense(seen, f"{VISION}.cls", self.classes)
        language, fused = [], []
        for _ in range(self.config["rounds"]):
            guessed = self.language(logits, positions)
            language.append(self.dense(guessed, "head.language.cls", self.classes))
            both = torch.cat([guessed, seen], -1)
            gate = self.dense(both, "head.alignment.w_att", self.width).sigmoid()
            logits = self.dense(torch.lerp(guessed, seen, gate), "head.alignment.cls", self.classes)
            fused.append(logits)
        return [vision], language, fused

    def loss(self, pictures, targets):
        return sum(
            F.cross_entropy(torch.cat(rounds).mT, targets.repeat(len(rounds), 1))
            for rounds in self(pictures)
        )
