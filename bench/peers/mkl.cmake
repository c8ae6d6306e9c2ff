# Defines the target spgrad_mkl, threaded through GNU OpenMP, if MKLROOT or the system has MKL.
set(MKLROOT "$ENV{MKLROOT}" CACHE PATH "Where MKL is installed, for spgrad-bench")
set(mkl_roots ${MKLROOT} $ENV{MKLROOT})
find_path(SPGRAD_MKL_INCLUDE_DIR mkl_spblas.h HINTS ${mkl_roots} PATH_SUFFIXES include mkl)
find_library(SPGRAD_MKL_LIBRARY libmkl_gnu_thread.so HINTS ${mkl_roots}
  PATH_SUFFIXES lib lib/intel64)
mark_as_advanced(SPGRAD_MKL_INCLUDE_DIR SPGRAD_MKL_LIBRARY)
if(NOT SPGRAD_MKL_INCLUDE_DIR OR NOT SPGRAD_MKL_LIBRARY)
  message(STATUS "spgrad-bench: MKL not found; set MKLROOT to compare with it")
  return()
endif()
cmake_path(GET SPGRAD_MKL_LIBRARY PARENT_PATH mkl_library_dir)
message(STATUS "spgrad-bench: MKL found in ${mkl_library_dir}")

# MKL's folders may hold an OpenMP and a libstdc++ of their own, which must not shadow the
# system's. So the include path and the RPATH get a folder of links to MKL's files alone.
set(mkl_links ${CMAKE_CURRENT_BINARY_DIR}/mkl)
file(REMOVE_RECURSE ${mkl_links})
file(MAKE_DIRECTORY ${mkl_links})
file(GLOB mkl_files ${SPGRAD_MKL_INCLUDE_DIR}/mkl*.h ${mkl_library_dir}/libmkl_*.so*)
foreach(file IN LISTS mkl_files)
  cmake_path(GET file FILENAME name)
  file(CREATE_LINK ${file} ${mkl_links}/${name} SYMBOLIC)
endforeach()

add_library(spgrad_mkl INTERFACE IMPORTED)
target_include_directories(spgrad_mkl INTERFACE ${mkl_links})
# The layers need each other without saying so.
target_link_options(spgrad_mkl INTERFACE LINKER:--no-as-needed)
target_link_libraries(spgrad_mkl INTERFACE ${mkl_links}/libmkl_intel_lp64.so
  ${mkl_links}/libmkl_gnu_thread.so ${mkl_links}/libmkl_core.so ${CMAKE_DL_LIBS})
