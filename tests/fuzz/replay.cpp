// Gives a target its seeds and a fixed corpus, so that the verdict is the same on every run.
#include <archive.h>
#include <archive_entry.h>

#include <iostream>
#include <memory>

#include "fuzzer.hpp"

int main(int count, char** arguments) {
  using namespace spgrad::fuzz;
  require(count == 2, "the one argument is a corpus, as .tar.gz");
  for (const std::string& seed : seeds()) require(accepts(seed), "every seed is accepted");

  const std::unique_ptr<archive, int (*)(archive*)> corpus(archive_read_new(), archive_read_free);
  archive_read_support_filter_gzip(corpus.get());
  archive_read_support_format_tar(corpus.get());
  require(archive_read_open_filename(corpus.get(), arguments[1], 1 << 16) == ARCHIVE_OK,
          "the corpus opens");
  int inputs = 0;
  int status = ARCHIVE_OK;
  archive_entry* entry = nullptr;
  while ((status = archive_read_next_header(corpus.get(), &entry)) == ARCHIVE_OK) {
    std::string input(archive_entry_size(entry), '\0');
    require(archive_read_data(corpus.get(), input.data(), input.size()) == std::ssize(input),
            "the corpus is whole");
    std::cerr << archive_entry_pathname(entry) << '\n';  // the last name shown is the one at fault
    accepts(input);
    ++inputs;
  }
  require(status == ARCHIVE_EOF && inputs > 0, "the corpus is whole");
}
