// Joins the stages of reading Matrix Market: byte_source (gzip), line_reader (encodings, line
// ends), mtx_header, mtx_entries (on each block, in parallel), row_filter and mtx_symmetry.
#include "io/matrix_market/mtx_reader.hpp"

#include <algorithm>
#include <complex>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <spgrad/runtime.hpp>
#include <utility>
#include <vector>

#include "io/elements.hpp"
#include "io/limits.hpp"
#include "io/matrix_market/line_reader.hpp"
#include "io/matrix_market/mtx_entries.hpp"
#include "io/matrix_market/mtx_header.hpp"
#include "io/matrix_market/mtx_symmetry.hpp"
#include "io/matrix_market/row_filter.hpp"
#include "io/streams/bad_input.hpp"
#include "src/core/parallel.hpp"
#include "src/tensor/raw.hpp"
#include "src/tensor/thread_mode.hpp"

namespace spgrad::detail::io {
namespace {

// Joins the entries of consecutive blocks, which are no more than the header declares.
template <class V>
class BodyBuilder {
 public:
  explicit BodyBuilder(const MtxHeader& header)
      : header_(header),
        body_{{{header.rows, header.cols}, {}, {}, raw::allocate({0}, {dtype_of<V>()})}, {}} {}

  void add(const BlockEntries<V>& block) {
    Entries& all = body_.entries;
    const std::size_t total = count_ + block.count;
    if (std::cmp_greater(total, all.values.numel())) {
      reserve(trusted_capacity(total, static_cast<std::size_t>(header_.entries)));
    }
    if (has_indices()) {
      all.rows.insert(all.rows.end(), block.rows.data(), block.rows.data() + block.count);
      all.cols.insert(all.cols.end(), block.cols.data(), block.cols.data() + block.count);
    }
    std::copy_n(block.values.data(), block.count, elements_of<V>(all.values) + count_);
    body_.lines.append(block.lines, count_);
    count_ = total;
  }

  MtxBody finish() && { return std::move(body_); }

 private:
  bool has_indices() const { return header_.format == Format::coordinate; }

  void reserve(std::size_t capacity) {
    Entries& all = body_.entries;
    const Tensor values = raw::allocate({static_cast<std::int64_t>(capacity)}, {dtype_of<V>()});
    std::copy_n(elements_of<V>(all.values), count_, elements_of<V>(values));
    all.values = values;
    if (!has_indices()) return;
    all.rows.reserve(capacity);
    all.cols.reserve(capacity);
  }

  const MtxHeader& header_;
  MtxBody body_;
  std::size_t count_ = 0;
};

template <class V>
using BlockSink = FunctionRef<void(const BlockEntries<V>&)>;

// Checks what no block shows alone, and passes the blocks on.
template <class V>
class Collector {
 public:
  Collector(const MtxHeader& header, const FileLimits& limits, BlockSink<V> sink)
      : header_(header), limits_(limits), sink_(sink) {}

  void add(const BlockEntries<V>& block, std::int64_t first_line) {
    comment_bytes_ += block.leading_comment_bytes;
    check_comments(comment_bytes_, first_line, limits_);
    if (block.count == 0) return;
    comment_bytes_ = block.trailing_comment_bytes;

    if (block.count > declared() - count_) reject_extra(block.lines.line_of(declared() - count_));
    sink_(block);
    count_ += block.count;
  }

  void finish(std::int64_t last_line) const {
    if (count_ == declared()) return;
    reject(last_line,
           "the file ends after {} of the {} entries that line {} declares; if it was cut short, "
           "copy or download it again, or else correct that line",
           count_, declared(), header_.size_line);
  }

 private:
  std::size_t declared() const { return static_cast<std::size_t>(header_.entries); }

  [[noreturn]] void reject_extra(std::int64_t line) const {
    reject(line, "there are more entries than the {} that line {} declares; {}", declared(),
           header_.size_line,
           header_.format == Format::array && header_.symmetry != Symmetry::general
               ? "if the file holds both triangles, write 'general' in the banner"
               : "correct that line, or split the file if it holds several matrices");
  }

  const MtxHeader& header_;
  const FileLimits& limits_;
  BlockSink<V> sink_;
  std::size_t count_ = 0;
  std::size_t comment_bytes_ = 0;  // since the last entry
};

// A block on its way from text to entries. A fault waits here until the lines before it have been
// collected, so that the first one is reported. Aligned, as other threads write to its neighbours.
template <class V>
struct alignas(128) Job {
  LineBlock block;
  BlockEntries<V> entries;
  bool has_text = false;
  std::exception_ptr failure;
};

// Fills the jobs of a round while the text lasts. False once it has ended, or can't be read.
template <class V>
bool read_round(LineReader& lines, std::vector<Job<V>>& round) {
  for (Job<V>& job : round) {
    try {
      job.has_text = lines.read(job.block);
    } catch (...) {
      job.failure = std::current_exception();
    }
    if (!job.has_text) return false;
  }
  return true;
}

template <class V>
void parse_job(Job<V>& job, const MtxHeader& header, DType dtype, const FileLimits& limits) try {
  if (job.has_text) parse_mtx_entries(job.block, header, dtype, limits, job.entries);
} catch (...) {
  job.failure = std::current_exception();
}

template <class V>
void collect_round(const std::vector<Job<V>>& round, Collector<V>& collector) {
  for (const Job<V>& job : round) {
    if (job.has_text) collector.add(job.entries, job.block.first_line);
    if (job.failure) std::rethrow_exception(job.failure);
  }
}

// Reads the rest of the file: as many entries as the header claims, each within its sizes and with
// a value that `dtype` holds. Of several faults, it reports the first. V is the type of the values,
// the widest of the dtype's kind: std::int64_t, double or std::complex<double>.
//
// Reading (which may be inflating) and collecting are serial. So each step reads one round of
// blocks and collects another while the other threads parse the round between them.
template <class V>
void read_mtx_body(LineReader& lines, const MtxHeader& header, DType dtype,
                   const FileLimits& limits, BlockSink<V> sink) {
  constexpr std::int64_t entries_per_thread = 4096;  // about a block
  const auto threads = static_cast<int>(
      std::clamp<std::int64_t>(header.entries / entries_per_thread, 1, num_threads()));
  constexpr int tasks_per_thread = 3;  // enough to even out, and few enough to stay in the cache
  constexpr int read_task = 0, collect_task = 1, first_parse_task = 2;
  const int blocks = threads * tasks_per_thread - first_parse_task;
  std::vector<Job<V>> to_read(blocks), to_parse(blocks), to_collect(blocks);
  Collector<V> collector(header, limits, sink);
  const Mode callers_mode = thread_mode;  // the sink makes tensors, on any thread

  bool has_more = true;
  const auto is_pending = [](const Job<V>& job) { return job.has_text || job.failure; };
  while (has_more || is_pending(to_parse.front()) || is_pending(to_collect.front())) {
    parallel_balanced(threads, tasks_per_thread, [&](int /*thread*/, int task) {
      const ForcedMode mode(callers_mode);
      if (task == read_task) {
        has_more = has_more && read_round(lines, to_read);
      } else if (task == collect_task) {
        collect_round(to_collect, collector);
      } else {
        parse_job(to_parse[task - first_parse_task], header, dtype, limits);
      }
    });
    for (Job<V>& job : to_collect) job.has_text = false;
    // Each round moves on a stage, and the one that was collected is read into again.
    to_collect.swap(to_parse);
    to_parse.swap(to_read);
  }
  collector.finish(lines.line());
}

DType own_dtype(Field field) {
  if (field == Field::integer) return DType::int64;
  return field == Field::complex ? DType::complex128 : DType::float64;
}

// The matrix, with values of type V.
template <class V>
Stored read_matrix(LineReader& lines, const MtxHeader& header, DType dtype,
                   const FileLimits& limits) {
  BodyBuilder<V> builder(header);
  read_mtx_body<V>(lines, header, dtype, limits,
                   [&](const BlockEntries<V>& block) { builder.add(block); });
  MtxBody body = std::move(builder).finish();
  if (header.symmetry != Symmetry::general) return expand_symmetry<V>(body, header, dtype);
  if (header.format == Format::coordinate) return std::move(body.entries);
  const Tensor columns = body.entries.values.reshape({header.cols, header.rows});
  return raw::copy(columns.permute({1, 0}), columns.dtype());
}

template <class V>
Entries read_some_rows(LineReader& lines, MtxSummary& summary, DType dtype,
                       const FileLimits& limits) {
  RowFilter<V> filter(summary.header, summary.rows);
  read_mtx_body<V>(lines, summary.header, dtype, limits,
                   [&](const BlockEntries<V>& block) { filter.add(block); });
  summary.checksum = filter.checksum();
  return std::move(filter).finish(dtype);
}

}  // namespace

Stored read_mtx(ByteSource& bytes, std::optional<DType> wanted, Target target,
                const FileLimits& limits) {
  LineReader lines(bytes, limits.line_bytes);
  const MtxHeader header = read_mtx_header(lines, limits);
  check_dimensions({header.rows, header.cols}, limits, header.size_line);

  const DType dtype = wanted.value_or(own_dtype(header.field));
  if (header.format == Format::coordinate) {
    check_shape_bytes({header.rows, header.cols}, dtype, target, limits);
  }
  auto* read = read_matrix<double>;
  if (is_integer(dtype)) read = read_matrix<std::int64_t>;
  if (is_complex(dtype)) read = read_matrix<std::complex<double>>;
  Stored matrix = read(lines, header, dtype, limits);

  auto* entries = std::get_if<Entries>(&matrix);
  Tensor& values = entries != nullptr ? entries->values : std::get<Tensor>(matrix);
  values = raw::as_dtype(values, dtype);
  return matrix;
}

Entries read_mtx_rows(ByteSource& bytes, RowChoice choose, std::optional<DType> wanted,
                      const FileLimits& limits, MtxSummary& summary) {
  LineReader lines(bytes, limits.line_bytes);
  const MtxHeader header = read_mtx_header(lines, limits);
  check_dimensions({header.rows, header.cols}, limits, header.size_line);
  summary = {header, choose(header.rows)};
  check_offset_bytes(summary.rows.size(), limits);

  const DType dtype = wanted.value_or(own_dtype(header.field));
  auto* read = read_some_rows<double>;
  if (is_integer(dtype)) read = read_some_rows<std::int64_t>;
  if (is_complex(dtype)) read = read_some_rows<std::complex<double>>;
  Entries entries = read(lines, summary, dtype, limits);
  entries.values = raw::as_dtype(entries.values, dtype);
  return entries;
}

}  // namespace spgrad::detail::io
