"""What a framework can do with slices written by hand, it can do with a stencil."""

import numpy as np
import pytest

from support.processes import run_python
from ungrid import stencil

X = np.float32([0.5, 0.9, -0.3, 1.2, 0.7, 0.1])


def ours(x):
    return stencil("y[...,i] = exp(x[...,i+1]) * x[...,i]**2", x=x)


def by_hand(xp, x):
    return xp.exp(x[..., 1:]) * x[..., :-1] ** 2


def test_jax_taylor_series():
    jax = pytest.importorskip("jax")
    from jax.experimental.jet import jet

    from ungrid._frameworks.jax.versions import enable_x64

    x, n = X.astype(float), np.array([4, 0, 4])
    gradient = jax.jit(jax.grad(lambda x: stencil("s = x[n[k]]**4", x=x, n=n)))
    for function, expected in [
        (ours, lambda x: by_hand(jax.numpy, x)),
        (lambda x: stencil("y[i] = log(x[i] + 1j)", x=x), lambda x: jax.numpy.log(x + 1j)),
        (gradient, lambda x: 4 * x**3 * np.bincount(n, None, len(X))),
    ]:
        with enable_x64(True):
            found = [jet(f, [x], [[x + 1, x * x, -x]]) for f in (function, expected)]
        np.testing.assert_allclose(*map(jax.tree.leaves, found), 1e-10, 1e-12)


def test_jax_checkify_finds_a_nan():
    x = pytest.importorskip("jax.numpy").array(X)
    from jax.experimental import checkify

    checked = checkify.checkify(lambda x: stencil("y[i] = log(x[i])", x=x), checkify.float_checks)
    assert "nan" in checked(x)[0].get()
    error, result = checked(abs(x))
    assert error.get() is None
    np.testing.assert_allclose(result, np.log(abs(X)), 1e-6)


def test_jax_sparse_arrays():
    pytest.importorskip("jax")
    from jax.experimental import sparse

    x = X * (X > 0.6)
    function = sparse.sparsify(lambda x: stencil("y[i] = x[i+1] - 2 * x[i]", x=x))
    np.testing.assert_allclose(function(sparse.BCOO.fromdense(x)).todense(), x[1:] - 2 * x[:-1])


def test_jax_keeps_a_batch_split_between_devices():
    pytest.importorskip("jax")
    script = """
import jax, numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from frameworks.test_stencil_transforms import X, by_hand, ours
devices, x = jax.devices("cpu"), np.stack([X, -X])
meshes = [Mesh(devices, ("a",))]
if jax.__version_info__ >= (0, 7):
    meshes.append(Mesh(devices, ("a",), axis_types=(jax.sharding.AxisType.Explicit,)))
for mesh in meshes:
    for function in ours, jax.jit(ours):
        y = function(jax.device_put(x, NamedSharding(mesh, PartitionSpec("a"))))
        np.testing.assert_allclose(y, by_hand(np, x), 1e-5)
        assert y.addressable_shards[0].data.shape == (1, 5), mesh
print("done")
"""
    assert run_python("-c", script, XLA_FLAGS="--xla_force_host_platform_device_count=2") == "done"


def test_torch_distributed_tensors():
    torch = pytest.importorskip("torch")
    from torch.distributed import HashStore, tensor

    pytest.importorskip("torch.testing._internal.distributed.fake_pg")  # which opens no socket
    torch.distributed.init_process_group("fake", rank=0, world_size=1, store=HashStore())
    try:
        mesh, x = tensor.init_device_mesh("cpu", (1,)), np.stack([X, -X])
        given = tensor.DTensor.from_local(torch.tensor(x), mesh, [tensor.Shard(0)])
        np.testing.assert_allclose(ours(given).to_local(), by_hand(np, x), 1e-5)
        with pytest.raises(NotImplementedError, match="split between devices"):
            stencil("y[i // 2] = x[n,i]", x=given, y=(len(X),), reduce="max")
    finally:
        torch.distributed.destroy_process_group()


@pytest.mark.filterwarnings("ignore:The PyTorch API of MaskedTensors")
def test_a_masked_tensor_keeps_its_mask():
    torch = pytest.importorskip("torch")
    x, mask = torch.arange(5.0), torch.arange(5) != 3
    some, every = (torch.masked.masked_tensor(x, own) for own in (mask, x >= 0))

    doubled = stencil("y[i] = 2 * x[i]", x=some)
    assert torch.equal(doubled.get_mask(), mask)
    assert doubled.get_data()[mask].tolist() == [0, 2, 4, 8]
    assert stencil("y = x[i]**2", x=some).get_data() == 21
    assert stencil("y[i] = x[i+1] - x[i]", x=every).get_data().tolist() == [1] * 4
    with pytest.raises(TypeError, match="indices 'k' has masked entries"):
        stencil("y[i] = x[k[i]]", x=x, k=torch.masked.masked_tensor(torch.arange(5), mask))


def test_torch_may_overwrite_what_the_gradient_does_not_read():
    torch = pytest.importorskip("torch")

    def gradient(change):
        x, k = (torch.tensor(X, requires_grad=True) for _ in range(2))
        u = x.clone()
        for _ in range(2):
            u += change(u, k)
        return torch.autograd.grad(u @ u, (x, k))

    torch.testing.assert_close(
        gradient(lambda u, k: stencil("y[i] = u[i+1] + k[i]**2", u=u, k=k, boundary="wrap")),
        gradient(lambda u, k: u.roll(-1) + k**2),
    )
