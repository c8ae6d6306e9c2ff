// Loads a file and saves it again, for interop_test.py.
#include <iostream>
#include <spgrad/io.hpp>
#include <string_view>

namespace {

// `source` is a path, and perhaps a name.
template <class... Source>
void convert(std::string_view layout, const char* output, Source... source) {
  if (layout == "csr") return spgrad::save(output, spgrad::load_csr(source...));
  if (layout == "coo") return spgrad::save(output, spgrad::load_coo(source...));
  spgrad::save(output, spgrad::load_dense(source...));
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc == 4 && std::string_view(argv[1]) == "state") {
    spgrad::save_state(argv[2], spgrad::load_state(argv[3]));
  } else if (argc == 4) {
    convert(argv[1], argv[2], argv[3]);
  } else if (argc == 5) {
    convert(argv[1], argv[2], argv[3], argv[4]);
  } else {
    std::cerr << "Usage: spgrad_convert csr|coo|dense OUTPUT INPUT [NAME]\n"
                 "       spgrad_convert state OUTPUT INPUT\n";
    return 2;
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
