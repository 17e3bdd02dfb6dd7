"""samebits.torch.batch_invariant(), operator by operator."""

import contextlib
import functools
import itertools
import multiprocessing
import threading

import pytest
import specified_numerics

torch = pytest.importorskip("torch")
from torch.nn import functional as F  # noqa: E402
from torch.utils.checkpoint import checkpoint  # noqa: E402

from samebits._c import lib  # noqa: E402
from samebits.torch import NotCoveredError, NotCoveredWarning, batch_invariant  # noqa: E402
from samebits.torch._kernels import kernels  # noqa: E402

ROWS, WIDTH = 9, 333
strict = functools.partial(batch_invariant, strict=True)
DTYPES = pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=["f32", "bf16"])


@pytest.fixture(autouse=True)
def one_thread():
    """OpenMP's idle threads spin, which costs more than these small tensors do."""
    torch.set_num_threads(1)


def random(*shape, like=None, seed=0):
    values = torch.randn(shape, generator=torch.Generator().manual_seed(seed + sum(shape)))
    return values if like is None else values.to(like.dtype)


def weight(x, outputs=70):
    return random(outputs, WIDTH, like=x) / 16


def gains(x):
    return random(WIDTH, like=x)


def positive(x):
    return x.abs() + 0.25


def images(x):
    return x[:, :330].reshape(-1, 6, 5, 11)


def convolve(function, x, *filters, **options):
    return function(x, random(*filters, like=x) / 4, gains(x)[:6], **options)


def rotate(x):
    turns = torch.polar(torch.ones(166), random(166)) * 1.1
    return torch.view_as_real(
        torch.view_as_complex(x[:, 1:].float().reshape(-1, 166, 2).clone()) * turns
    )


def solve(x, **options):
    a, b = x[:, :81].float().view(-1, 9, 9), x[:, 81:162].float().view(-1, 9, 9)
    return torch.linalg.solve_triangular(a / 4 + 2 * torch.eye(9), b, **options)


def labels(x):
    return torch.full((len(x),), 5)


# Each maps rows to rows. The first group is ours; the second is left to PyTorch as exact.
BY_ROW = {
    "mm": lambda x: x @ weight(x).T,
    "mm, untransposed": lambda x: x @ weight(x).T.contiguous(),
    "addmm": lambda x: torch.addmm(gains(x)[:70], x, weight(x).T, beta=0.5, alpha=2),
    "linear": lambda x: F.linear(x, weight(x), gains(x)[:70]),
    # One row of this is contiguous and many are not, so PyTorch splits them differently.
    "linear, sliced": lambda x: F.linear(torch.stack([x, x], 1)[:, 1:], weight(x), gains(x)[:70]),
    "mv": lambda x: x @ gains(x),
    "bmm": lambda x: x.view(-1, 9, 37) @ x.view(-1, 37, 9),
    "baddbmm": lambda x: torch.baddbmm(x[:, :1, None], x[:, None], x[:, :, None], alpha=0.1),
    "einsum": lambda x: torch.einsum("rk,ok->ro", x, weight(x)),
    "softmax": lambda x: x.softmax(-1),
    "softmax, inner": lambda x: x.view(-1, 37, 9).softmax(1),
    "softmax, to f32": lambda x: x.softmax(-1, dtype=torch.float32),
    "log_softmax": lambda x: x.log_softmax(-1),
    "sum": lambda x: x.sum(-1),
    "sum, two dimensions": lambda x: x.view(-1, 3, 3, 37).sum((3, 1), keepdim=True),
    "mean": lambda x: x.mean(1, dtype=torch.float32),
    "var": lambda x: x.var(1),
    "std": lambda x: x.std(1, correction=0, keepdim=True),
    "norm": lambda x: F.normalize(x) + x.norm(3, 1, True) + x.norm(float("inf"), 1, True),
    "logsumexp": lambda x: x.logsumexp(1),
    "layer_norm": lambda x: F.layer_norm(x, [WIDTH], gains(x), gains(x)),
    "layer_norm, plain": lambda x: F.layer_norm(x.view(-1, 9, 37), [9, 37]),
    "rms_norm": lambda x: F.rms_norm(x, [WIDTH], gains(x)),
    "cross_entropy": lambda x: F.cross_entropy(x, labels(x), reduction="none"),
    "mse_loss": lambda x: F.mse_loss(x, x.flip(1), reduction="none"),
    "binary_cross_entropy": lambda x: F.binary_cross_entropy_with_logits(
        x, (x > 1).to(x.dtype), reduction="none"
    ),
    "xlogy": lambda x: torch.xlogy(x, positive(x)),
    **{name: getattr(torch, name) for name in ["exp", "exp2", "expm1", "sin", "cos", "erf"]},
    **{name: getattr(F, name) for name in ["tanh", "sigmoid", "logsigmoid", "softplus", "elu"]},
    **{name: getattr(F, name) for name in ["silu", "gelu", "mish", "selu"]},
    **{
        name: lambda x, name=name: getattr(positive(x), name)()
        for name in ["log", "log2", "log10", "log1p", "sqrt", "rsqrt"]
    },
    "gelu, tanh": lambda x: F.gelu(x, approximate="tanh"),
    "glu": lambda x: F.glu(x[:, 1:]),
    "pow": lambda x: torch.stack([x**2, x**3, x**5, 1.5**x, positive(x) ** x], 1),
    "pow, roots": lambda x: torch.stack([positive(x) ** y for y in (0.5, -0.5, -1, -2, 0.3)], 1),
    "scaled add": lambda x: torch.add(x, gains(x), alpha=0.3).sub(x, alpha=0.1),
    "lerp": lambda x: x.lerp(gains(x), 0.3) + x.lerp(gains(x), x.sigmoid()),
    "addcmul": lambda x: x.addcmul(x, gains(x), value=0.3).addcdiv(x, positive(x)),
    "conv1d, depthwise": lambda x: convolve(
        F.conv1d, images(x).flatten(2), 6, 1, 4, padding=3, groups=6
    ),
    "conv2d": lambda x: convolve(
        F.conv2d, images(x), 6, 3, 2, 3, stride=(2, 3), padding=(1, 0), dilation=(1, 2), groups=2
    ),
    "conv2d, same": lambda x: convolve(F.conv2d, images(x), 6, 6, 3, 3, padding="same"),
    "conv3d": lambda x: convolve(F.conv3d, images(x).unflatten(1, (2, 3)), 6, 2, 2, 2, 2),
    "conv_transpose2d": lambda x: convolve(
        F.conv_transpose2d, images(x), 6, 2, 3, 2, stride=2, padding=1, output_padding=1, groups=3
    ),
    "conv_transpose1d": lambda x: convolve(
        F.conv_transpose1d, images(x).flatten(2), 6, 6, 3, dilation=3, output_padding=2
    ),
    "group_norm": lambda x: F.group_norm(images(x), 2, gains(x)[:6], gains(x)[6:12]),
    "instance_norm": lambda x: F.instance_norm(images(x), weight=gains(x)[:6]),
    "batch_norm": lambda x: F.batch_norm(x, gains(x), positive(gains(x)), gains(x), gains(x)),
    "hard activations": lambda x: F.hardswish(x) + F.hardsigmoid(x) + F.prelu(x, gains(x)),
    "robust losses": lambda x: sum(
        loss(x, x.flip(1), reduction="none") for loss in (F.smooth_l1_loss, F.huber_loss)
    ),
    "logaddexp": lambda x: torch.logaddexp(x, gains(x)),
    "complex product": rotate,
    "solve_triangular": lambda x: solve(x, upper=True) + solve(x, upper=False, left=False),
    "solve_triangular, unit": lambda x: solve(x, upper=False, unitriangular=True),
    "scaled index_add": lambda x: x.index_add(1, torch.arange(WIDTH).flip(0), x, alpha=0.3),
    **{
        mode: lambda x, mode=mode: F.interpolate(images(x), (8, 7), mode=mode)
        for mode in ["nearest", "bilinear", "bicubic"]
    },
    "repeated indices": lambda x: x[:, torch.arange(500) % 7],
    "in place": lambda x: x.clone().mul_(0.5).sigmoid_(),
    "transposed": lambda x: x.view(-1, 9, 37).mT.tanh().mT.view(-1, WIDTH),
    #
    "arithmetic": lambda x: (x * 0.3 + 1.7 - gains(x)) / 0.7 * x / positive(x),
    "reciprocal": lambda x: 1 / positive(x),
    "leaky_relu": lambda x: F.leaky_relu(x, 0.3),
    "cumsum": lambda x: x.cumsum(1),
    "pooling": lambda x: F.max_pool2d(images(x), 3, 2) + F.avg_pool2d(images(x), 3, 2),
    "adaptive pooling": lambda x: F.adaptive_avg_pool2d(images(x), (2, 4)),
    "unfold": lambda x: F.unfold(F.pad(images(x), (2, 2, 1, 1), "reflect"), 3),
}


def with_gradient(function, x):
    x = x.detach().requires_grad_()
    y = function(x)
    return y.detach(), *torch.autograd.grad(y, x, random(*y.shape[1:], like=y).expand_as(y))


def rows_match_alone(function, x):
    together = with_gradient(function, x)
    alone = zip(*(with_gradient(function, row[None]) for row in x), strict=True)
    return all(torch.equal(a, torch.cat(b)) for a, b in zip(together, alone, strict=True))


def assert_near(got, wanted, tolerance):
    assert got.shape == wanted.shape
    assert (got.double() - wanted.double()).abs().max() <= tolerance * wanted.abs().max()


@DTYPES
def test_each_operator_and_its_gradient_is_right_and_the_same_alone(dtype):
    x = random(ROWS, WIDTH).to(dtype)
    tolerance = 5e-6 if dtype == torch.float32 else 0.04
    for name, function in BY_ROW.items():
        print(name)
        stock = with_gradient(function, x)
        with strict():
            ours = with_gradient(function, x)
            assert rows_match_alone(function, x)
        for got, wanted in zip(ours, stock, strict=True):
            assert got.dtype == wanted.dtype
            assert_near(got, wanted, tolerance)
        with strict(), torch.inference_mode():
            assert torch.equal(function(x), ours[0])


def test_stock_pytorch_and_drift_do_differ():
    x = random(ROWS, WIDTH)
    assert not all(rows_match_alone(function, x) for function in BY_ROW.values())
    with strict(numerics="drift"):
        assert not rows_match_alone(BY_ROW["linear"], x)


@DTYPES
def test_threads_and_instruction_sets_change_nothing(dtype):
    x = random(ROWS, WIDTH).to(dtype)
    with strict():
        wanted = [function(x) for function in BY_ROW.values()]
    torch.set_num_threads(3)
    with strict(isa="scalar"):
        for (name, function), y in zip(BY_ROW.items(), wanted, strict=True):
            assert torch.equal(function(x), y), name


def test_row_0_of_a_large_product_equals_that_row_alone():
    a = torch.linspace(-1000, 1000, 2048 * 4096).view(2048, 4096)
    b = torch.linspace(-1000, 1000, 4096 * 4096).view(4096, 4096)
    with strict():
        assert torch.equal((a @ b)[:1], a[:1] @ b)
    with strict(numerics="drift"):
        assert not torch.equal((a[:32] @ b)[:1], a[:1] @ b)


def test_odd_arguments_mean_what_they_do_in_pytorch():
    x, counts = random(4, 6), torch.arange(6)
    cases = [
        lambda: torch.mm(x, x.T, out=torch.empty(0)),
        lambda: torch.sum(x, 0, out=torch.empty(6)),
        lambda: torch.addmm(torch.full((4, 4), torch.nan), x, x.T, beta=0),
        lambda: torch.addmm(x[:, :4], x[:, :0], x[:, :0].T),
        lambda: x[:0] @ x.T,
        lambda: x[0] @ x[1],
        lambda: x[:, ::2] @ x[:1, :3].expand(5, 3).T,
        lambda: x.half() @ x.half().T,
        lambda: x.sum() + x[0, 0].sum() + x[0, 0].softmax(0) + x[0, 0].exp(),
        lambda: x[0].expand(3, 6).exp(),
        lambda: counts.exp() + counts.sigmoid() + counts**0.5 + counts.sum(dtype=torch.float32),
        lambda: counts.sum() + counts**2 + (counts[None] @ counts) + counts // 4,
        lambda: (x > 0).sum(1),
        lambda: torch.rsub(x, 1, alpha=3),
        lambda: torch.full((2, 3), -torch.inf).logsumexp(1),
        lambda: x.double() * 3,
        lambda: x.var(unbiased=False) + x.std(1, keepdim=True) + torch.var_mean(x, 0, False)[0],
        lambda: torch.addcmul(counts, counts, counts) + counts.add(counts, alpha=2),
        lambda: x.add((counts * 40).byte(), alpha=2).sub(x.bfloat16(), alpha=0.3),
        lambda: torch.sum(x.bfloat16(), 1, out=torch.empty(4)),
        lambda: torch.softmax(x, 0, out=torch.empty(0)),
        lambda: torch.addmm(x[:, :4].half(), x.half() * 200, x.half().T * 200, alpha=1e-3),
        lambda: (2.0 ** torch.arange(-30, 30)).log2().frac() == 0,
    ]
    for case, mode in itertools.product(cases, [contextlib.nullcontext, torch.inference_mode]):
        with strict(), mode():
            got = case()
        torch.testing.assert_close(got, case())
    for case in [lambda: x @ x, lambda: x @ x.T.bfloat16(), lambda: x.sum((0, 0))]:
        with pytest.raises(RuntimeError) as stock:
            case()
        with strict(), pytest.raises(RuntimeError) as ours:
            case()
        assert str(ours.value) == str(stock.value)


ATTENTION = {
    "plain": ((2, 4, 19, 8), (2, 4, 23, 8), 8, {}),
    "causal": ((2, 4, 19, 8), (2, 4, 300, 8), 8, {"is_causal": True, "scale": 0.2}),
    "grouped": ((2, 4, 19, 8), (2, 2, 23, 8), 8, {"enable_gqa": True}),
    "broadcast": ((3, 2, 4, 19, 8), (2, 1, 23, 8), 8, {}),
    "no heads": ((19, 8), (23, 8), 8, {"attn_mask": random(19, 23) > -1}),
    "wide values": ((4, 19, 8), (4, 300, 8), 40, {"attn_mask": random(4, 1, 300) > 0}),
    "narrow values": ((2, 4, 19, 8), (2, 4, 23, 8), 3, {}),
    "biased": ((2, 4, 19, 8), (2, 4, 300, 8), 8, {"attn_mask": random(4, 19, 300)}),
    "blind query": ((1, 2, 3, 8), (1, 2, 3, 8), 8, {"attn_mask": torch.ones(3, 3).tril(-1) > 0}),
}


@pytest.mark.parametrize("backward_inside", [True, False])
def test_attention_and_its_gradients_are_right(backward_inside):
    for name, (q_shape, k_shape, value_size, options) in ATTENTION.items():
        print(name)
        shapes = q_shape, k_shape, (*k_shape[:-1], value_size)
        inputs = [random(*shape, seed=i).requires_grad_() for i, shape in enumerate(shapes)]
        stock = F.scaled_dot_product_attention(*inputs, **options)
        with strict():
            ours = F.scaled_dot_product_attention(*inputs, **options)
        with strict() if backward_inside else contextlib.nullcontext():
            gradients = torch.autograd.grad(ours, inputs, random(*ours.shape))
        wanted = torch.autograd.grad(stock, inputs, random(*ours.shape))
        for got, expected in zip([ours, *gradients], [stock, *wanted], strict=True):
            assert_near(got, expected, 5e-6)


@DTYPES
def test_attention_is_the_same_wherever_padding_lies(dtype):
    q, k, v = (random(1, 2, 340, 16, seed=i).to(dtype) for i in range(3))
    present = torch.ones(340, dtype=torch.bool)
    present[:21] = present[100:105] = present[-7:] = False
    seen = torch.ones(340, 340, dtype=torch.bool).tril() & present
    lowest = torch.zeros(340, 340, dtype=dtype).masked_fill(~seen, torch.finfo(dtype).min)

    def padding_is_harmless(mask):
        alone = F.scaled_dot_product_attention(
            *(x[:, :, present] for x in (q, k, v)), is_causal=True
        )
        return torch.equal(F.scaled_dot_product_attention(q, k, v, mask)[:, :, present], alone)

    if dtype == torch.float32:  # at this size, rounding to bf16 may hide the difference
        assert not padding_is_harmless(seen)
    with strict():
        assert padding_is_harmless(seen) and padding_is_harmless(lowest)


def test_pytorchs_own_transformer_trains_and_runs_under_strict():
    torch.manual_seed(0)
    layer = torch.nn.TransformerEncoderLayer(32, 4, 48, dropout=0, batch_first=True)
    optimiser = torch.optim.AdamW(layer.parameters(), 0.01)
    x, losses = random(3, 11, 32), []
    with strict():
        for _ in range(3):
            losses.append(F.mse_loss(checkpoint(layer, x, use_reentrant=False), x.flip(2)))
            optimiser.zero_grad()
            losses[-1].backward()
            torch.nn.utils.clip_grad_norm_(layer.parameters(), 1)
            optimiser.step()
        layer.eval()
        with torch.no_grad():
            assert torch.equal(layer(x)[:1], layer(x[:1]))
            with torch.autocast("cpu"):
                assert torch.equal(layer(x)[:1], layer(x[:1]))
    assert losses[2] < losses[1] < losses[0]


UNCOVERED = {
    "batch_norm.*from the batch": lambda x: F.batch_norm(x, None, None, training=True),
    "mm.*torch.float64": lambda x: x.double() @ x.double().T,
    "sum.*torch.float64": lambda x: x.sum(dtype=torch.float64),
    "atan.*no kernel": lambda x: torch.arange(3).atan(),
    "bernoulli.*place in the batch": lambda x: F.dropout(x),
    "multinomial.*place in the batch": lambda x: x.abs().multinomial(1),
    "abs.*no kernel": lambda x: torch.view_as_complex(x.view(-1, 2)).abs(),
    "div.*no kernel": lambda x: x.div(3, rounding_mode="floor"),
    "_safe_softmax|bernoulli": lambda x: F.scaled_dot_product_attention(x, x, x, dropout_p=0.5),
}


@pytest.mark.parametrize("message", UNCOVERED)
def test_what_is_not_covered_raises_unless_it_is_let_through(message):
    function, x = UNCOVERED[message], random(4, 6)
    with batch_invariant(strict=False), pytest.warns(NotCoveredWarning, match=message) as caught:
        assert function(x).shape == function(x).shape
    assert caught[0].filename == __file__
    with batch_invariant(), pytest.raises(NotCoveredError, match=message):
        function(x)


def test_a_refused_operator_changes_nothing_and_the_mode_ends():
    x = random(4, 6)
    with pytest.raises(NotCoveredError), strict():
        x.atan_()
    assert torch.equal(x.atan(), random(4, 6).atan())
    with pytest.raises(ValueError, match="isa is 'mmx'"), batch_invariant(isa="mmx"):
        pass


def test_the_f32_gelu_has_the_specified_bits_and_is_close_to_pytorchs():
    x = 3 * random(20011)
    y = kernels().activate(lib.SB_ACTIVATION_GELU_ERF_F32, x)
    assert y.numpy().tobytes() == specified_numerics.gelu_erf_f32(x.numpy()).tobytes()
    assert ((y - F.gelu(x.double())).abs() <= 2**-23 * x.abs()).all()


def test_a_forked_child_does_not_wait_for_its_parents_threads():
    torch.set_num_threads(2)
    a, b = random(1, 512), random(512, 512)

    def multiply():
        with strict():
            return (a @ b).tolist()

    expected = multiply()
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe()
    child = context.Process(target=lambda: sender.send(multiply()))
    child.start()
    try:
        assert receiver.poll(60) and receiver.recv() == expected
    finally:
        child.kill()
        child.join()


def test_threads_may_use_it_at_once():
    x, results = random(ROWS, WIDTH), []

    @batch_invariant(strict=True)
    def work():
        results.extend(BY_ROW["linear"](x) for _ in range(20))

    threads = [threading.Thread(target=work) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(results) == 60 and all(torch.equal(y, results[0]) for y in results)
