target_sources(spgrad_objects PRIVATE
  arithmetic.cpp
  assembly.cpp
  constructors.cpp
  frozen.cpp
  pair_cache.cpp
  parts.cpp
  pattern.cpp
  print.cpp
  product_pattern.cpp
  products.cpp
  reductions.cpp
  release_scratch.cpp
  selection.cpp
  sparse_tensor.cpp
  spgemm.cpp)
add_subdirectory(io)
add_subdirectory(solvers)
