"""mri-nufft's operator, on `ungrid.Operator`.

Callers may change its samples, maps, density and counts at any time. So only the sorted points are
kept, and each call puts the maps around them.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from mrinufft._array_compat import (
    _array_to_cupy,
    _get_device,
    _to_numpy_cupy,
    get_array_module,
    is_cuda_array,
    with_numpy_cupy,
)
from mrinufft._utils import proper_trajectory
from mrinufft.operators.base import FourierOperatorBase

import ungrid
from ungrid._base.operation import Array
from ungrid._base.warnings import muted
from ungrid._frameworks import namespace_for

from ..finufft._options import translate
from ._arrays import beside, is_tensor, reshaped

# The cufinufft backend's own arguments, which mean nothing here.
_IGNORED = "smaps_cached", "verbose"


class MRIUngrid(FourierOperatorBase):
    """The arguments are those of mri-nufft's other backends, and then FINUFFT's options.

    `n_trans`, if given, is the most transforms in flight.
    """

    backend = "ungrid"
    available = True
    autograd_available = True

    def __init__(
        self,
        samples: Array,
        shape: Sequence[int],
        density: Any = False,
        n_coils: int = 1,
        n_batchs: int = 1,
        n_trans: int | None = None,
        smaps: Any = None,
        squeeze_dims: bool = True,
        eps: float = 1e-6,
        **kwargs: Any,
    ) -> None:
        super().__init__()
        given = {name: value for name, value in kwargs.items() if name not in _IGNORED}
        isign = given.pop("isign", None)
        self._options = translate(eps, {"maxbatchsize": n_trans or 0, **given})
        if self._options.window or self._options.stream is not None or isign is not None:
            raise ValueError(
                "This backend has no spreadinterponly, gpu_stream or isign. Leave them out, or use "
                "the finufft or cufinufft backend after ungrid.compat.install()."
            )
        self.shape, self.n_coils, self.n_batchs = shape, n_coils, n_batchs
        self.n_trans, self.squeeze_dims, self._is_conjugate = n_trans or 1, squeeze_dims, False
        self.update_samples(samples)
        self.dtype = self.samples.dtype
        if self.dtype not in ("float32", "float64"):
            raise TypeError(f"samples has dtype {self.dtype}. Cast it to float32 or float64.")
        self._options.warn_if_unreachable(str(self.cpx_dtype), self.ndim)
        with namespace_for(samples=self.samples).scope(self.samples):  # their GPU is current
            self.compute_density(density)
            self.compute_smaps(smaps)

    def update_samples(self, new_samples: Array, *, unsafe: bool = False) -> None:
        """Take new samples, in radians if `unsafe`, and compute the density for them again."""
        given = tuple(getattr(new_samples, "shape", ()))
        if len(given) < 2 or given[-1] != self.ndim or 0 in given:
            found = f"has shape {given}" if given else f"is a {type(new_samples).__name__}"
            raise ValueError(
                f"samples {found}, but for images of shape {self.shape} it must be an array "
                f"(..., {self.ndim}) that is not empty."
            )
        (samples,), _ = _to_numpy_cupy([new_samples])
        if self._options.device is not None:
            samples = _array_to_cupy(samples, self._options.device)
        with namespace_for(samples=samples).scope(samples):
            samples = samples if unsafe else proper_trajectory(samples, normalize="pi")
            self._samples = samples.reshape(-1, self.ndim).copy()
            self._plans: dict[tuple[type, str], ungrid.Plan] = {}
            self.compute_density(self._density_method)

    @property
    def eps(self) -> float:
        """The tolerance that was asked for."""
        return self._options.eps

    @property
    def smaps(self) -> Array | None:
        """The coil maps, ``(n_coils, *shape)``, in any library."""
        return self._smaps

    @smaps.setter
    def smaps(self, maps: Array | None) -> None:
        if maps is not None:
            if tuple(maps.shape[1:]) != self.shape:
                raise ValueError(
                    f"smaps has shape {tuple(maps.shape)}, but it must be (n_coils, *{self.shape})."
                )
            self.n_coils = len(maps)
            if is_cuda_array(self.samples) and not is_tensor(maps):
                maps = beside(maps, self.samples)
        self._smaps = maps

    def compute_smaps(self, method: Any = None) -> None:
        """As mri-nufft's, which takes no tensor on the CPU."""
        if hasattr(method, "requires_grad"):
            self.smaps = method
        else:
            super().compute_smaps(method)

    @with_numpy_cupy
    def op(self, data: Array, ksp: Array | None = None) -> Array:
        """Images to k-space, which is also written to `ksp` if that is given."""
        if self._is_conjugate:
            return self._returned(self._forward(data.conj()).conj(), ksp)
        return self._returned(self._forward(data), ksp)

    @with_numpy_cupy
    def adj_op(self, coeffs: Array, img: Array | None = None) -> Array:
        """K-space, times the density, to images, which are also written to `img`."""
        return self._returned(self._adjoint(coeffs), img)

    @with_numpy_cupy
    def data_consistency(self, image_data: Array, obs_data: Array) -> Array:
        """``adj_op(op(image_data) - obs_data)``."""
        self.check_shape(ksp=obs_data)
        observed = reshaped("obs_data", obs_data, self.ksp_full_shape)
        return self._returned(self._adjoint(self._forward(image_data) - observed), None)

    def make_autograd(
        self, *, wrt_data: bool = True, wrt_traj: bool = False, paired_batch: bool = False
    ) -> Any:
        """A PyTorch module with ungrid's own derivatives."""
        from ._autograd import Autograd  # PyTorch is optional

        return Autograd(self, wrt_data, wrt_traj, paired_batch)

    def make_deepinv_phy(self, **keywords: Any) -> Any:
        """`make_autograd`, as a physics of deepinv."""
        from mrinufft.operators.autodiff import DeepInvPhyNufft

        # It accepts only mri-nufft's own module, but needs no more than that one's interface.
        physics = DeepInvPhyNufft(super().make_autograd(wrt_data=False))
        vars(physics)["_operator"] = self.make_autograd(**keywords)
        return physics

    @contextmanager
    def grad_traj_plan(self) -> Iterator[None]:
        """`op` is its complex conjugate within: mri-nufft's off-resonance gradients ask that."""
        self._is_conjugate = True
        try:
            yield
        finally:
            self._is_conjugate = False

    @classmethod
    def pipe(
        cls,
        kspace_loc: Array,
        volume_shape: Sequence[int],
        max_iter: int = 30,
        osf: float = 2,
        normalize: bool = True,
        **kwargs: Any,
    ) -> Array:
        """`ungrid.density_weights`, scaled for `adj_op`. Its grid is fixed, so `osf` is ignored."""
        operator = cls(kspace_loc, volume_shape, **kwargs)
        points, limits = operator.samples, operator._options.limits
        weights = ungrid.density_weights(
            points, operator.shape, cap=False, iterations=max_iter, **limits
        )
        weights *= float(operator.norm_factor) ** 2
        if normalize:  # as every backend does: a flat image keeps its mean height
            flat = get_array_module(points).ones(operator.shape, operator.cpx_dtype)
            weights /= abs(operator.adj_op(weights * operator.op(flat))).mean()
        return weights

    def _forward(self, data: Array, points: Array | None = None) -> Array:
        """In the library of `data`, at the samples unless there are `points`."""
        self.check_shape(image=data)
        image = self._placed(reshaped("data", data, self.img_full_shape))
        with namespace_for(image=image).scope(image), muted():
            image = (image[:, 0] if self.uses_sense else image) * (1 / float(self.norm_factor))
            return beside(self._operator(image, points).forward(image), data)

    def _adjoint(self, coeffs: Array, points: Array | None = None) -> Array:
        self.check_shape(ksp=coeffs)
        values = self._placed(reshaped("coeffs", coeffs, self.ksp_full_shape))
        with namespace_for(values=values).scope(values), muted():
            if self.uses_density:
                values = values * self._in_precision(beside(self.density, values))
            image = self._operator(values, points).adjoint(values) * (1 / float(self.norm_factor))
            return beside(image.reshape(self.img_full_shape), coeffs)

    def _operator(self, data: Array, points: Array | None) -> ungrid.Operator:
        """For the library and the device of `data`."""
        place = type(data), str(_get_device(data))
        if points is not None:
            plan = self._plan(beside(points, data))
        elif place in self._plans:
            plan = self._plans[place]
        else:
            plan = self._plans[place] = self._plan(beside(self.samples, data))
        maps = self._in_precision(beside(self.smaps, data)) if self.uses_sense else None
        return ungrid.Operator._around(plan, sensitivities=maps)

    def _plan(self, points: Array) -> ungrid.Plan:
        order: Any = "fft" if self._options.fft_order else "centered"
        keywords = self._options.keywords()
        return ungrid.Plan(points, self.shape, order=order, **keywords)

    def _placed(self, data: Array) -> Array:
        """Complex, in the precision of the samples, and on their GPU if it was on none."""
        if is_cuda_array(self.samples) and str(_get_device(data)) == "cpu":
            gpu = self.samples.device.id
            data = data.cuda(gpu) if is_tensor(data) else _array_to_cupy(data, gpu)
        return self._in_precision(data, complex=True)

    def _in_precision(self, array: Array, complex: bool = False) -> Array:
        xp = namespace_for(array=array)
        with xp.scope(array):
            return xp.in_precision(array, self.dtype == "float64", complex=complex)

    def _returned(self, result: Array, out: Array | None) -> Array:
        if out is not None:
            out[...] = result.reshape(out.shape)
        return self._safe_squeeze(result)
