"""Modules and optimizers, beside PyTorch's."""

import copy
import pickle

import pytest
import torch

import sfumato as sf
from sfumato import nn

from .parity import assert_close


def network(library):
    """The same source for both libraries."""
    nn = library.nn

    class Network(nn.Module):
        def __init__(self):
            super().__init__()
            self.features = nn.Sequential(
                nn.Conv2d(3, 8, 3, padding=1, bias=False, padding_mode="reflect"),
                nn.BatchNorm2d(8),
                nn.ReLU(inplace=True),
                nn.MaxPool2d(2),
                nn.ConvTranspose2d(8, 8, 2, stride=2, groups=2),
                nn.GroupNorm(2, 8),
                nn.GELU(),
                nn.AdaptiveAvgPool2d((2, 3)),
                nn.Flatten(2),
            )
            self.words = nn.Embedding(10, 8, padding_idx=0)
            self.attention = nn.MultiheadAttention(8, 2, batch_first=True)
            self.norms = nn.ModuleList([nn.LayerNorm(8), nn.RMSNorm(8)])
            self.heads = nn.ModuleDict({"word": nn.Linear(8, 10)})
            self.heads["word"].weight = self.words.weight
            self.register_buffer("scale", library.tensor(0.5), persistent=False)

        def forward(self, images, ids):
            x = library.cat([self.features(images).mT, self.words(ids)], 1)
            hidden = library.cat([library.zeros(len(ids), 6) > 0, ids == 0], 1)
            x = x + self.attention(x, x, x, hidden, need_weights=False)[0]
            for norm in self.norms:
                x = norm(x)
            return self.heads["word"](x.mean(1)) * self.scale

    return Network()


@pytest.fixture
def pair():
    torch.manual_seed(0)
    ours, theirs = network(sf), network(torch)
    ours.load_state_dict(theirs.state_dict())
    return ours, theirs


def batch(number):
    random = torch.Generator().manual_seed(number)
    images = torch.randn(4, 3, 6, 6, generator=random)
    return images, torch.randint(4, (4, 3), generator=random), torch.arange(4) + number


def loss_of(library):
    return lambda model, *x: library.nn.CrossEntropyLoss(label_smoothing=0.1)(model(*x[:2]), x[2])


def optimizer_of(library, name, model):
    vectors = [each for each in model.parameters() if each.ndim == 1]
    others = [each for each in model.parameters() if each.ndim > 1]
    groups = [{"params": others}, {"params": vectors, "lr": 0.02, "weight_decay": 0}]
    options = {"momentum": 0.9, "nesterov": True} if name == "SGD" else {"eps": 1e-3}
    return getattr(library.optim, name)(groups, lr=0.01, weight_decay=0.1, **options)


def test_names_and_their_order_are_pytorchs(pair):
    ours, theirs = pair
    assert list(ours.state_dict()) == list(theirs.state_dict())
    for listing in "named_parameters", "named_buffers", "named_modules", "named_children":
        assert list(dict(getattr(ours, listing)())) == list(dict(getattr(theirs, listing)()))


@pytest.mark.parametrize("name", ["SGD", "AdamW"])
@pytest.mark.parametrize("mode", [lambda f: f, sf.compile], ids=["eager", "compiled"])
def test_training_and_then_inference_match_pytorch(pair, name, mode):
    ours, theirs = pair
    for model in pair:
        model.norms[0].requires_grad_(False)
    our_optimizer, their_optimizer = optimizer_of(sf, name, ours), optimizer_of(torch, name, theirs)

    @mode
    def step(*batch):
        loss, gradients = sf.value_and_grad(loss_of(sf))(ours, *batch)
        our_optimizer.step(sf.optim.clip_grad_norm(gradients, 0.5)[0])
        return loss

    for number in range(3):
        their_optimizer.zero_grad()
        expected = loss_of(torch)(theirs, *batch(number))
        expected.backward()
        torch.nn.utils.clip_grad_norm_(theirs.parameters(), 0.5)
        their_optimizer.step()
        assert_close(step(*map(sf.tensor, batch(number))), expected)
        our_optimizer.lr *= 0.5
        for group in their_optimizer.param_groups:
            group["lr"] *= 0.5
    for key, value in theirs.state_dict().items():
        assert_close(ours.state_dict()[key], value, what=key)
    expected = theirs.eval()(*batch(5)[:2])
    for prepare in ours.eval, ours.freeze:
        assert_close(mode(prepare())(*map(sf.tensor, batch(5)[:2])), expected)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("Linear", (50, 400)),
        ("Conv2d", (12, 400, 3, 1, 0, 1, 2)),
        ("ConvTranspose1d", (30, 400, 3, 1, 0, 0, 2)),
        ("Embedding", (100, 50)),
        ("MultiheadAttention", (64, 2)),
        ("BatchNorm1d", (5,)),
    ],
)
def test_new_weights_are_spread_as_pytorchs(name, arguments):
    sf.manual_seed(0)
    torch.manual_seed(0)
    ours, again, theirs = (
        getattr(each.nn, name)(*arguments).state_dict() for each in (sf, sf, torch)
    )
    for key, value in theirs.items():
        size = ours[key].float().square().mean().sqrt().item()
        assert size == pytest.approx(value.float().square().mean().sqrt().item(), rel=0.1)
        assert (ours[key] == again[key]).all().item() == (value.unique().numel() == 1)


def test_plain_lists_and_dicts_hold_parameters_too():
    model = nn.Module()
    model.blocks = [nn.Linear(1, 1, bias=False), {"gain": nn.Parameter(sf.ones(1))}]
    model.blocks[0].parent = model
    assert sorted(model.state_dict()) == ["blocks.0.weight", "blocks.1.gain"]


def test_a_wrapped_module_is_still_a_part_of_its_model():
    model = nn.Sequential(sf.checkpoint(nn.Linear(2, 2)), sf.compile(nn.Linear(2, 1)))
    assert list(model.state_dict()) == ["0.weight", "0.bias", "1.weight", "1.bias"]
    assert isinstance(model[1], sf.Compiled)
    gradients = sf.grad(lambda model: model(sf.ones(2)))(model)
    assert [(each != 0).all().item() for each in gradients.values()] == [True] * 4


def test_weights_that_do_not_fit_change_nothing(pair):
    ours = pair[0]
    before = ours.state_dict()
    zeros = sf.tree_map(sf.zeros_like, before)
    without = {name: value for name, value in zeros.items() if name != "norms.1.weight"}
    for state, words in [
        (without, "lack norms.1.weight"),
        (zeros | {"spare": sf.ones(1)}, "hold spare"),
        (zeros | {"norms.1.weight": sf.ones(9)}, r"shape \(9,\), and the model in \(8,\)"),
    ]:
        with pytest.raises(sf.Error, match=words):
            ours.load_state_dict(state)
    assert all((value == before[name]).all() for name, value in ours.state_dict().items())
    assert ours.load_state_dict(without, strict=False) == (["norms.1.weight"], [])
    del before["heads.word.weight"]  # It is tied to words.weight.
    assert ours.load_state_dict(before) == ([], [])


def test_a_copy_has_its_own_weights_and_keeps_their_ties():
    model = nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2), nn.Linear(2, 2), nn.ReLU()).eval()
    model[2].weight = model[0].weight.requires_grad_(False)
    for twin in copy.deepcopy(model), pickle.loads(pickle.dumps(model)):
        assert_close(twin(sf.ones(1, 2)), model(sf.ones(1, 2)))
        assert twin[0].weight is twin[2].weight
        assert not twin[0].weight.requires_grad
        twin[0].weight += 1
        assert_close(twin[2].weight, model[2].weight + 1)


def test_an_error_names_its_module(pair):
    with pytest.raises(sf.Error, match=r"(?s)4 channels .* expects 3.*in Network\.features\.0$"):
        pair[0](sf.ones(1, 4, 6, 6), sf.ones(1, 3).long())


def test_a_parameter_is_not_replaced_by_a_tensor_or_changed_once_frozen():
    layer = nn.Linear(2, 2)
    with pytest.raises(TypeError, match=r"\.assign\(tensor\)"):
        layer.weight = layer.weight * 2
    state = layer.freeze().state_dict()
    with pytest.raises(sf.Error, match=r"before freeze\(\)"):
        layer.load_state_dict(state)


@pytest.mark.parametrize("name", ["Adam", "Adafactor", "LAMB", "LARS", "Muon", "Prodigy"])
def test_an_optimizer_descends_and_goes_on_from_its_saved_state(name, tmp_path):
    sf.manual_seed(0)
    x = sf.randn(16, 4)
    gradient_of = sf.value_and_grad(lambda model: model(x).square().mean())
    model = nn.Linear(4, 3, bias=False)
    lr = 1 if name in ("LARS", "Prodigy") else 0.01
    optimizer = getattr(sf.optim, name)(model.parameters(), lr)
    first = gradient_of(model)[0]
    for _ in range(5):
        optimizer.step(gradient_of(model)[1])
    assert gradient_of(model)[0] < first

    sf.save(optimizer.state_dict(), tmp_path / "optimizer.safetensors")
    twin = copy.deepcopy(model)
    resumed = getattr(sf.optim, name)(twin.parameters(), 0.5)
    resumed.load_state_dict(sf.load(tmp_path / "optimizer.safetensors"))
    optimizer.step(gradient_of(model)[1])
    resumed.step(gradient_of(twin)[1])
    assert twin.weight.tolist() == model.weight.tolist()
    with pytest.raises(ValueError, match="this optimizer's parameters"):
        optimizer.step(gradient_of(twin)[1])


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("options", [{}, {"d_coef": 2}])
def test_prodigy_starts_from_loaded_weights_that_get_their_gradient_late(compiled, options):
    def train(made_at):
        early, late = (nn.Parameter(sf.ones(3) * made_at) for _ in range(2))
        optimizer = sf.optim.Prodigy([{"params": [early, late]} | options])
        for each in early, late:
            each.assign(sf.ones(3))

        def step(both):
            optimizer.step({each: each * 2 for each in ([early, late] if both else [early])})
            return late.value

        run = sf.compile(step) if compiled else step
        return [run(both).tolist() for both in (False, True, True, False, True, True)]

    assert train(made_at=5) == train(made_at=1)
