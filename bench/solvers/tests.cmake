# Tests of spgrad-bench-solvers. See cmake/RunProgramTest.cmake.
function(test_solvers)
  set(banner "%%MatrixMarket matrix coordinate")
  file(WRITE ${scratch}/graph.mtx "${banner} pattern general\n2 2 2\n1 2\n2 1\n")
  file(WRITE ${scratch}/singular.mtx "${banner} real general\n2 2 2\n1 1 2\n2 1 3\n")
  file(WRITE ${scratch}/waves.mtx "${banner} complex general\n2 2 3\n1 1 2 1\n2 1 3 -1\n2 2 0 4\n")
  file(WRITE ${scratch}/wide.mtx "${banner} real general\n1 2 1\n1 1 2\n")

  expect(0 "graph +skipped.*singular +skipped.*waves +2 +LU .*wide +skipped.*poisson3d:3 +27 +LLT .*\
warm: geometric mean [0-9].*waves +skipped: not Hermitian.*1 thr: geometric mean [0-9]"
    . poisson3d:3)
  expect(0 "100 unknowns, 460 entries.*results: correct.peak RSS: [0-9]+ MB" memory cg poisson2d:10)
  expect(0 "^Usage: .*Exit status" --help)

  expect(2 "no matrix was suitable" cg waves.mtx)
  expect_refusal("absent.mtx is not a file" absent.mtx)
  expect_refusal("the side must be an integer from 2 to" poisson3d:1000)
  expect_refusal("memory takes a METHOD" memory qr)
endfunction()
