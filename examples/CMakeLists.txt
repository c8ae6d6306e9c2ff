add_library(spgrad_example_support OBJECT graph.cpp training.cpp)
spgrad_configure_target(spgrad_example_support)
target_link_libraries(spgrad_example_support PUBLIC spgrad::spgrad)

foreach(example conductivity custom_op gat gcn serve_mlp)
  add_executable(${example} ${example}.cpp)
  spgrad_configure_target(${example})
  target_link_libraries(${example} PRIVATE spgrad::spgrad)
endforeach()
target_sources(conductivity PRIVATE picture.cpp)
target_link_libraries(conductivity PRIVATE ZLIB::ZLIB)
target_link_libraries(gat PRIVATE spgrad_example_support)
target_link_libraries(gcn PRIVATE spgrad_example_support)
target_link_libraries(serve_mlp PRIVATE Threads::Threads)

function(spgrad_add_example_test test example)
  add_test(NAME example_${test} COMMAND ${CMAKE_COMMAND} -DEXAMPLE=$<TARGET_FILE:${example}>
    -DTEST=${test} -P ${CMAKE_CURRENT_SOURCE_DIR}/tests.cmake)
  set_tests_properties(example_${test} PROPERTIES
    LABELS examples SKIP_REGULAR_EXPRESSION "Skipped: ")
endfunction()

if(SPGRAD_BUILD_TESTS)
  spgrad_add_example_test(conductivity conductivity)
  spgrad_add_example_test(custom_op custom_op)
  spgrad_add_example_test(gat gat)
  spgrad_add_example_test(gcn gcn)
  spgrad_add_example_test(gcn_cora gcn)
  spgrad_add_example_test(refusals gcn)
  spgrad_add_example_test(serve_mlp serve_mlp)
endif()

include(c_api.cmake)
