target_sources(spgrad_objects PRIVATE
  constrained.cpp
  null_space.cpp
  residual.cpp
  right_hand_sides.cpp
  shared_systems.cpp
  singularity.cpp
  solve.cpp
  solve_options.cpp
  solver.cpp
  square_matrix.cpp
  system.cpp
  direct/block_residual.cpp
  direct/cached_analyses.cpp
  direct/direct.cpp
  direct/factorise.cpp
  direct/logdet.cpp
  direct/matching.cpp
  direct/pinned_factors.cpp
  direct/refinement.cpp
  direct/scaling.cpp
  direct/triangular.cpp
  direct/numeric/elimination.cpp
  direct/numeric/front_blocks.cpp
  direct/numeric/front_update.cpp
  direct/numeric/multifrontal.cpp
  direct/numeric/schedule.cpp
  direct/numeric/selected_inverse.cpp
  direct/numeric/staged_factors.cpp
  direct/numeric/substitution.cpp
  direct/symbolic/amalgamation.cpp
  direct/symbolic/analysis.cpp
  direct/symbolic/dissection.cpp
  direct/symbolic/elimination_tree.cpp
  direct/symbolic/graph.cpp
  direct/symbolic/minimum_degree.cpp
  direct/symbolic/stages.cpp
  direct/symbolic/supervariables.cpp
  iterative/cycle.cpp
  iterative/gmres.cpp
  iterative/iteration.cpp
  iterative/iterative_solver.cpp
  iterative/krylov.cpp
  iterative/stagnation.cpp
  iterative/stopping_rule.cpp
  iterative/stored_operator.cpp
  least_squares/column_ops.cpp
  least_squares/direct_route.cpp
  least_squares/frontal_qr.cpp
  least_squares/gram_product.cpp
  least_squares/householder.cpp
  least_squares/iterative_route.cpp
  least_squares/lstsq.cpp
  least_squares/pseudo_inverse.cpp
  least_squares/route.cpp
  least_squares/scaled_matrix.cpp
  least_squares/structure.cpp
  matrix_free/operator_solve.cpp
  matrix_free/users_operator.cpp
  preconditioners/incomplete/arrangement.cpp
  preconditioners/incomplete/block_sweeps.cpp
  preconditioners/incomplete/crout.cpp
  preconditioners/incomplete/incomplete.cpp
  preconditioners/incomplete/sliced_sweeps.cpp
  preconditioners/incomplete/slices.cpp
  preconditioners/multigrid/multigrid.cpp
  preconditioners/preconditioner.cpp
  roots/colouring.cpp
  roots/find_root.cpp
  roots/jacobian.cpp
  roots/newton_progress.cpp
  roots/newton_system.cpp)

# Only its headers are used, so nothing that links spgrad needs it.
find_package(Eigen3 REQUIRED NO_MODULE)
target_link_libraries(spgrad_objects PRIVATE Eigen3::Eigen)
# This puts Eigen in a namespace of its own.
spgrad_compile_alone(spgrad_objects direct/symbolic/minimum_degree.cpp)
