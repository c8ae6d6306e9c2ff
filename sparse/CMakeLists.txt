target_sources(spgrad_objects PRIVATE
  pattern/pair_cache.cpp
  pattern/pattern.cpp
  pattern/product_pattern.cpp
  pattern/transposition.cpp
  ops/assembly.cpp
  ops/binding_ops.cpp
  ops/constructors.cpp
  ops/entry_reductions.cpp
  ops/entrywise.cpp
  ops/frozen.cpp
  ops/parts.cpp
  ops/print_entries.cpp
  ops/regrowth.cpp
  ops/selection.cpp
  ops/sparse_dense.cpp
  ops/sparse_sparse.cpp
  ops/sparse_tensor.cpp)
