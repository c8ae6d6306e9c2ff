# Links the object libraries into spgrad::spgrad.
add_library(spgrad $<TARGET_OBJECTS:spgrad_objects>)
add_library(spgrad::spgrad ALIAS spgrad)
foreach(objects IN LISTS SPGRAD_CUDA_OBJECTS)
  target_sources(spgrad PRIVATE $<TARGET_OBJECTS:${objects}>)
endforeach()
spgrad_configure_target(spgrad)
# The soname is the C API's, which no release breaks, so it doesn't follow the version.
set_target_properties(spgrad PROPERTIES LINKER_LANGUAGE CXX VERSION ${PROJECT_VERSION} SOVERSION 0)
# A project in C alone has no C++ compiler of which to ask a standard.
set_target_properties(spgrad PROPERTIES
  INTERFACE_COMPILE_FEATURES $<$<BOOL:$<CXX_COMPILER_ID>>:cxx_std_20>)
target_include_directories(spgrad PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)

target_link_libraries(spgrad PRIVATE ${SPGRAD_DEPENDENCIES})
if(SPGRAD_WITH_CUDA)
  target_link_libraries(spgrad PRIVATE CUDA::cudart_static ${CMAKE_DL_LIBS})
endif()

if(BUILD_SHARED_LIBS)
  # This also keeps CUDA's runtime inside, apart from any copy that the host program has.
  set(exports ${PROJECT_BINARY_DIR}/exports.map)
  configure_file(${CMAKE_CURRENT_LIST_DIR}/exports.map.in ${exports} @ONLY)
  target_link_options(spgrad PRIVATE "LINKER:--version-script=${exports}")
  set_target_properties(spgrad PROPERTIES LINK_DEPENDS ${exports})
  # The workers outlive the calls that start them, and crash if dlclose unmaps their code.
  target_link_options(spgrad PRIVATE LINKER:-z,nodelete)
else()
  # What the C++ compiler links unasked, and the C compiler doesn't.
  set(SPGRAD_CXX_RUNTIME ${CMAKE_CXX_IMPLICIT_LINK_LIBRARIES})
  list(FILTER SPGRAD_CXX_RUNTIME INCLUDE REGEX "^(stdc[+][+]|c[+][+](abi)?|m)$")
  list(REMOVE_DUPLICATES SPGRAD_CXX_RUNTIME)
  foreach(library IN LISTS SPGRAD_CXX_RUNTIME)
    target_link_libraries(spgrad INTERFACE $<$<LINK_LANGUAGE:C>:${library}>)
  endforeach()
endif()
