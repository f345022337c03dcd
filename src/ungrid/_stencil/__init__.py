"""Index notation, compiled to one kernel.

From a call to a formula:
api, keywords, call     the public function; what each keyword is; running a plan
names, parser, syntax   the text, to what it says
operands, ranges        that against the arrays' shapes, and the range of each index
binding, plan           the formulas of a call; contraction picks those for a matrix product

A formula:
nodes, arithmetic       expressions of integers and reals; the notation's functions on them
formula, derivatives    terms that are combined into a result; their tangents and cotangents
op, outside             all that as an op of every framework; its error for a bad index

From a formula to a kernel:
stages                  splits a formula of many terms into simpler ones
owners                  solves each term for the cell that it falls on
outline, interior, nest the index of the lanes; where they meet no edge; the loops
steps                   the program: tables, copies, pieces and checks
walk                    goes through a nest, for either device
cpu, lanes, elementary  traced code with vectors
cuda, source            CUDA source, beside stencil.cu
slices, windows         a framework's own functions, where no kernel can run
"""

from .api import stencil

__all__ = ["stencil"]
