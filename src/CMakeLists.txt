target_sources(spgrad_objects PRIVATE
  backend.cpp
  batch.cpp
  control_group.cpp
  fork.cpp
  gather.cpp
  host_memory.cpp
  index_map.cpp
  parallel.cpp
  storage.cpp
  strides.cpp
  thread_pool.cpp
  vectors.cpp
  vocabulary.cpp)
set(kernels
  cpu/backend.cpp
  cpu/caches.cpp
  cpu/elementwise.cpp
  cpu/gemm.cpp
  cpu/lines.cpp
  cpu/packed_matrix.cpp
  cpu/row_blocks.cpp
  cpu/row_slices.cpp
  cpu/rowwise.cpp
  cpu/scatter_add.cpp
  cpu/scratch.cpp
  cpu/sddmm.cpp
  cpu/simd.cpp
  cpu/spgemm.cpp
  cpu/spmm.cpp
  cpu/vectors.cpp)
target_sources(spgrad_objects PRIVATE ${kernels})
# So that the inlining in a hot loop doesn't depend on its neighbours.
spgrad_compile_alone(spgrad_objects ${kernels})
# A short loop runs a tenth slower where it straddles cache lines, so that isn't left to the linker.
set_property(SOURCE cpu/simd.cpp TARGET_DIRECTORY spgrad_objects
  APPEND PROPERTY COMPILE_OPTIONS -falign-loops=64)
