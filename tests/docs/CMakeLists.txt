# The manual's code, taken from its pages at build time. Extract.cmake says how.
enable_language(C)

file(GLOB inputs CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/docs/*.md *.in)
add_custom_command(OUTPUT pages.c pages.cpp README.sh distributed.sh tutorial.sh
  COMMAND ${CMAKE_COMMAND} -DSOURCE=${PROJECT_SOURCE_DIR} -DOUTPUT=${CMAKE_CURRENT_BINARY_DIR}
    -P ${CMAKE_CURRENT_SOURCE_DIR}/Extract.cmake
  DEPENDS ${PROJECT_SOURCE_DIR}/README.md ${inputs} Extract.cmake Markdown.cmake
  COMMENT "Extracting the manual's code" VERBATIM)

# Compiled alike with CUDA and without, so that ccache serves the second build.
add_library(spgrad_docs_pages OBJECT pages.c pages.cpp)
spgrad_configure_test_target(spgrad_docs_pages)
set_target_properties(spgrad_docs_pages PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
target_compile_options(spgrad_docs_pages PRIVATE $<$<COMPILE_LANGUAGE:C>:-pedantic-errors>)
target_link_libraries(spgrad_docs_pages PRIVATE spgrad_objects spgrad_test_support Eigen3::Eigen)

# The library's objects, as the contributors' page uses internals and the CUDA page the stand-in.
add_executable(spgrad_docs_tests)
spgrad_configure_test_target(spgrad_docs_tests)
target_link_libraries(spgrad_docs_tests
  PRIVATE spgrad_docs_pages spgrad_objects spgrad_test_support)
if(SPGRAD_WITH_CUDA)
  target_link_libraries(spgrad_docs_tests PRIVATE spgrad_cuda_host spgrad_cuda_stand_in)
else()
  target_link_libraries(spgrad_docs_tests PRIVATE spgrad_cuda_absent)
endif()
spgrad_register_suites(spgrad_docs_tests PREFIX docs/ LABEL docs)

if(BUILD_SHARED_LIBS AND NOT SPGRAD_SANITIZE)
  add_test(NAME docs/readme COMMAND bash README.sh
    ${CMAKE_CXX_COMPILER} ${PROJECT_SOURCE_DIR} $<TARGET_FILE_DIR:spgrad>)
else()
  add_test(NAME docs/readme COMMAND ${CMAKE_COMMAND} -E echo
    "Skipped: its commands are for a shared library without sanitizers")
endif()
# SPGRAD_INSTALL is declared after this folder, so a first configuration lacks it.
if(NOT DEFINED SPGRAD_INSTALL)
  set(SPGRAD_INSTALL ${PROJECT_IS_TOP_LEVEL})
endif()
if(SPGRAD_INSTALL AND BUILD_SHARED_LIBS AND NOT SPGRAD_SANITIZE)
  add_test(NAME docs/tutorial COMMAND bash tutorial.sh
    ${CMAKE_CXX_COMPILER} ${CMAKE_COMMAND} ${PROJECT_BINARY_DIR})
else()
  add_test(NAME docs/tutorial COMMAND ${CMAKE_COMMAND} -E echo
    "Skipped: it installs a shared library without sanitizers")
endif()
if(SPGRAD_WITH_MPI AND SPGRAD_INSTALL AND NOT SPGRAD_SANITIZE)
  add_custom_target(spgrad_docs_scripts DEPENDS distributed.sh)
  add_dependencies(spgrad_docs_pages spgrad_docs_scripts)  # so that only one of them extracts
  add_dependencies(spgrad_mpi_programs spgrad_docs_scripts)
  add_test(NAME docs/distributed COMMAND bash distributed.sh ${CMAKE_CXX_COMPILER} ${CMAKE_COMMAND}
    ${PROJECT_BINARY_DIR} ${PROJECT_SOURCE_DIR}/scripts/local-mpiexec)
  set_tests_properties(docs/distributed PROPERTIES LABELS "docs;mpi" TIMEOUT 300
    ENVIRONMENT MPIEXEC=${MPIEXEC_EXECUTABLE})
endif()
add_test(NAME docs/links COMMAND ${CMAKE_COMMAND} -DSOURCE=${PROJECT_SOURCE_DIR}
  -P ${CMAKE_CURRENT_SOURCE_DIR}/CheckLinks.cmake)
set_tests_properties(docs/readme docs/tutorial docs/links PROPERTIES
  LABELS docs SKIP_REGULAR_EXPRESSION "Skipped: ")
