#include "io/matrix_market/tar_matrices.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <utility>

#include "io/names.hpp"
#include "io/streams/bad_input.hpp"
#include "io/streams/tar_reader.hpp"

namespace spgrad::detail::io {
namespace {

std::string_view without_leading_dots(std::string_view path) {
  while (path.starts_with("./")) path.remove_prefix(2);
  return path;
}

std::string_view last_part(std::string_view path) { return path.substr(path.rfind('/') + 1); }

std::string_view without_ending(std::string_view path, std::string_view ending) {
  const std::size_t rest = path.size() - std::min(path.size(), ending.size());
  return spells(path.substr(rest), ending) ? path.substr(0, rest) : path;
}

std::string_view without_extension(std::string_view path) {
  const std::string_view shorter = without_ending(path, ".mtx.gz");
  return shorter != path ? shorter : without_ending(path, ".mtx");
}

std::string_view stem_of(std::string_view path) { return last_part(without_extension(path)); }

// macOS's tar adds a "._NAME" of attributes for each file.
bool is_matrix(std::string_view path) {
  return without_extension(path) != path && !last_part(path).starts_with("._");
}

// Calls `visit` at each matrix, and returns all their paths, sorted.
std::vector<std::string> walk(TarReader& tar, const FileLimits& limits,
                              FunctionRef<void(const TarReader::Member&)> visit) {
  constexpr std::size_t header_block = 512;
  std::vector<std::string> paths;
  std::size_t header_bytes = 0;
  while (auto member = tar.next()) {
    member->path = std::string(without_leading_dots(member->path));
    if (!is_matrix(member->path)) continue;
    header_bytes += header_block + member->path.size();
    if (header_bytes > limits.header_bytes) {
      reject(whole_file,
             "the tar headers of its matrices are above the limit of {} bytes; if the file is "
             "sound, raise FileLimits::header_bytes",
             limits.header_bytes);
    }
    visit(*member);
    paths.push_back(std::move(member->path));
  }
  std::sort(paths.begin(), paths.end());
  if (const auto twin = std::adjacent_find(paths.begin(), paths.end()); twin != paths.end()) {
    reject(whole_file, "the tar archive has two members named {}; write it again from scratch",
           quoted_name(*twin));
  }
  return paths;
}

// How far a member is from being the one that is wanted.
using Distance = std::size_t;
constexpr Distance no_match = SIZE_MAX;

Distance distance_to_name(std::string_view path, std::string_view name) {
  if (path == name) return 0;
  Distance distance = no_match;
  for (const auto spelling : {path, without_ending(path, ".gz"), without_extension(path)}) {
    if (spelling == name) return 1;
    if (spelling.ends_with(fmt::format("/{}", name))) distance = 2;
  }
  return distance;
}

// The main matrix is named after its folder, or else has the shortest name.
Distance distance_to_main(std::string_view path) {
  const std::size_t slash = path.rfind('/');
  const bool is_namesake =
      slash != std::string_view::npos && last_part(path.substr(0, slash)) == stem_of(path);
  return is_namesake ? 0 : 1 + stem_of(path).size();
}

// Rejects the nearest member, `chosen`, unless it is the one beyond doubt.
void check_main(const std::string& chosen, const std::vector<std::string>& paths,
                std::string_view how_to_pick) {
  const bool is_namesake = distance_to_main(chosen) == 0;
  const std::string companion = fmt::format("{}_", stem_of(chosen));
  for (const std::string& path : paths) {
    const bool is_rival =
        is_namesake ? distance_to_main(path) == 0 : !stem_of(path).starts_with(companion);
    if (!is_rival || path == chosen) continue;
    reject(whole_file, "it holds {} matrices, and no one is the main one; {} one of {}",
           paths.size(), how_to_pick, some_of(paths));
  }
}

void check_named(std::string_view name, Distance nearest, std::vector<std::string> paths) {
  if (nearest == no_match) reject_name(std::move(paths), name);
  std::erase_if(paths, [&](const auto& path) { return distance_to_name(path, name) != nearest; });
  if (paths.size() == 1) return;
  reject(whole_file, "{} of its members go by {}; name one of {}", paths.size(), quoted_name(name),
         some_of(paths));
}

// What came of reading a member. A later one may turn out to be the one that is wanted, and then
// the faults of this one don't matter.
class Candidate {
 public:
  Candidate(TarReader& tar, const TarReader::Member& member, FunctionRef<Stored(Stream&)> read)
      : path_(member.path) {
    try {
      if (!member.is_plain_file) {
        reject(whole_file, "it is a link or another special file; unpack the archive first");
      }
      matrix_ = read(tar);
    } catch (const std::exception&) {
      failure_ = std::current_exception();
    }
  }

  const std::string& path() const { return path_; }

  Stored take() {
    return within("member", path_, [&] {
      if (failure_) std::rethrow_exception(failure_);
      return std::move(*matrix_);
    });
  }

 private:
  std::string path_;
  std::optional<Stored> matrix_;
  std::exception_ptr failure_;
};

}  // namespace

std::vector<std::string> tar_matrix_names(Stream& bytes, const FileLimits& limits) {
  TarReader tar(bytes);
  return walk(tar, limits, [](const TarReader::Member& /*member*/) {});
}

Stored read_tar_matrix(Stream& bytes, std::optional<std::string_view> name,
                       const FileLimits& limits, FunctionRef<Stored(Stream&)> read,
                       std::string_view how_to_pick) {
  if (name) name = without_leading_dots(*name);
  TarReader tar(bytes);
  std::optional<Candidate> candidate;
  Distance nearest = no_match;
  const auto paths = walk(tar, limits, [&](const TarReader::Member& member) {
    const Distance distance =
        name ? distance_to_name(member.path, *name) : distance_to_main(member.path);
    if (distance >= nearest) return;
    nearest = distance;
    candidate.emplace(tar, member, read);
  });
  if (paths.empty()) {
    reject(whole_file,
           "it is a tar archive without a .mtx or .mtx.gz file; download the Matrix Market "
           "version, or unpack it first");
  }
  if (name) {
    check_named(*name, nearest, paths);
  } else {
    check_main(candidate->path(), paths, how_to_pick);
  }
  return candidate->take();
}

}  // namespace spgrad::detail::io
