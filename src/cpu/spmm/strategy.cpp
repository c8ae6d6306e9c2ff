// The thresholds come from spgrad-bench on an Ice Lake Xeon, a Zen 3 and a Zen 5; see CacheSizes.
#include "src/cpu/spmm/strategy.hpp"

#include <bit>

#include "src/core/parallel.hpp"
#include "src/cpu/spmm/columns.hpp"

namespace spgrad::detail::cpu {
namespace {

constexpr std::int64_t max_tiny_work = 1024;  // rows and entries
constexpr std::int64_t max_tiny_width = 32;
constexpr std::int64_t min_converted_width = 4;  // of rows that convert quickly as they are packed

// A row of a panel is summed in registers, and should repay the load of each entry.
constexpr std::int64_t min_panel_vectors = 2;
constexpr std::int64_t max_panel_vectors = 8;
constexpr std::int64_t banded_panel_vectors = 4;  // so that most of a band of it is in L1

// The bytes of x that a pass can go on rereading cheaply: most of a large L2, or some of a near L3.
constexpr std::int64_t large_l2_tenths = 6;
constexpr std::int64_t near_l3_budget = 2 << 20;

// A layer's operands are transposed a few inputs at a time. Each input is then a stream that the
// processor foresees, if this many of its elements are copied in one go.
constexpr std::int64_t streamed_rows = 384;
constexpr std::int64_t min_staged_rows = 32;  // so that they transpose in whole vectors

// Folding copies x and y. Wider items gain less, so they need longer rows to repay that.
constexpr std::int64_t entries_to_fold_half_lines = 12;
constexpr std::int64_t entries_to_fold_whole_lines = 40;

// How often each row of x must be read, on average, to repay a copy that has a certain benefit.
constexpr std::int64_t reads_to_pad = 12;      // no load straddles two lines
constexpr std::int64_t reads_to_fit_l2 = 20;   // x moves from a distant L3 into L2
constexpr std::int64_t reads_to_align = 32;    // rows start on a line
constexpr std::int64_t reads_to_compact = 48;  // x takes less of a near L3

// A long row is a loop so tight that the CPU doesn't look past L2's latency by itself.
constexpr std::int64_t long_row_entries = 32;

// A thread packs panels for itself, in its own cache, unless that repeats too much work or memory.
constexpr std::int64_t min_shared_panel_bytes = 128 << 10;
constexpr std::int64_t max_private_panels_bytes = 16 << 20;

// Where most rows are those of mesh nodes, tiles need next to no plan, and serve every width.
constexpr double min_node_share = 0.75;
// Otherwise they must repay their plan in the first product, and their mispredicted loops in each.
constexpr std::int64_t min_vectors_to_plan_tiles = 16;
constexpr std::int64_t min_tile_vectors = 2;
constexpr double min_loads_saved_per_tile = 20;
// A large L2 is so fast that more of the loads from it must be saved.
constexpr double max_tile_loads_from_large_l2 = 0.6;
constexpr double max_tile_loads = 0.8;

// Fusing saves a load of g for each entry, and costs a scattered store of its gradient.
constexpr std::int64_t min_fused_vectors = 4;

// A row's piece of a band should repay adding its sum to y.
constexpr std::int64_t min_band_entries = 24;
constexpr std::int64_t max_banded_columns = 65536;  // see Note [Long sums]
// In a sparser layer, tiles whose loops have like lengths gain more than shared loads would.
constexpr double min_density_to_share = 0.15;

// An operand's strides, without its elements.
using ColumnLayout = Columns<const std::byte>;

// The problem with its batch folded or not.
class Planner {
 public:
  Planner(const SpmmProblem& problem, const SpmmTraits& traits, bool folds)
      : problem_(problem),
        a_(problem.pattern),
        traits_(traits),
        folds_(folds),
        converts_(is_half(problem.x.dtype)),
        element_(static_cast<std::int64_t>(element_size(math_dtype(problem.x.dtype)))),
        x_(problem.x, folds),
        y_(problem.out, folds) {}

  bool must_pack() const { return converts_ || !x_.has_contiguous_rows(); }

  // Asked of the unfolded problem.
  bool folding_pays() const {
    if (!problem_.x.has_contiguous_rows() || !problem_.out.has_contiguous_rows()) return true;
    const std::int64_t item = bytes(x_.count);
    if (x_.count >= widest_panel() / 2 || item >= 2 * cache_line) return false;
    if (item < cache_line / 2) return true;
    const std::int64_t row_length =
        item < cache_line ? entries_to_fold_half_lines : entries_to_fold_whole_lines;
    return 2 * a_.nnz >= row_length * (a_.rows + a_.cols);
  }

  bool packing_pays() const {
    if (traits_.is_banded && x_.count > widest_panel() && is_read(reads_to_pad)) return true;
    if (!traits_.caches.leans_on_second_level()) {
      return x_.count > widest_panel() && is_read(reads_to_compact) && !traits_.pattern.is_local &&
             bytes(a_.cols * widest_panel()) <= panel_budget();
    }
    if (bytes(x_.count) <= cache_line / 2) return false;
    if (bytes(x_.first.row_stride) % cache_line != 0 && is_read(reads_to_align)) return true;
    if (bytes(x_.count) <= 2 * cache_line) return false;
    const bool only_a_panel_fits =
        bytes(a_.cols * x_.count) > panel_budget() && a_.cols * 2 * cache_line <= panel_budget();
    return only_a_panel_fits && is_read(reads_to_fit_l2) && !traits_.pattern.is_local;
  }

  // The items in an interleaved panel, or 0 if the strides don't allow one.
  std::int64_t items_to_interleave() const {
    if (converts_ || bytes(x_.item_width) >= cache_line / 2 || !x_.has_contiguous_items() ||
        !y_.has_contiguous_items()) {
      return 0;
    }
    // A power of two transposes in whole vectors, and is worth a panel that is a quarter wider.
    const std::int64_t fit = std::min(fitting_width() * 5 / 4, widest_panel()) / x_.item_width;
    return static_cast<std::int64_t>(std::bit_floor<std::uint64_t>(std::min(batch(), fit)));
  }

  // Narrower vectors pack an item well enough. Items that fill no panel are packed the slow way.
  bool interleaving_pays() const {
    const std::int64_t items = has_line_vectors() ? items_to_interleave() : 0;
    return items > 0 && (batch() % items == 0 || batch() > 4 * items);
  }

  Strategy plan(Route route) const {
    Strategy s{};
    s.route = route;
    s.folds = folds_;
    s.packs_x = route != Route::in_place && route != Route::folded_in_place;
    s.stages_y = converts_ || !y_.has_contiguous_rows();
    if (route == Route::interleaved) {
      s.interleaved_items = items_to_interleave();
      s.panel_width = s.stage_stride = s.interleaved_items * x_.item_width;
    } else {
      s.panel_width = s.packs_x || s.stages_y ? fitting_width() : x_.count;
      s.stage_stride = stage_stride(s.panel_width);
    }
    s.panel_stride =
        padding_pays(s.panel_width) ? round_up(s.panel_width, lanes()) : s.stage_stride;
    s.packed_rows = is_streamed(x_, s) ? a_.cols : band_rows;
    s.staged_rows = is_streamed(y_, s) ? std::min(streamed_rows, a_.rows) : min_staged_rows;
    s.threads_to_share = threads_to_share(s);
    s.preloads_x = route == Route::in_place && is_cold_batch();
    s.traffic = traffic(s);
    return s;
  }

 private:
  std::int64_t lanes() const { return traits_.lanes; }
  std::int64_t bytes(std::int64_t count) const { return count * element_; }
  std::int64_t batch() const { return problem_.out.batch; }
  std::int64_t widest_panel() const {
    return (traits_.is_banded ? banded_panel_vectors : max_panel_vectors) * lanes();
  }
  bool has_line_vectors() const { return bytes(lanes()) == cache_line; }
  bool is_read(std::int64_t times) const { return a_.nnz >= times * a_.cols; }

  // Narrower vectors transpose in another order.
  bool is_streamed(const ColumnLayout& operand, const Strategy& s) const {
    return traits_.is_packed && has_line_vectors() && !converts_ && s.interleaved_items == 0 &&
           operand.item_width == operand.count && operand.first.row_stride == 1;
  }

  std::int64_t panel_budget() const {
    const CacheSizes& cache = traits_.caches;
    return cache.leans_on_second_level() ? cache.second_level * large_l2_tenths / 10
                                         : near_l3_budget;
  }

  // Panels of equal width within the budget. One that is a vector over beats two thin ones.
  std::int64_t fitting_width() const {
    const std::int64_t fit = panel_budget() / bytes(a_.cols * lanes());
    const std::int64_t widest =
        std::clamp(fit * lanes(), min_panel_vectors * lanes(), widest_panel());
    if (x_.count <= std::min(widest + lanes(), widest_panel())) return x_.count;
    return round_up(ceil_div(x_.count, ceil_div(x_.count, widest)), lanes());
  }

  // Whole vectors, unless they are cache lines and the padding would be much of the row.
  std::int64_t stage_stride(std::int64_t width) const {
    if (width < lanes()) return width;
    const bool is_tight = has_line_vectors() && width < 2 * lanes();
    return round_up(width, is_tight ? lanes() / 4 : lanes());
  }

  bool padding_pays(std::int64_t width) const {
    return has_line_vectors() && is_read(reads_to_pad) && bytes(width) > cache_line / 2 &&
           bytes(width) < max_padded_lines * cache_line;
  }

  std::int64_t threads_to_share(const Strategy& s) const {
    constexpr std::int64_t never = INT64_MAX;
    if (!s.packs_x) return never;
    const std::int64_t panel = bytes(a_.cols * s.panel_stride);
    const bool is_one_pass = (folds_ || batch() == 1) && s.panel_width >= x_.count;
    if (is_one_pass) return panel >= min_shared_panel_bytes ? 2 : never;
    return std::max<std::int64_t>(2, max_private_panels_bytes / panel + 1);
  }

  // The size of x from which the CPU's own prefetching falls behind.
  std::int64_t prefetch_threshold() const {
    const std::int64_t l2 = traits_.caches.second_level;
    if (traits_.caches.leans_on_second_level()) return 6 * l2;  // these look further ahead
    return a_.nnz >= long_row_entries * a_.rows ? l2 / 4 : l2 * 3 / 2;
  }

  // Whether each item has left the near caches before its turn, but could stay once it is there.
  bool is_cold_batch() const {
    const std::int64_t l2 = traits_.caches.second_level;
    return !problem_.x.is_shared() && bytes(a_.cols * x_.count) <= 8 * l2 &&
           bytes(batch() * a_.cols * x_.count) > 2 * l2 && is_read(2);
  }

  Traffic traffic(const Strategy& s) const {
    // The matrix and other cores have their share of it, and a distant one holds on to less.
    const std::int64_t share = traits_.caches.leans_on_second_level() ? 4 : 2;
    const bool from_memory =
        bytes(batch() * problem_.x.cols * (a_.rows + a_.cols)) > traits_.caches.last_level / share;
    const bool x_misses = bytes(a_.cols * s.panel_width) >= prefetch_threshold() ||
                          (from_memory && !s.packs_x && !s.preloads_x);
    return {.prefetch_x = x_misses && (traits_.is_packed || !traits_.pattern.is_local),
            .stream_y = from_memory && !s.stages_y && !problem_.epilogue};
  }

  const SpmmProblem& problem_;
  const CsrView& a_;
  const SpmmTraits& traits_;
  bool folds_;
  bool converts_;
  std::int64_t element_;
  ColumnLayout x_, y_;
};

bool can_fold(const SpmmProblem& problem) {
  return problem.out.batch > 1 && problem.values.is_shared();
}

bool folds(Route route) { return route != Route::in_place && route != Route::packed; }

}  // namespace

const char* name(Format format) {
  constexpr std::array names{"rows", "tiles", "packed tiles"};
  return names[static_cast<std::size_t>(format)];
}

const char* name(Route route) {
  constexpr std::array names{"in place", "packed", "folded in place", "folded", "interleaved"};
  return names[static_cast<std::size_t>(route)];
}

bool widens_operands(const SpmmProblem& p) {
  const auto converts_quickly = [](const Matrices& m) {
    return m.has_contiguous_rows() || m.transposed().has_contiguous_rows();
  };
  return is_half(p.out.dtype) && (p.pattern.nnz == 0 || p.x.cols < min_converted_width ||
                                  !converts_quickly(p.x) || !converts_quickly(p.out));
}

bool is_tiny(const CsrView& pattern) { return pattern.rows + pattern.nnz <= max_tiny_work; }

bool is_tiny(const SpmmProblem& problem) {
  const auto& [out, pattern, values, x, epilogue] = problem;
  return is_tiny(pattern) && x.cols <= max_tiny_width && out.batch == 1 && !epilogue &&
         !is_half(values.dtype) && !is_half(out.dtype) && out.has_contiguous_rows() &&
         x.has_contiguous_rows() && values.has_contiguous_rows();
}

bool admits(Route route, const SpmmProblem& problem, const SpmmTraits& traits) {
  if (folds(route) && !can_fold(problem)) return false;
  const Planner planner(problem, traits, folds(route));
  if (route == Route::interleaved) return planner.items_to_interleave() > 0;
  return route == Route::packed || route == Route::folded || !planner.must_pack();
}

Route choose_route(const SpmmProblem& problem, const SpmmTraits& traits) {
  const Planner items(problem, traits, false);
  if (!can_fold(problem) || !items.folding_pays()) {
    return items.must_pack() || items.packing_pays() ? Route::packed : Route::in_place;
  }
  const Planner batch(problem, traits, true);
  if (batch.interleaving_pays()) return Route::interleaved;
  return batch.must_pack() || batch.packing_pays() ? Route::folded : Route::folded_in_place;
}

Strategy plan_route(Route route, const SpmmProblem& problem, const SpmmTraits& traits) {
  return Planner(problem, traits, folds(route)).plan(route);
}

bool tiles_pay(const Strategy& strategy, const SpmmProblem& problem, const SpmmTraits& traits) {
  const PatternStatistics& a = traits.pattern;
  if (!is_real_floating(problem.out.dtype)) return false;
  // Planning them takes a byte for each column.
  if (is_hypersparse(problem.pattern.cols, problem.pattern.nnz)) return false;
  if (a.node_share >= min_node_share) return true;
  const bool has_large_l2 = traits.caches.leans_on_second_level();
  // Row by row, a large mesh's x comes in streams that the processor foresees.
  const auto element = static_cast<std::int64_t>(element_size(math_dtype(problem.out.dtype)));
  const bool streams_x =
      has_large_l2 && a.is_local &&
      problem.pattern.cols * strategy.panel_width * element > 4 * traits.caches.second_level;
  return problem.out.batch * problem.x.cols >= min_vectors_to_plan_tiles * traits.lanes &&
         strategy.panel_width >= min_tile_vectors * traits.lanes && !streams_x &&
         a.loads_per_entry <= (has_large_l2 ? max_tile_loads_from_large_l2 : max_tile_loads) &&
         a.loads_saved_per_tile >= min_loads_saved_per_tile;
}

Strategy choose_strategy(const SpmmProblem& problem, const SpmmTraits& traits) {
  Strategy strategy = plan_route(choose_route(problem, traits), problem, traits);
  if (traits.is_packed) {
    strategy.format = Format::packed_tiles;
  } else if (tiles_pay(strategy, problem, traits)) {
    strategy.format = Format::tiles;
  }
  return strategy;
}

bool rereads_values(const Strategy& strategy, const SpmmProblem& problem) {
  const std::int64_t items = problem.values.is_shared() ? problem.out.batch : 1;
  return items * problem.x.cols > 2 * strategy.panel_width;
}

bool admits_fusing(const SpmmProblem& problem, const SpmmTraits& traits) {
  const Matrices& g = problem.x;
  return g.has_contiguous_rows() && problem.out.has_contiguous_rows() && g.cols <= max_short_sum &&
         g.cols % traits.lanes == 0 && g.row_stride % traits.lanes == 0;
}

bool fusing_pays(const Strategy& unfused, const SpmmProblem& problem, const SpmmTraits& traits) {
  const std::int64_t width = problem.x.cols;
  const std::int64_t wide_enough = min_fused_vectors * traits.lanes;
  if (unfused.format != Format::rows) return false;
  // Narrower panels keep several sums for each element, which would give other bits.
  if (unfused.panel_width < width) {
    return unfused.panel_width >= wide_enough && width % unfused.panel_width == 0;
  }
  return width >= wide_enough || unfused.traffic.prefetch_x;
}

TileLayout choose_tile_layout(const CsrView& pattern) {
  const double density =
      static_cast<double>(pattern.nnz) / static_cast<double>(pattern.rows * pattern.cols);
  for (const std::int64_t width : {256, 512, 1024}) {
    if (pattern.cols <= max_banded_columns &&
        density * static_cast<double>(width) >= min_band_entries) {
      return {width, density >= min_density_to_share};
    }
  }
  return {0, true};
}

bool keeps_rows(const TileLayout& layout, double loads_saved_per_tile) {
  return layout.band_width == 0 && loads_saved_per_tile < min_loads_saved_per_tile;
}

// Such tiles gain by their even loops. A wide product waits for memory instead, and wants to go
// through x and y in order, a whole row at a time.
bool prefers_rows(const Strategy& strategy, const SpmmTraits& traits) {
  return !strategy.packs_x && strategy.panel_width > banded_panel_vectors * traits.lanes;
}

double max_window_bytes(const CsrView& pattern, DType dtype, const CacheSizes& caches) {
  const auto gathered = static_cast<double>(element_size(dtype) + sizeof(std::uint16_t));
  // From memory, the time goes with the bytes.
  const bool is_cached =
      2 * gathered * static_cast<double>(pattern.nnz) <= static_cast<double>(caches.last_level);
  return gathered * (is_cached ? 3 : 1.15);
}

}  // namespace spgrad::detail::cpu
