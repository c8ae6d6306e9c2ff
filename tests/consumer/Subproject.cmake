# What a parent project may expect of spgrad as its subproject.

# Lists, as NAME=VALUE, the variables and properties that steer the calling directory's own build.
function(read_settings result)
  get_cmake_property(names VARIABLES)
  list(FILTER names INCLUDE REGEX "^(BUILD|CMAKE|CPACK|CTEST)_")
  list(REMOVE_DUPLICATES names)
  # What CMake records on finding Threads, or a compiler that the parent hasn't enabled.
  set(other_languages C CXX CUDA)
  list(REMOVE_ITEM other_languages ${LANGUAGE})
  list(JOIN other_languages | other_languages)
  list(FILTER names EXCLUDE REGEX
    "^CMAKE_((${other_languages})_|HAVE_|MATCH_|NUMBER_OF_MAKEFILES|PARENT_LIST_FILE)")
  # Enabling Clang in a project that uses GCC also makes CMake find LLVM's copy of this tool.
  list(REMOVE_ITEM names CMAKE_DLLTOOL)

  set(settings "")
  foreach(name IN LISTS names)
    list(APPEND settings "${name}=${${name}}")
  endforeach()
  foreach(name COMPILE_DEFINITIONS COMPILE_OPTIONS INCLUDE_DIRECTORIES LINK_DIRECTORIES
      LINK_OPTIONS)
    get_directory_property(value ${name})
    list(APPEND settings "${name}=${value}")
  endforeach()
  set(${result} "${settings}" PARENT_SCOPE)
endfunction()

function(expect_settings before)
  read_settings(after)
  if(NOT after STREQUAL before)
    set(gained "${after}")
    list(REMOVE_ITEM gained ${before})
    list(REMOVE_ITEM before ${after})
    message(SEND_ERROR "spgrad changed its parent's settings from [${before}] to [${gained}]")
  endif()
endfunction()

function(expect_only_the_library directory)
  get_directory_property(tests DIRECTORY ${directory} TESTS)
  get_directory_property(test_scripts DIRECTORY ${directory} TEST_INCLUDE_FILES)
  if(tests OR test_scripts)
    message(SEND_ERROR "spgrad added tests to its parent: ${tests} ${test_scripts}")
  endif()
  get_directory_property(targets DIRECTORY ${directory} BUILDSYSTEM_TARGETS)
  list(FILTER targets EXCLUDE REGEX "^spgrad(_objects|_cuda_(absent|device|host))?$")
  if(targets)
    message(SEND_ERROR "spgrad added targets that are no part of the library: ${targets}")
  endif()
  get_directory_property(subdirectories DIRECTORY ${directory} SUBDIRECTORIES)
  foreach(subdirectory IN LISTS subdirectories)
    expect_only_the_library(${subdirectory})
  endforeach()
endfunction()
