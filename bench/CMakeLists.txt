add_subdirectory(peers)

find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

add_executable(spgrad-bench
  cases.cpp json_report.cpp machine.cpp main.cpp peer_contender.cpp problem.cpp race.cpp
  reference.cpp results.cpp settings.cpp spgrad_contender.cpp table_report.cpp workloads.cpp)
target_compile_definitions(spgrad-bench PRIVATE SPGRAD_VERSION="${PROJECT_VERSION}")
target_link_libraries(spgrad-bench PRIVATE
  spgrad_bench_peers CLI11::CLI11 nlohmann_json::nlohmann_json)

add_executable(spgrad-bench-memory memory.cpp)

foreach(program spgrad-bench spgrad-bench-memory)
  spgrad_configure_target(${program})
  target_link_libraries(${program} PRIVATE spgrad::spgrad fmt::fmt)
  set_target_properties(${program} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
endforeach()

if(SPGRAD_BUILD_TESTS)
  foreach(test json table refusals)
    add_test(NAME bench_${test} COMMAND ${CMAKE_COMMAND} -DBENCH=$<TARGET_FILE:spgrad-bench>
      -DTEST=${test} -P ${CMAKE_CURRENT_SOURCE_DIR}/smoke_tests.cmake)
    set_tests_properties(bench_${test} PROPERTIES LABELS bench)
  endforeach()
endif()
