target_sources(spgrad_objects PRIVATE
  atomic_file.cpp
  bad_input.cpp
  byte_source.cpp
  compress.cpp
  content.cpp
  elements.cpp
  holds.cpp
  limits.cpp
  line_reader.cpp
  load.cpp
  mtx_body.cpp
  mtx_entries.cpp
  mtx_header.cpp
  mtx_reader.cpp
  mtx_symmetry.cpp
  mtx_writer.cpp
  names.cpp
  npy.cpp
  npy_header.cpp
  npz_archive.cpp
  npz_writer.cpp
  numbers.cpp
  pipeline.cpp
  safetensors.cpp
  safetensors_header.cpp
  save.cpp
  scipy_matrix.cpp
  stream.cpp
  text_sink.cpp
  zip_reader.cpp
  zip_source.cpp)
# Header-only, so no installed package needs it.
target_link_libraries(spgrad_objects PRIVATE nlohmann_json::nlohmann_json)
