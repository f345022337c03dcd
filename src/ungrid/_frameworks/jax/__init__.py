"""JAX. Only `pytree` can be imported without loading it.

namespace      its arrays and tracers
ops            each op as a primitive, with its rules
interpreters   a portable op's rules for jet, checkify and sparsify
bridge         a primitive's way to XLA's handler
pytree         plans as pytrees
checksum       notices when the leaves of a plan have been changed
versions       the names that differ between versions of JAX
"""
