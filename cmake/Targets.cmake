include(${CMAKE_CURRENT_LIST_DIR}/Units.cmake)

# The settings that all of our own targets share. Nothing here is global.
function(spgrad_configure_target target)
  target_compile_features(${target} PUBLIC cxx_std_20)
  set_target_properties(${target} PROPERTIES CXX_EXTENSIONS OFF CXX_SCAN_FOR_MODULES OFF)
  set(flags -Wall -Wextra -Wpedantic -Wshadow)
  if(SPGRAD_WERROR)
    list(APPEND flags -Werror)
  endif()
  if(SPGRAD_SANITIZE)
    list(APPEND flags -fsanitize=${SPGRAD_SANITIZE} -fno-sanitize-recover=all
      -fno-omit-frame-pointer)
    target_link_options(${target} PUBLIC -fsanitize=${SPGRAD_SANITIZE})
  endif()
  target_compile_options(${target} PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:${flags}>")
  if(CMAKE_UNITY_BUILD OR NOT DEFINED CMAKE_UNITY_BUILD)
    spgrad_compile_by_folder(${target})
  endif()
endfunction()

# A part of the library. Each is compiled once, and tests of internals link the objects directly.
function(spgrad_add_objects target)
  add_library(${target} OBJECT ${ARGN})
  spgrad_configure_target(${target})
  set_target_properties(${target} PROPERTIES
    POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
  target_include_directories(${target} PUBLIC ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR})
  target_link_libraries(${target} PUBLIC ${SPGRAD_DEPENDENCIES})
  # A compiler that fuses multiply-adds in a loop but not in its tail makes bits follow the threads.
  target_compile_options(${target} PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-ffp-contract=off>)
endfunction()

# For a peer or a test that stands for a program built for its own machine. Never for the library.
function(spgrad_compile_natively target)
  include(CheckCXXCompilerFlag)
  check_cxx_compiler_flag(-march=native SPGRAD_HAS_MARCH_NATIVE)
  if(NOT SPGRAD_HAS_MARCH_NATIVE)
    return()
  endif()
  target_compile_options(${target} PRIVATE -march=native)
  # GCC warns of Eigen's AVX-512 code wherever that is inlined, system header or not: of its own
  # intrinsics before 12.3 (GCC bug 105593), and of Eigen 5's partial packets.
  if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
    target_compile_options(${target} PRIVATE -Wno-uninitialized -Wno-maybe-uninitialized)
  endif()
endfunction()
