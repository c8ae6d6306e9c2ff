include(${PROJECT_SOURCE_DIR}/cmake/ProgramTests.cmake)
spgrad_add_program_tests(spgrad_cuda_tests PREFIX gpu-bundle/script LABEL gpu-bundle
  TESTS every_part a_bad_suite_loses_nothing_else a_hang_is_stopped what_is_left_out_is_said)
