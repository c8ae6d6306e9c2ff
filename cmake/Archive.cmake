# `cpack` makes spgrad-<version>-<system>-<processor>[-static].tar.gz, which unpacks anywhere.
set(CPACK_GENERATOR TGZ)
set(CPACK_PACKAGE_VENDOR spgrad)
set(CPACK_VERBATIM_VARIABLES ON)
string(TOLOWER spgrad-${PROJECT_VERSION}-${CMAKE_SYSTEM_NAME}-${CMAKE_SYSTEM_PROCESSOR}
  CPACK_PACKAGE_FILE_NAME)
if(NOT BUILD_SHARED_LIBS)
  string(APPEND CPACK_PACKAGE_FILE_NAME -static)
endif()

# The benchmark stays out, as it may not run on another machine's CPU.
set(CPACK_COMPONENTS_ALL spgrad)
set(CPACK_ARCHIVE_COMPONENT_INSTALL ON)
set(CPACK_COMPONENTS_GROUPING ALL_COMPONENTS_IN_ONE)
set(CPACK_COMPONENT_INCLUDE_TOPLEVEL_DIRECTORY ON)

set(CPACK_SOURCE_GENERATOR TGZ)
set(CPACK_SOURCE_PACKAGE_FILE_NAME spgrad-${PROJECT_VERSION})
string(REGEX REPLACE "[][.*+?^$()|\\]" "\\\\\\0" source_dir "${PROJECT_SOURCE_DIR}")
set(CPACK_SOURCE_IGNORE_FILES "^${source_dir}/(build[^/]*|[.]git)(/|$)" /__pycache__)

include(CPack)
