set(kernels
  caches.cpp
  cpu_backend.cpp
  fused_vector_ops.cpp
  staged.cpp
  dense/elementwise.cpp
  dense/gemm.cpp
  dense/lines.cpp
  dense/rowwise.cpp
  dense/scatter_add.cpp
  simd/dispatch.cpp
  spmm/last_strategy.cpp
  spmm/packed_operators.cpp
  spmm/row_blocks.cpp
  spmm/row_slices.cpp
  spmm/sddmm.cpp
  spmm/spgemm.cpp
  spmm/spmm.cpp
  spmm/strategy.cpp)
target_sources(spgrad_objects PRIVATE ${kernels})
# So that the inlining in a hot loop doesn't depend on its neighbours.
spgrad_compile_alone(spgrad_objects ${kernels})
# A short loop runs a tenth slower where it straddles cache lines, so that isn't left to the linker.
set_property(SOURCE simd/dispatch.cpp TARGET_DIRECTORY spgrad_objects
  APPEND PROPERTY COMPILE_OPTIONS -falign-loops=64)
