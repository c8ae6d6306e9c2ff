# The build's tools and libraries from conda-forge, at their newest. See docs/building.md.
name: spgrad
channels:
  - conda-forge
  - nodefaults
dependencies:
  - gcc
  - gxx
  - clangxx
  - llvm-openmp
  - cmake >=3.25
  - ninja
  - ccache
  - pkg-config
  # The library
  - dlpack
  - eigen
  - fast_float
  - fmt
  - libarchive
  - libhwy
  - libiconv
  - libscotch
  - libzip
  - nlohmann_json
  - zlib
  # The benchmark and the tests
  - cli11
  - libboost-devel
  - numpy
  - python
  - safetensors
  - scipy
