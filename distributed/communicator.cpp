#include "distributed/communicator.hpp"

#include <algorithm>
#include <cstring>
#include <sstream>
#include <utility>

namespace spgrad::mpi::detail {
namespace {

// No caller's flags reach this.
constexpr unsigned has_dropped_objects = 1U << 31;

void merge_ballots(void* in, void* in_out, int* count, MPI_Datatype* /*type*/) {
  for (int i = 0; i < *count; ++i) {
    // MPI's buffers need not be aligned for a type that it knows only as bytes.
    Ballot mine;
    Ballot other;
    std::byte* place = static_cast<std::byte*>(in_out) + i * sizeof(Ballot);
    std::memcpy(&mine, place, sizeof mine);
    std::memcpy(&other, static_cast<const std::byte*>(in) + i * sizeof(Ballot), sizeof other);
    mine.merge(other);
    std::memcpy(place, &mine, sizeof mine);
  }
}

// A line for the call, and then one for each fact.
std::string lines_of(const Facts& facts) {
  std::string lines = spgrad::detail::current_op();
  // One rank may call `backward` where another calls `grad`.
  if (lines == "grad" || lines == "backward") lines = "a backward pass";
  for (const Fact& fact : facts) lines.append("\n").append(fact.what).append("=" + fact.value);
  return lines;
}

std::string next_line(std::istream& lines) {
  std::string line;
  std::getline(lines, line);
  return line;
}

}  // namespace

Fact dtype_fact(const Tensor& x) { return {ErrorKind::dtype, "the dtype", text(x.dtype())}; }

Fact data_fact(const Tensor& x) {
  return {ErrorKind::device, "the device", x.device() == Device::meta() ? "meta" : "one with data"};
}

void check_mpi(int code) {
  if (code == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> reason{};
  int length = 0;
  MPI_Error_string(code, reason.data(), &length);
  refuse<Error>("MPI failed ({}); end the run with MPI_Abort", std::string(reason.data()));
}

Communicator::Communicator(MPI_Comm users) {
  check_mpi(MPI_Comm_dup(users, &handle_));
  check_mpi(MPI_Comm_set_errhandler(handle_, MPI_ERRORS_RETURN));
  check_mpi(MPI_Comm_rank(handle_, &rank_));
  check_mpi(MPI_Comm_size(handle_, &size_));
  check_mpi(MPI_Type_contiguous(sizeof(Ballot), MPI_BYTE, &ballot_type_));
  check_mpi(MPI_Type_commit(&ballot_type_));
  check_mpi(MPI_Op_create(merge_ballots, 1, &merge_));
}

unsigned Communicator::agree(const Facts& facts, unsigned flags) {
  if (count_dropped() > dropped_at_last_look_) flags |= has_dropped_objects;
  const std::string lines = lines_of(facts);
  const Ballot all = vote(Ballot::of_vote(flags, std::hash<std::string>()(lines)));
  if (!all.are_facts_equal()) explain_difference(facts, lines);
  if ((all.flags & has_dropped_objects) != 0) destroy_dropped_objects();
  return all.flags & ~has_dropped_objects;
}

unsigned Communicator::agree(std::string_view stage, unsigned flags) {
  return agree({{ErrorKind::other, "the step", std::string(stage)}}, flags);
}

void Communicator::post_error(const std::exception_ptr& error) noexcept {
  if (handle_ == MPI_COMM_NULL || std::exchange(shared_error_, error) == error) return;
  post(Ballot::of_error(rank_, error));
}

void Communicator::await_error() noexcept {
  if (request_ != MPI_REQUEST_NULL) MPI_Wait(&request_, MPI_STATUS_IGNORE);
}

void Communicator::destroy_kept_objects() noexcept {
  for (; !kept_.empty(); kept_.pop_back()) kept_.back().destroy();
  dropped_at_last_look_ = 0;
}

bool Communicator::try_to_leave(Leaving leaving) noexcept {
  if (request_ == MPI_REQUEST_NULL && post(Ballot::of_leaving(rank_, leaving)) != MPI_SUCCESS) {
    return true;
  }
  int is_answered = 0;
  if (MPI_Test(&request_, &is_answered, MPI_STATUS_IGNORE) != MPI_SUCCESS) return true;
  return is_answered != 0 && received_.all_leave >= leaving;
}

void Communicator::end() noexcept {
  if (handle_ == MPI_COMM_NULL) return;
  spgrad::detail::forget_all_ops(*this);
  destroy_kept_objects();
  shared_error_ = nullptr;
  MPI_Op_free(&merge_);
  MPI_Type_free(&ballot_type_);
  MPI_Comm_free(&handle_);
}

Ballot Communicator::vote(const Ballot& mine) {
  if (handle_ == MPI_COMM_NULL) refuse<Error>("MPI has ended; call MPI_Finalize last");
  shared_error_ = nullptr;  // so that a rule may throw the same object again
  try {
    check_mpi(post(mine));
    check_mpi(MPI_Wait(&request_, MPI_STATUS_IGNORE));
    if (received_.has_error()) received_.throw_its_error();
  } catch (...) {
    shared_error_ = std::current_exception();
    throw;
  }
  return received_;
}

// Never the blocking form, which wouldn't match a posted error.
int Communicator::post(const Ballot& mine) noexcept {
  sent_ = mine;
  return MPI_Iallreduce(&sent_, &received_, 1, ballot_type_, merge_, handle_, &request_);
}

// Every rank is here. Those that differ from rank 0 throw, and the others learn why from them.
void Communicator::explain_difference(const Facts& facts, const std::string& mine) {
  auto length = static_cast<int>(mine.size());
  check_mpi(MPI_Bcast(&length, 1, MPI_INT, 0, handle_));
  std::string firsts = mine;
  firsts.resize(length);
  check_mpi(MPI_Bcast(firsts.data(), length, MPI_CHAR, 0, handle_));
  if (firsts == mine) {
    vote({});
    refuse<Error>("the ranks disagree; run the same build of spgrad on all of them");
  }

  std::istringstream my_lines(mine);
  std::istringstream first_lines(firsts);
  const std::string my_call = next_line(my_lines);
  const std::string first_call = next_line(first_lines);
  if (my_call == first_call) {
    for (const Fact& fact : facts) {
      const std::string line = next_line(first_lines);
      const std::string label = fact.what + std::string("=");
      if (!line.starts_with(label)) break;
      if (line == label + fact.value) continue;
      throw_error(fact.kind,
                  message("{} is {}, but on rank 0 it is {}; make it the same on every rank",
                          fact.what, fact.value, line.substr(label.size())));
    }
  }
  refuse<Error>(
      "this is {}, but rank 0 is {} {}; make the same calls in the same order on every rank",
      my_call, my_call == first_call ? "at another step of" : "in", first_call);
}

std::size_t Communicator::count_dropped() const {
  return std::ranges::count_if(kept_, &KeptObject::is_dropped);
}

void Communicator::destroy_dropped_objects() {
  std::vector<unsigned char> is_dropped;
  is_dropped.reserve(kept_.size());
  for (const KeptObject& object : kept_) is_dropped.push_back(object.is_dropped() ? 1 : 0);
  check_mpi(MPI_Allreduce(MPI_IN_PLACE, is_dropped.data(), static_cast<int>(is_dropped.size()),
                          MPI_UNSIGNED_CHAR, MPI_MIN, handle_));
  // Counted first, as an object that is destroyed below may drop others.
  dropped_at_last_look_ = count_dropped() - std::ranges::count(is_dropped, 1);
  for (std::size_t i = kept_.size(); i-- > 0;) {
    if (is_dropped[i] != 0) kept_.erase(kept_.begin() + static_cast<std::ptrdiff_t>(i));
  }
}

}  // namespace spgrad::mpi::detail
