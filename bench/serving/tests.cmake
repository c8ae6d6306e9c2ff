# Tests of spgrad-bench-serving. See cmake/RunProgramTest.cmake.
function(test_serving)
  expect(0 "ns a call.*requests a second.*resident MB" --quick)
  expect(0 "^Usage: .*Exit status" --help)
  expect_refusal("unexpected argument latency" latency)
endfunction()
