// Our side of a user's communicator: a duplicate of it, its agreements, and the objects that its
// ranks must destroy together.
#pragma once

#include <mpi.h>

#include <functional>
#include <memory>
#include <optional>
#include <spgrad/tensor.hpp>
#include <string>
#include <vector>

#include "autograd/engine/collective.hpp"
#include "distributed/ballot.hpp"
#include "distributed/refuse.hpp"

namespace spgrad::mpi::detail {

// Something that must be the same on every rank.
struct Fact {
  ErrorKind kind;    // of the error if it isn't
  const char* what;  // such as "the dtype"
  std::string value;
};
using Facts = std::vector<Fact>;

Fact dtype_fact(const Tensor& x);
// Ranks may use different devices, but `meta` has nothing to send.
Fact data_fact(const Tensor& x);

// An Error unless it is MPI_SUCCESS.
void check_mpi(int code);

// Note [Kept objects]. Destroying a PETSc object is collective, but ranks drop their handles at
// different times, or after MPI has ended. So the communicator keeps each such object too, and
// destroys it once every rank has dropped it, or else when PETSc or MPI ends.
template <class T>
class Kept {
 public:
  // False once PETSc has ended.
  explicit operator bool() const { return slot_ != nullptr && slot_->has_value(); }
  T& operator*() const {
    if (!*this) refuse<Error>("PETSc has ended since the matrix was made; make the matrix again");
    return slot_->value();
  }
  T* operator->() const { return &**this; }
  // Whether no other handle of this rank has it.
  bool is_only_handle() const { return slot_.use_count() == 2; }

 private:
  friend class Communicator;
  std::shared_ptr<std::optional<T>> slot_;
};

class Communicator final : public spgrad::detail::Team {
 public:
  // Collective.
  explicit Communicator(MPI_Comm users);

  // Ours. Its errors are returned, not fatal.
  MPI_Comm handle() const { return handle_; }
  int rank() const { return rank_; }
  int size() const override { return size_; }
  // The same on every rank, and different each time.
  std::int64_t next_serial() { return ++serials_; }

  // See Note [Agreements]. It throws on every rank unless all are in the same op with equal facts.
  unsigned agree(const Facts& facts, unsigned flags = 0);
  unsigned agree(std::string_view stage, unsigned flags) override;
  void post_error(const std::exception_ptr& error) noexcept override;
  void await_error() noexcept override;

  // A T made without arguments, which must hold no handle to this. Every rank must get this far, so
  // call it straight after an agreement, and make T's PETSc objects afterwards.
  template <class T>
  Kept<T> keep() {
    Kept<T> kept;
    kept.slot_ = std::make_shared<std::optional<T>>(std::in_place);
    kept_.push_back({kept.slot_, [slot = kept.slot_.get()] { slot->reset(); }});
    return kept;
  }
  bool has_kept_objects() const { return !kept_.empty(); }
  // Collective. Handles to them are left empty.
  void destroy_kept_objects() noexcept;

  // For the end of PETSc or MPI, which calls it until it is true. It doesn't wait. Meanwhile the
  // calls of the ranks that are still at work fail, where they would wait for this one for ever.
  bool try_to_leave(Leaving leaving) noexcept;
  // Collective. Using it afterwards is an Error.
  void end() noexcept;

 private:
  struct KeptObject {
    std::shared_ptr<void> slot;
    std::function<void()> destroy;

    bool is_dropped() const { return slot.use_count() == 1; }
  };

  Ballot vote(const Ballot& mine);
  int post(const Ballot& mine) noexcept;
  [[noreturn]] void explain_difference(const Facts& facts, const std::string& mine);
  std::size_t count_dropped() const;
  void destroy_dropped_objects();

  MPI_Comm handle_ = MPI_COMM_NULL;
  int rank_ = 0, size_ = 0;
  std::int64_t serials_ = 0;

  MPI_Datatype ballot_type_ = MPI_DATATYPE_NULL;
  MPI_Op merge_ = MPI_OP_NULL;
  Ballot sent_, received_;
  MPI_Request request_ = MPI_REQUEST_NULL;
  std::exception_ptr shared_error_;  // the last that every rank has had

  std::vector<KeptObject> kept_;
  std::size_t dropped_at_last_look_ = 0;
};

// Runs one op, whose errors bear `name` and reach every rank. `body` must end with an agreement.
template <class Body>
auto collectively(const char* name, Communicator& communicator, const Body& body) {
  std::optional<decltype(body())> result;
  spgrad::detail::run_collective(name, communicator, [&] { result.emplace(body()); });
  return std::move(result).value();
}

}  // namespace spgrad::mpi::detail
