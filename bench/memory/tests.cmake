# Tests of spgrad-bench-memory. See cmake/RunProgramTest.cmake.
function(test_memory)
  expect(0 "10000 entries.*convert to coo.*results: correct" csr 1e4)
  expect(0 "10000 entries.*convert to csr.*results: correct" coo 1e4)
  expect(0 "^Usage: .*Exit status" --help)
  expect_refusal("name csr or coo" csc)
  expect_refusal("a number from 100 to 2e9" csr many)
endfunction()
