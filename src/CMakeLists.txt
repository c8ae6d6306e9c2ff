target_sources(spgrad_objects PRIVATE
  backend.cpp
  batch.cpp
  host_memory.cpp
  parallel.cpp
  strides.cpp
  vocabulary.cpp
  cpu/backend.cpp
  cpu/caches.cpp
  cpu/elementwise.cpp
  cpu/gemm.cpp
  cpu/lines.cpp
  cpu/row_blocks.cpp
  cpu/scratch.cpp
  cpu/sddmm.cpp
  cpu/simd.cpp
  cpu/spmm.cpp)
