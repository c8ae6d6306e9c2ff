set(kernels
  caches.cpp
  cpu_backend.cpp
  fused_vector_ops.cpp
  staged.cpp
  attention/attention_dispatch.cpp
  attention/fused_attention.cpp
  dense/elementwise.cpp
  dense/gemm.cpp
  dense/lines.cpp
  dense/normalise.cpp
  dense/rowwise.cpp
  dense/scatter_add.cpp
  dense/topk.cpp
  optim/update.cpp
  optim/update_dispatch.cpp
  simd/dispatch.cpp
  simd/line_dispatch.cpp
  simd/sparse_dispatch.cpp
  solver/solver_dispatch.cpp
  spmm/frozen_operator.cpp
  spmm/fused_backward.cpp
  spmm/krylov_operator.cpp
  spmm/last_strategy.cpp
  spmm/packed_tiles.cpp
  spmm/pattern_statistics.cpp
  spmm/placed_tiles.cpp
  spmm/product.cpp
  spmm/row_blocks.cpp
  spmm/row_grouping.cpp
  spmm/row_partition.cpp
  spmm/row_slices.cpp
  spmm/row_windows.cpp
  spmm/sddmm.cpp
  spmm/sliced_level.cpp
  spmm/spgemm.cpp
  spmm/spmm.cpp
  spmm/strategy.cpp
  spmm/tile_builder.cpp
  spmm/transposed.cpp)
target_sources(spgrad_objects PRIVATE ${kernels})
# So that the inlining in a hot loop doesn't depend on its neighbours.
spgrad_compile_alone(spgrad_objects ${kernels})
# A short loop runs a tenth slower where it straddles cache lines, so that isn't left to the linker.
set_property(SOURCE simd/dispatch.cpp simd/sparse_dispatch.cpp TARGET_DIRECTORY spgrad_objects
  APPEND PROPERTY COMPILE_OPTIONS -falign-loops=64)
# These loops are a few steps long, so setting up vectors would take longer than they do.
set_property(SOURCE spmm/tile_builder.cpp TARGET_DIRECTORY spgrad_objects
  APPEND PROPERTY COMPILE_OPTIONS -fno-tree-vectorize)
# GCC would keep pairs of pointers in vector registers, between the loops of a tile.
set_property(SOURCE simd/sparse_dispatch.cpp TARGET_DIRECTORY spgrad_objects
  APPEND PROPERTY COMPILE_OPTIONS -fno-tree-slp-vectorize)
