"""What CUDA programs ask of the driver and of cuFFT. Needs no GPU."""

import numpy as np
import pytest

pytest.importorskip("cupy")

from support.fake_cuda import CONTEXT, WORK_BYTES, FakeCuda
from ungrid._backends.cuda import cufft
from ungrid._backends.program import Status
from ungrid._base.operation import Form, Operation
from ungrid._ctc.op import LOSS
from ungrid._ctc.problem import Options
from ungrid._frameworks.derivatives import Transform
from ungrid._frameworks.one_shot import ONE_SHOT
from ungrid._frameworks.phase import APPLY_PHASE
from ungrid._frameworks.programs import build
from ungrid._frameworks.transforms import APPLY, COTANGENTS, SORT
from ungrid._parameters.phase import MOST_TERMS

STREAM, WAIT = 5, "cuStreamSynchronize"
# The scratch is not aligned.
SLOTS = [2**40 + 8, *(slot * 2**40 for slot in range(2, 10))]
SORTING = ["find_bins", "scatter", "fill_table", "slice_columns"]
FFT = ["cufftSetStream", "cufftSetWorkArea", "cufftExecC2C"]


@pytest.fixture
def cuda(monkeypatch):
    return FakeCuda(monkeypatch.setattr)


def form(dtype, *shape):
    return Form(shape, np.dtype(dtype))


def sorting():
    settings = Transform((16, 16), Operation("fast", True))
    return build(SORT, "cuda", [form("f", 300, 2), None, None], settings).program


def type2(count=300, shape=(16, 16), items=1, maker="cuda"):
    settings = Transform(shape, Operation("fast", False, oversampling=2, sign=-1, max_batch=1))
    sets = [form("f", count, 2), None, None]
    operands = [form("F", items, *shape), *sets, *SORT.results(maker, sets, settings)]
    return build(APPLY, "cuda", operands, settings).program


def test_a_phase_term_runs_its_planes_in_turn_and_never_waits(cuda):
    settings = Transform((16, 16), Operation("fast", False, oversampling=2))
    sets = [form("f", 300, 2), None, None]
    operands = [form("F", 16, 16), *sets, *SORT.results("cuda", sets, settings)]
    settings = settings._replace(operation=settings.operation._replace(extents=(1.0, 0, 0, 0)))
    operands += form("d", 300), form("f", 16, 16)
    program = build(APPLY_PHASE, "cuda", operands, settings).program
    assert program.run(STREAM, True, SLOTS) == Status.DONE
    # The series, then the plane, four arrays and four numbers.
    assert len(dict(cuda.calls)["modulate"]) == 1 + MOST_TERMS + 4 + (3 + 5 + 1 + 3) + 4
    plane = ["modulate", "pad", *FFT, "interp", "modulate"]
    assert cuda.names() == ["find_extremes", "find_extremes", "write_bounds", *plane * 7]


def test_a_transform_gets_its_addresses_and_the_stream_and_never_waits(cuda):
    program = type2()
    assert program.run(STREAM, True, SLOTS) == Status.DONE
    calls, grid = dict(cuda.calls), 2**40 + 256
    assert cuda.names() == ["pad", *FFT, "interp"]
    assert calls["pad"][-6] == calls["interp"][-6] == SLOTS[5]
    assert (calls["pad"][-2:], calls["interp"][-2:]) == ((SLOTS[1], grid), (grid, SLOTS[6]))
    work_area = grid + 8 * 32 * 32
    assert [calls[name] for name in FFT] == [(1, STREAM), (1, work_area), (1, grid, grid, -1)]
    assert work_area + WORK_BYTES <= SLOTS[0] + program.scratch_bytes
    assert {shape[-1] for shape in cuda.shapes} == {STREAM}


@pytest.mark.parametrize(("maker", "sorts"), [("cuda", False), ("any", False), ("cpu", True)])
def test_a_transform_sorts_only_for_a_foreign_table(cuda, maker, sorts):
    type2(maker=maker).run(STREAM, False, SLOTS)
    assert cuda.names() == [*SORTING * sorts, "pad", *FFT, "interp"]


def test_a_one_shot_call_waits_for_its_sort_alone_and_its_gradients_for_nothing(cuda):
    settings = Transform((16, 16), Operation("fast", False, oversampling=2, sign=-1))
    operands = [form("F", 16, 16), form("f", 300, 2), None, None]
    (result, table), program = build(ONE_SHOT, "cuda", operands, settings)
    assert program.run(STREAM, True, SLOTS) == Status.DONE
    assert cuda.names() == [*SORTING, WAIT, "pad", *FFT, "interp"]
    cuda.refusing = {SORTING[-1]}
    assert program.run(STREAM, True, SLOTS) == Status.BAD_INPUT
    assert cuda.names() == [*SORTING, WAIT]
    program = build(COTANGENTS, "cuda", [*operands, table, result], settings).program
    assert program.run(STREAM, True, SLOTS) == Status.DONE
    assert {WAIT, *SORTING, "spread", "interp"} & {*cuda.names()} == {"spread", "interp"}


def test_a_sort_waits_once_if_it_may_and_reports_bad_input(cuda):
    program, cuda.refusing = sorting(), {"slice_columns"}
    assert program.run(STREAM, True, SLOTS) == Status.BAD_INPUT
    assert cuda.calls[-1] == (WAIT, (STREAM,))
    assert cuda.names() == [*SORTING, WAIT]
    for wait, cuda.is_capturing in ((False, False), (True, True)):
        assert program.run(STREAM, wait, SLOTS) == Status.DONE
        assert cuda.names() == SORTING
    cuda.refusing, cuda.is_capturing = set(), False
    assert program.run(STREAM, True, SLOTS) == Status.DONE
    assert not any(cuda.flags.raw)


def test_the_loss_waits_only_for_its_check(cuda):
    operands = [form("f", 2, 9, 4), form("i", 2, 3), form("i", 2), form("i", 2)]
    build(LOSS, "cuda", operands, Options(0, False)).program.run(STREAM, True, SLOTS)
    assert cuda.names() == ["check_items", WAIT, "emit", "sweep"]


@pytest.mark.parametrize("context", [0, CONTEXT + 1])
def test_another_context_is_put_back_even_after_an_error(cuda, context):
    program, cuda.context, cuda.results = sorting(), context, {"scatter": 2}
    status = program.run(STREAM, True, SLOTS)
    assert cuda.calls[0] == ("cuCtxPushCurrent_v2", (CONTEXT,))
    assert cuda.names()[1:] == [*SORTING[:2], WAIT, "cuCtxPopCurrent_v2"]
    assert isinstance(program.error(status), MemoryError)


@pytest.mark.parametrize(("result", "kind"), [(2, MemoryError), (6, RuntimeError)])
def test_a_plan_works_again_after_an_error(cuda, result, kind):
    program, cuda.results = type2(), {"cufftExecC2C": result}
    assert type(program.error(program.run(STREAM, True, SLOTS))) is kind
    assert cuda.names() == ["pad", *FFT]
    cuda.results = {}
    assert program.run(STREAM, True, SLOTS) == Status.DONE


def test_plans_are_shared_and_go_with_their_programs_unless_captured(cuda):
    programs = [type2(300), type2(301), type2(shape=(32, 32))]
    assert cuda.plans == 2
    cuda.is_capturing = True
    programs.pop().run(STREAM, True, SLOTS)
    programs[0] = type2(shape=(48, 48))
    assert cuda.destroyed == ["wait"]
    programs.pop()
    type2(shape=(64, 64))
    assert cuda.destroyed == ["wait", "wait", 1]


def test_the_groups_of_a_batch_share_their_constants(cuda):
    assert type2(items=100).words.nbytes < 100 * 600


def test_a_plan_that_fails_blames_memory_only_in_a_sound_context(cuda):
    internal_error, illegal_address = 5, 700
    cuda.results["cufftMakePlanMany64"] = internal_error
    with pytest.raises(MemoryError, match="free bytes"):
        cufft.Plan(0, cufft.Signature("C2C", (16,), 1))
    cuda.results["cuCtxSynchronize"] = illegal_address
    with pytest.raises(RuntimeError, match=r"earlier kernel.*700 \(an illegal address\)"):
        cufft.Plan(0, cufft.Signature("C2C", (16,), 1))


@pytest.mark.usefixtures("shortcuts")
@pytest.mark.parametrize(
    ("sets", "count", "shape", "planes", "kernels"),
    [
        (5000, 40, (16, 16, 16), 0, ["few_to_modes"]),
        (50, 1000, (8000, 3, 2), 0, ["sum_short_axes", "spread", "merge", *FFT]),
        (1, 32, (16, 16, 8), 8, ["find_planes", "check_planes", "pick_axes", "few_to_modes"]),
    ],
)
def test_exact_sums_take_all_sets_at_once_and_never_wait(cuda, sets, count, shape, planes, kernels):
    settings = Transform(shape, Operation("fast", True, planes=planes))
    given = [form("f", sets, count, 3), None, None]
    operands = [form("F", sets, count), *given, *SORT.results("cuda", given, settings)]
    assert build(APPLY, "cuda", operands, settings).program.run(STREAM, True, SLOTS) == Status.DONE
    names = cuda.names()
    assert names.count(kernels[0]) == 1 and set(kernels) <= set(names) and WAIT not in names
