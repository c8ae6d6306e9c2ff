# Tests of spgrad-bench-spgemm. See cmake/RunProgramTest.cmake.
function(test_spgemm)
  set(banner "%%MatrixMarket matrix coordinate pattern general")
  file(WRITE ${scratch}/cycle.mtx "${banner}\n3 3 4\n1 1\n1 2\n2 3\n3 1\n")
  file(WRITE ${scratch}/wide.mtx "${banner}\n1 2 1\n1 1\n")
  expect(0 "cycle +6 .*cold, 1 thr: geometric mean [0-9]" .)
  expect(0 "^Usage: .*Exit status" --help)
  expect_refusal("no square matrix" wide.mtx)
endfunction()
