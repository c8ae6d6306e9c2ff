target_sources(spgrad_objects PRIVATE
  cholesky.cpp
  direct.cpp
  incomplete.cpp
  iterative.cpp
  krylov.cpp
  logdet.cpp
  lu.cpp
  residual.cpp
  selected_inverse.cpp
  singularity.cpp
  solve.cpp
  square_matrix.cpp
  stopping_rule.cpp
  system.cpp
  triangular.cpp)

# Only its headers are used, so nothing that links spgrad needs it.
find_package(Eigen3 REQUIRED NO_MODULE)
target_link_libraries(spgrad_objects PRIVATE Eigen3::Eigen)
# These put Eigen in a namespace of their own, and specialise parts of it.
spgrad_compile_alone(spgrad_objects cholesky.cpp incomplete.cpp lu.cpp)
# Its inner loops are scalar and a few instructions long, so their overhead is much of the time.
set_source_files_properties(cholesky.cpp TARGET_DIRECTORY spgrad_objects
  PROPERTIES COMPILE_OPTIONS -funroll-loops)
