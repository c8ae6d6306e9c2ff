target_sources(spgrad_objects PRIVATE
  checkpoint.cpp
  compress.cpp
  elements.cpp
  holds.cpp
  limits.cpp
  load.cpp
  names.cpp
  save.cpp
  matrix_market/line_reader.cpp
  matrix_market/mtx_entries.cpp
  matrix_market/mtx_header.cpp
  matrix_market/mtx_reader.cpp
  matrix_market/mtx_symmetry.cpp
  matrix_market/mtx_writer.cpp
  matrix_market/numbers.cpp
  matrix_market/row_filter.cpp
  matrix_market/tar_matrices.cpp
  numpy/npy.cpp
  numpy/npz_archive.cpp
  numpy/npz_writer.cpp
  numpy/scipy_matrix.cpp
  safetensors/safetensors.cpp
  safetensors/shards.cpp
  safetensors/state_reader.cpp
  safetensors/state_writer.cpp
  streams/atomic_file.cpp
  streams/bad_input.cpp
  streams/byte_source.cpp
  streams/content.cpp
  streams/input_file.cpp
  streams/stream.cpp
  streams/tar_reader.cpp
  streams/text_sink.cpp
  streams/zip_reader.cpp
  streams/zip_source.cpp)
# Header-only, so no installed package needs them.
target_link_libraries(spgrad_objects PRIVATE FastFloat::fast_float nlohmann_json::nlohmann_json)
