"""SparseLinear and sparsify."""

import copy
import io
import pickle

import pytest
import torch
from torch import nn
from torch.nn.utils import prune
from torch.testing import assert_close

import spgrad
import spgrad.torch as st


def pruned_linear(amount=0.75, seed=0, size=(16, 8)):
    torch.manual_seed(seed)
    linear = nn.Linear(*size)
    prune.l1_unstructured(linear, "weight", amount)
    return prune.remove(linear, "weight")


@pytest.fixture
def layer():
    return st.SparseLinear.from_dense(pruned_linear())


@pytest.fixture
def x():
    return torch.linspace(-1, 1, 2 * 3 * 16).reshape(2, 3, 16)


def dense_result(layer, x):
    return x @ layer.weight.to_dense().T + layer.bias


def test_it_trains_like_a_masked_dense_layer(layer, x):
    dense = pruned_linear()
    prune.custom_from_mask(dense, "weight", dense.weight != 0)
    for model in (layer, dense):
        optimizer = torch.optim.Adam(model.parameters(), lr=0.05)
        for _ in range(5):
            optimizer.zero_grad()
            (model(x) - 1).square().sum().backward()
            optimizer.step()
    assert_close(layer(x), dense(x))


WRITES = {
    "in place": lambda layer: layer.values.detach().mul_(2),
    "data": lambda layer: layer.values.data.mul_(2),
    "numpy": lambda layer: layer.values.detach().numpy().__setitem__(-1, 9),
    "new data": lambda layer: setattr(layer.values, "data", layer.values.data + 1),
    "new parameter": lambda layer: setattr(layer, "values", nn.Parameter(layer.values + 1)),
    "bias": lambda layer: layer.bias.data.add_(1),
    "state": lambda layer: layer.load_state_dict(
        st.SparseLinear.from_dense(pruned_linear(seed=1)).state_dict()
    ),
}


@pytest.mark.parametrize("write", WRITES)
@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_the_frozen_matrix_is_never_stale(layer, x, write, mode):
    layer.eval()
    with mode():
        before = layer(x)
    WRITES[write](layer)
    with mode():
        after = layer(x)
    assert not torch.equal(before, after)
    assert_close(after, dense_result(layer, x))


def test_gradients_flow_in_evaluation(layer, x):
    x.requires_grad_()
    expected = torch.autograd.grad(dense_result(layer, x).sin().sum(), [x, layer.values])
    assert_close(torch.autograd.grad(layer.eval()(x).sin().sum(), [x, layer.values]), expected)
    layer.requires_grad_(False)
    assert_close(torch.autograd.grad(layer(x).sin().sum(), x)[0], expected[0])


def through_torch_save(thing, **options):
    file = io.BytesIO()
    torch.save(thing, file)
    file.seek(0)
    return torch.load(file, **options)


@pytest.mark.parametrize("assign", [False, True])
def test_a_state_brings_its_own_pattern(layer, x, assign):
    other = st.SparseLinear.from_dense(pruned_linear(0.5, seed=1))
    parameter = other.values
    other.load_state_dict(through_torch_save(layer.state_dict(), weights_only=True), assign=assign)
    assert (other.values is parameter) != assign
    assert_close(other(x), layer(x))


@pytest.mark.parametrize("fault", ["range", "order", "length", "part", "bias"])
def test_a_bad_state_leaves_the_matrix_alone(layer, x, fault):
    state = st.SparseLinear.from_dense(pruned_linear(0.5, seed=1)).state_dict()
    if fault == "range":
        state["col_indices"][0] = 16
    elif fault == "order":
        state["col_indices"][:2] = state["col_indices"][:2].flip(0)
    elif fault == "length":
        state["values"] = state["values"][1:]
    elif fault == "bias":
        state["bias"] = state["bias"][1:]
    else:
        del state["crow_indices"]
    before = layer(x)
    with pytest.raises(RuntimeError, match="SparseLinear"):
        layer.load_state_dict(state)
    assert torch.equal(layer(x), before)


@pytest.mark.parametrize(
    "duplicate",
    [
        copy.deepcopy,
        lambda layer: pickle.loads(pickle.dumps(layer)),
        lambda layer: through_torch_save(layer, weights_only=False),
    ],
)
@torch.no_grad()
def test_a_copy_is_independent(layer, x, duplicate):
    before = layer.eval()(x)
    other = duplicate(layer)
    assert torch.equal(other(x), before)
    other.values.zero_()
    assert_close(other(x), other.bias.expand(2, 3, 8))
    assert torch.equal(layer(x), before)


@pytest.mark.parametrize("training", [True, False])
def test_dtypes_and_autocast(layer, x, training):
    expected = layer.train(training)(x)
    with torch.autocast("cpu", torch.bfloat16), torch.set_grad_enabled(training):
        assert_close(layer(x), expected.bfloat16(), atol=0.02, rtol=0.02)
    with torch.set_grad_enabled(training):
        assert_close(layer.double()(x.double()), expected.double(), atol=1e-6, rtol=0)


def test_per_sample_gradients(layer, x):
    def loss(parameters, sample):
        return torch.func.functional_call(layer, parameters, sample).square().sum()

    found = torch.func.vmap(torch.func.grad(loss), (None, 0))(dict(layer.named_parameters()), x)
    for i, sample in enumerate(x):
        expected = torch.autograd.grad(layer(sample).square().sum(), [layer.values, layer.bias])
        assert_close((found["values"][i], found["bias"][i]), expected)


def test_one_compiled_graph_serves_training_and_other_patterns(x):
    model = nn.Sequential(st.SparseLinear.from_dense(pruned_linear()), nn.Tanh())
    compiled = torch.compile(model, fullgraph=True)
    found, expected = (f(x).square().sum() for f in (compiled, model))
    assert_close(*(torch.autograd.grad(y, list(model.parameters())) for y in (found, expected)))
    model[0].load_state_dict(st.SparseLinear.from_dense(pruned_linear(seed=1)).state_dict())
    with torch.compiler.set_stance("fail_on_recompile"):
        assert_close(compiled(x), model(x))


@torch.no_grad()
def test_export(layer, x):
    exported = torch.export.export(layer.eval(), (x,)).module()
    assert_close(exported(2 * x), layer(2 * x))


@pytest.mark.parametrize("training", [True, False])
@torch.no_grad()
def test_sparsify_keeps_a_transformers_results(x, training):
    torch.manual_seed(0)
    model = nn.TransformerEncoder(nn.TransformerEncoderLayer(16, 2, 32, 0, batch_first=True), 2)
    for module in model.train(training).modules():
        if isinstance(module, nn.Linear):
            module.weight[:, 4:] = 0
    expected = model(x)
    assert st.sparsify(model) is model
    assert isinstance(model.layers[1].linear2, st.SparseLinear)
    assert_close(model(x), expected)


def test_sparsify_chooses_its_layers():
    shared, hooked, tied, masked = (
        pruned_linear(),
        pruned_linear(),
        pruned_linear(),
        nn.Linear(16, 8),
    )
    hooked.register_forward_hook(lambda module, inputs, output: 2 * output)
    embedding = nn.Embedding(8, 16)
    embedding.weight = tied.weight
    prune.l1_unstructured(masked, "weight", 0.75)
    masked.weight_orig.data.mul_(2)
    shared.requires_grad_(False)
    model = nn.ModuleList([shared, shared, masked, pruned_linear(0.5), hooked, tied, embedding])

    st.sparsify(model)
    assert [isinstance(each, st.SparseLinear) for each in model] == [True] * 3 + [False] * 4
    assert model[0] is model[1]
    assert not model[0].values.requires_grad
    assert_close(model[2].weight.to_dense(), masked.weight_orig * masked.weight_mask)
    assert isinstance(st.sparsify(model, min_sparsity=0.5)[3], st.SparseLinear)
    assert isinstance(st.sparsify(pruned_linear()), st.SparseLinear)
    with pytest.raises(spgrad.SettingError, match="min_sparsity is 90"):
        st.sparsify(model, 90)


def test_the_weight_works_where_code_reads_it(layer, x):
    assert_close(nn.functional.linear(x, layer.weight, bias=layer.bias), layer(x))
    assert_close(x @ layer.weight.T + layer.bias, layer(x))
    assert_close(x[..., :8] @ layer.weight, x[..., :8] @ layer.weight.to_dense())


def test_a_larger_state_loads_while_an_earlier_loss_lives(layer, x):
    earlier = layer(x).sum()
    earlier.backward()
    larger = st.SparseLinear.from_dense(pruned_linear(0.5))
    layer.load_state_dict(larger.state_dict())
    for each in (layer, larger):
        each(x).sum().backward()
    assert_close(layer.values.grad, larger.values.grad)


def test_a_layer_that_was_made_and_loaded_in_inference_mode_trains(x):
    dense, other = pruned_linear(), st.SparseLinear.from_dense(pruned_linear(0.5))
    with torch.inference_mode():
        made, loaded = (st.SparseLinear.from_dense(dense) for _ in range(2))
        loaded.load_state_dict(other.state_dict())
    for each in (made, loaded):
        each(x).sum().backward()
        torch.optim.SGD(each.parameters()).step()
        assert_close(each(x), dense_result(each, x))


def test_a_layer_that_was_pruned_again_loads_its_own_state(layer, x):
    prune.l1_unstructured(layer, "values", 0.5)
    state, expected = copy.deepcopy(layer.state_dict()), layer(x)
    layer.values_orig.data.zero_()
    layer.load_state_dict(state)
    assert_close(layer(x), expected)
    state["col_indices"] = st.SparseLinear.from_dense(pruned_linear(seed=1)).state_dict()[
        "col_indices"
    ]
    with pytest.raises(RuntimeError, match="the state has another pattern"):
        layer.load_state_dict(state)


def test_a_layer_on_meta(layer, x):
    with pytest.raises(spgrad.DeviceError, match="from_dense: the weight is on meta"):
        st.SparseLinear.from_dense(nn.Linear(2, 2, device="meta"))
    assigned, filled = (copy.deepcopy(layer).to("meta") for _ in range(2))
    assigned.load_state_dict(layer.state_dict(), assign=True)
    filled.to_empty(device="cpu").load_state_dict(layer.state_dict())
    assert_close((assigned(x), filled(x)), (layer(x), layer(x)))


def compiled_whole(function):
    torch.compiler.reset()
    return torch.compile(function, fullgraph=True, backend="aot_eager")


@pytest.mark.parametrize("prepare", [lambda f: f, compiled_whole], ids=["eager", "compiled"])
def test_an_ensemble_must_share_its_pattern(layer, x, prepare):
    def together(layers):
        base = copy.deepcopy(layers[0]).to("meta")
        call = torch.func.vmap(lambda state: torch.func.functional_call(base, state, x))
        return prepare(call)(torch.func.stack_module_state(layers))

    alike = copy.deepcopy(layer)
    alike.values.data.mul_(2)
    assert_close(together([layer, alike]), torch.stack([layer(x), alike(x)]))
    with pytest.raises(spgrad.SettingError, match="a layer with another pattern"):
        together([layer, st.SparseLinear.from_dense(pruned_linear(seed=1))])


def test_a_compiled_layer_refuses_the_buffers_of_another(layer, x):
    torch.compiler.reset()
    compiled = torch.compile(layer, fullgraph=True)
    assert_close(compiled(x), layer(x))
    other = st.SparseLinear.from_dense(pruned_linear(seed=1))
    layer.signature.copy_(other.signature)  # as DistributedDataParallel does
    with pytest.raises(spgrad.SettingError, match="a layer with another pattern"):
        compiled(x)


def test_a_layer_can_be_averaged_with_its_buffers(layer, x):
    rule = torch.optim.swa_utils.get_ema_multi_avg_fn(0.9)
    average = torch.optim.swa_utils.AveragedModel(layer, multi_avg_fn=rule, use_buffers=True)
    for _ in range(3):
        average.update_parameters(layer)
    assert_close(average(x), layer(x))


def train_in_parallel(rank, store, x):
    torch.distributed.init_process_group("gloo", f"file://{store}", world_size=2, rank=rank)
    layer = st.SparseLinear.from_dense(pruned_linear())
    (expected,) = torch.autograd.grad(layer(x).square().sum() / 2, layer.values)
    shared = nn.parallel.DistributedDataParallel(layer)
    for _ in range(2):
        shared.zero_grad()
        shared(x[rank]).square().sum().backward()
        assert_close(layer.values.grad, expected)

    own = nn.parallel.DistributedDataParallel(st.SparseLinear.from_dense(pruned_linear(seed=rank)))
    if rank == 0:
        own(x)
    else:
        with pytest.raises(spgrad.SettingError, match="a layer with another pattern"):
            own(x)
    torch.distributed.destroy_process_group()


def test_parallel_processes_must_share_their_pattern(x, tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    torch.multiprocessing.spawn(train_in_parallel, (tmp_path / "store", x), nprocs=2)


@torch.no_grad()
@pytest.mark.parametrize("place", [0, -1])
def test_a_write_is_seen_in_any_threads_share_of_a_large_matrix(place):
    t, x = torch.ones(400, 500).triu().to_sparse_csr(), torch.arange(1.0, 501)
    layer = st.SparseLinear(t).eval()
    before = layer(x)
    assert_close(st.matmul(t, x), before)
    layer.values.numpy()[place] = 0
    assert (layer(x) != before).nonzero().tolist() == [[place % 400]]
    t.col_indices().numpy()[place] = 7
    assert (st.matmul(t, x) != before).nonzero().tolist() == [[place % 400]]
