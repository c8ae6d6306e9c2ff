target_sources(spgrad_objects PRIVATE
  bad_input.cpp
  byte_source.cpp
  line_reader.cpp
  load.cpp
  mtx_entries.cpp
  mtx_header.cpp
  mtx_symmetry.cpp
  numbers.cpp)
