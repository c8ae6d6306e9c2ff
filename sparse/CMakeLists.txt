target_sources(spgrad_objects PRIVATE
  constructors.cpp
  pattern.cpp
  print.cpp
  products.cpp
  sparse_tensor.cpp)
add_subdirectory(io)
