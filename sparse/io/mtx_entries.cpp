#include "sparse/io/mtx_entries.hpp"

#include <algorithm>
#include <complex>
#include <exception>
#include <iterator>
#include <optional>
#include <span>
#include <spgrad/runtime.hpp>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "sparse/io/bad_input.hpp"
#include "sparse/io/holds.hpp"
#include "sparse/io/numbers.hpp"
#include "sparse/io/scanner.hpp"
#include "src/parallel.hpp"

namespace spgrad::detail::io {
namespace {

// Parses the lines of one block.
template <class V>
class EntryParser {
 public:
  EntryParser(const LineBlock& block, const MtxHeader& header, DType dtype)
      : scanner_(block), header_(header), dtype_(dtype) {}

  // If a line is rejected, `entries` has the values of those before it.
  void parse_into(MtxEntries<V>& entries) {
    for (; !scanner_.done(); scanner_.next_line()) {
      if (!scanner_.has_word()) continue;
      if (header_.format == Format::coordinate) {
        entries.rows.push_back(index("row", header_.rows));
        entries.cols.push_back(header_.object == Object::matrix ? index("column", header_.cols)
                                                                : 0);
      }
      const V parsed = value();
      if (scanner_.has_word()) reject_layout("goes on with " + excerpt(scanner_.word()));
      entries.lines.add(entries.values.size(), scanner_.line());
      entries.values.push_back(parsed);
    }
  }

 private:
  static constexpr bool is_integer_value = std::is_same_v<V, std::int64_t>;
  using Part = std::conditional_t<is_integer_value, std::int64_t, double>;

  std::int32_t index(std::string_view axis, std::int64_t extent) {
    std::int64_t position = 0;
    if (!scanner_.plain_number(position)) {
      const std::string_view text = word();
      const auto parsed = parse_integer(text, scanner_.line());
      if (!parsed) reject_layout(fmt::format("has {} for its {} index", excerpt(text), axis));
      position = *parsed;
    }
    if (position == 0) {
      reject(scanner_.line(),
             "the {} index is 0, but Matrix Market counts from 1; if the file is 0-based, add 1 "
             "to every index",
             axis);
    }
    if (position < 0 || position > extent) {
      reject(scanner_.line(),
             "the {0} index {1} is outside the {2} {0}s that line {3} declares; correct one of "
             "the two lines, and check that rows come before columns",
             axis, position, extent, header_.size_line);
    }
    return static_cast<std::int32_t>(position - 1);
  }

  V value() {
    if (header_.field == Field::pattern) return V{1};
    const Part real = part();
    const Part imaginary = header_.field == Field::complex ? part() : 0;
    if constexpr (std::is_same_v<V, Part>) {
      if (imaginary != 0) {
        reject(scanner_.line(), "{} can't hold the imaginary part {}; ask for a complex dtype",
               name(dtype_), imaginary);
      }
      return real;
    } else {
      return {real, imaginary};
    }
  }

  Part part() {
    Part number = 0;
    if (!scanner_.plain_number(number)) {
      const std::string_view text = word();
      std::optional<Part> parsed;
      if constexpr (is_integer_value) {
        parsed = parse_integer(text, scanner_.line());
      } else {
        parsed = parse_real(text, scanner_.line());
      }
      if (!parsed) reject_value(excerpt(text), parse_real(text, scanner_.line()).has_value());
      number = *parsed;
    }
    if (!holds(dtype_, number)) reject_value(fmt::format("'{}'", number), true);
    return number;
  }

  std::string_view word() {
    if (!scanner_.has_word()) reject_layout("ends early");
    return scanner_.word();
  }

  [[noreturn]] void reject_value(const std::string& shown, bool fits_float64) const {
    std::string_view remedy = "ask for float64";
    if (header_.field == Field::complex || is_complex(dtype_)) remedy = "ask for complex128";
    if (dtype_ == DType::int32) remedy = "ask for int64 or a floating dtype";
    if (!fits_float64) remedy = "no dtype can, so scale the matrix";
    reject(scanner_.line(), "{} can't hold the value {}; {}", name(dtype_), shown, remedy);
  }

  [[noreturn]] void reject_layout(const std::string& problem) const {
    std::string layout;
    if (header_.format == Format::coordinate) {
      layout = header_.object == Object::matrix ? " row column" : " row";
    }
    if (header_.field != Field::pattern) {
      layout += header_.field == Field::complex ? " real imaginary" : " value";
    }
    reject(scanner_.line(),
           "the entry {}, but the banner calls for '{}' on each line; correct the line, or the "
           "banner's format and field",
           problem, layout.substr(1));
  }

  Scanner scanner_;
  const MtxHeader& header_;
  DType dtype_;
};

// One block on its way from text to entries. Aligned, as neighbours belong to other threads.
template <class V>
struct alignas(128) Job {
  LineBlock block;
  MtxEntries<V> entries;
  std::exception_ptr error;

  void run(const MtxHeader& header, DType dtype) {
    entries.rows.clear();
    entries.cols.clear();
    entries.values.clear();
    entries.lines.clear();
    try {
      EntryParser<V>(block, header, dtype).parse_into(entries);
    } catch (const BadInput&) {
      error = std::current_exception();  // kept, so that the earliest line wins and not the fastest
    }
  }
};

// The claimed count only ever lowers the capacity, which follows what has been read.
template <class T>
void append(HostVector<T>& all, const HostVector<T>& more, std::size_t claimed) {
  const std::size_t size = all.size() + more.size();
  if (size > all.capacity()) all.reserve(std::min(claimed, 4 * size));
  all.insert(all.end(), more.begin(), more.end());
}

template <class V>
void collect(MtxEntries<V>& all, const Job<V>& job, const MtxHeader& header) {
  const auto claimed = static_cast<std::size_t>(header.entries);
  const std::size_t room = claimed - all.values.size();
  if (job.entries.values.size() > room) {
    reject(job.entries.lines.line_of(room),
           "there are more entries than the {} that line {} declares; {}", claimed,
           header.size_line,
           header.format == Format::array && header.symmetry != Symmetry::general
               ? "if the file holds both triangles, write 'general' in the banner"
               : "correct that line, or split the file if it holds several matrices");
  }
  if (job.error) std::rethrow_exception(job.error);

  all.lines.append(job.entries.lines, all.values.size());
  append(all.rows, job.entries.rows, claimed);
  append(all.cols, job.entries.cols, claimed);
  append(all.values, job.entries.values, claimed);
}

}  // namespace

void EntryLines::append(const EntryLines& later, std::size_t first_entry) {
  for (const Run& run : later.runs_) {
    add(first_entry + run.first_entry, static_cast<std::int64_t>(run.first_entry) + run.offset);
  }
}

std::int64_t EntryLines::line_of(std::size_t entry) const {
  const auto after = std::partition_point(runs_.begin(), runs_.end(),
                                          [&](const Run& run) { return run.first_entry <= entry; });
  return static_cast<std::int64_t>(entry) + std::prev(after)->offset;
}

template <class V>
MtxEntries<V> read_mtx_entries(LineReader& lines, const MtxHeader& header, DType dtype) {
  constexpr std::size_t jobs_per_thread = 2;
  constexpr double cycles_per_block = 2e6;
  std::vector<Job<V>> jobs(jobs_per_thread * static_cast<std::size_t>(num_threads()));

  MtxEntries<V> all;
  for (std::size_t count = jobs.size(); count == jobs.size();) {
    count = 0;
    while (count < jobs.size() && lines.read(jobs[count].block)) ++count;
    const auto batch = std::span(jobs).first(count);
    parallel_for(std::ssize(batch), cycles_per_block, [&](std::int64_t begin, std::int64_t end) {
      for (std::int64_t i = begin; i < end; ++i) batch.begin()[i].run(header, dtype);
    });
    for (const Job<V>& job : batch) collect(all, job, header);
  }

  if (std::ssize(all.values) < header.entries) {
    reject(lines.line(),
           "the file ends after {} of the {} entries that line {} declares; if it was cut short, "
           "copy or download it again, or else correct that line",
           all.values.size(), header.entries, header.size_line);
  }
  return all;
}

template MtxEntries<std::int64_t> read_mtx_entries(LineReader&, const MtxHeader&, DType);
template MtxEntries<double> read_mtx_entries(LineReader&, const MtxHeader&, DType);
template MtxEntries<std::complex<double>> read_mtx_entries(LineReader&, const MtxHeader&, DType);

}  // namespace spgrad::detail::io
