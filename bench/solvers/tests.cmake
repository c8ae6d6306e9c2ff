# Tests of spgrad-bench-solvers. See cmake/RunProgramTest.cmake.
set(quickly --threads 1 --rounds 1)

function(write_matrices)
  set(banner "%%MatrixMarket matrix coordinate")
  file(WRITE ${scratch}/graph.mtx "${banner} pattern general\n2 2 2\n1 2\n2 1\n")
  file(WRITE ${scratch}/hermitian.mtx
    "${banner} complex hermitian\n2 2 3\n1 1 4 0\n2 1 1 -2\n2 2 3 0\n")
  file(WRITE ${scratch}/singular.mtx "${banner} real general\n2 2 2\n1 1 2\n2 1 3\n")
  file(WRITE ${scratch}/waves.mtx "${banner} complex general\n2 2 3\n1 1 2 1\n2 1 3 -1\n2 2 0 4\n")
  file(WRITE ${scratch}/wide.mtx "${banner} real general\n1 2 1\n1 1 2\n")
endfunction()

function(test_solvers)
  write_matrices()
  expect(0 "graph +skipped.*singular +skipped.*waves +2 [^\n]* LU.*wide +skipped.*\
poisson3d:3 +27 [^\n]* LLT.*step, 1 thread: geometric mean [0-9].*\
first solve, 1 thread: geometric mean [0-9].*\
waves +skipped: not Hermitian.*1 thr: geometric mean [0-9]"
    --rounds 1 . poisson3d:3)
  expect(0 "100 unknowns, 460 entries.*results: correct.peak RSS: [0-9]+ MB" memory cg poisson2d:10)
  expect(0 "hermitian +skipped: too small.*waves +skipped: not Hermitian.*poisson2d:4 +16 +2[.]90557"
    eigsh ${quickly} . poisson2d:4)
  expect(0 "^Usage: .*Exit status" --help)

  expect(2 "no matrix was suitable" cg waves.mtx)
  expect_refusal("absent.mtx is not a file" absent.mtx)
  expect_refusal("the side must be an integer from 2 to" poisson3d:1000)
  expect_refusal("memory takes a METHOD" memory qr)
endfunction()

function(test_solver_systems)
  # Cholesky refuses a matrix that isn't positive definite.
  expect(0 "81 unknowns, 3087 entries.*correct" memory cholesky elasticity3d:3)
  expect(0 "39 unknowns, 184 entries.*correct" memory automatic stokes2d:4)
  expect(2 "" memory cholesky stokes2d:4)
  expect(0 "convection2d:4 +skipped: not Hermitian.convection3d:3 +skipped: not Hermitian"
    cg ${quickly} convection2d:4 convection3d:3 poisson2d:4)
  expect(0 "elasticity3d:2 +24 .*convection2d:2 +4 .*convection3d:2 +8 .*stokes2d:2 +7 "
    direct ${quickly} elasticity3d:2 convection2d:2 convection3d:2 stokes2d:2)

  expect_refusal("memory takes one MATRIX" memory lu suite)
  expect_refusal("the side must be an integer from 2 to" stokes2d:1)
  expect_refusal("the side must be an integer from 2 to" elasticity3d:300)
endfunction()

function(test_solver_options)
  expect(0 "step, 2 threads: geometric" direct --threads 2 --rounds 1 --no-first poisson2d:4)
  expect_no_match("${output}" "first|1 thread")
  expect(0 "Eigen step.* LLT\n.* LU\n" direct --eigen ${quickly} poisson2d:4 stokes2d:4)
  expect_no_match("${output}" "PARDISO")

  expect_refusal("--threads takes an integer" direct --threads 0)
  expect_refusal("--rounds takes an integer" direct --rounds)
  expect_refusal("there is no option --fast" direct --fast)
  expect_refusal("needs a build with MKL" memory pardiso --eigen)
  expect_refusal("needs a build with MKL" direct --eigen --tune-pardiso)
endfunction()

function(test_solver_reuse)
  write_matrices()
  expect(0 "hermitian +2 .*singular +skipped.*spgrad's 100 solves, 1 thread: geometric.*\
logdet gradient, 1 thread: geometric.*Hessian product, 1 thread: geometric"
    reuse ${quickly} . elasticity3d:2)
  expect(0 "logdet gradient, 1 thread" reuse ${quickly} --no-hessian poisson2d:4)
  expect_no_match("${output}" "Hessian")
  expect(0 "singular +skipped" reuse --eigen ${quickly} singular.mtx stokes2d:3)
  expect_no_match("${output}" "PARDISO|logdet gradient, ")
endfunction()

function(test_solver_pairs)
  write_matrices()
  foreach(mode blocks constraints)
    expect(0 "hermitian +2 .*poisson2d:12 +144 .*1 thr: geometric mean [0-9]"
      ${mode} ${quickly} . poisson2d:12)
  endforeach()
endfunction()

function(test_solver_incomplete)
  write_matrices()
  expect(0 "hermitian +2 .*waves +skipped: not Hermitian.*elasticity3d:3 +81 .*\
stokes2d:3 +skipped.*Jacobi, 1 thread: geometric mean [0-9].*Eigen, 1 thread: geometric mean [0-9]"
    incomplete ${quickly} . elasticity3d:3 stokes2d:3)
endfunction()

function(test_solver_amg)
  write_matrices()
  expect(0 "waves +skipped: not real and symmetric.*smooth2d:16 +256 +[1-9].*rough3d:6 +216 +[1-9].*\
elasticity3d:4 +192 +[1-9].*stokes2d:3 +skipped: CG with multigrid can't"
    amg ${quickly} waves.mtx smooth2d:16 rough3d:6 elasticity3d:4 stokes2d:3)
  expect(0 "rough2d:16 +256 [^\n]* - +-\n" amg --no-peers ${quickly} rough2d:16 smooth3d:2)
  expect_no_match("${output}" "geometric")
endfunction()

function(test_solver_pardiso)
  run(0 direct ${quickly} poisson2d:2)
  if(NOT out MATCHES "PARDISO")
    message("Skipped: it needs MKL")
    return()
  endif()
  file(READ /proc/cpuinfo processor)
  if(processor MATCHES " avx2 ")
    expect_match("${out}" "PARDISO with its avx[0-9]+ kernels")
  endif()

  write_matrices()
  file(WRITE ${scratch}/indefinite.mtx
    "%%MatrixMarket matrix coordinate complex hermitian\n2 2 2\n1 1 4 0\n2 1 1 -2\n")
  expect(0 "hermitian [^\n]* LLT.*indefinite [^\n]* LDL.*stokes2d:4 [^\n]* LDL"
    direct ${quickly} . stokes2d:4)
  expect(0 "tried LLT two-level" direct ${quickly} --tune-pardiso poisson2d:4)
  expect(0 "100 unknowns.*PARDISO.*results: correct.peak RSS: [0-9]+ MB"
    memory pardiso poisson2d:10)
  expect(0 "graph +skipped: a pattern.*singular +skipped.*waves +2 .*added memory: geometric mean"
    memory compare . poisson2d:10)
  expect(2 "PARDISO can't solve it" memory pardiso singular.mtx)
endfunction()
