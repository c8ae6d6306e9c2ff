#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <optional>
#include <spgrad/autograd.hpp>
#include <string>
#include <unordered_set>
#include <utility>
#include <vector>

#include "autograd/engine/window.hpp"
#include "src/core/fork.hpp"
#include "src/tensor/tensor_impl.hpp"

namespace spgrad::detail {

// A tensor kept for backward, outside the graph so that it can form no ownership cycle.
struct Saved {
  Tensor value;
  std::uint64_t version;

  // An AutogradError for an inference tensor.
  static Saved of(const Tensor& tensor);
  // The tensor, back in the graph at `node` unless that is null.
  Tensor restored(const std::shared_ptr<Node>& node) const;
};

// Lent memory that is known to be as its version says, so that it isn't hashed for each node.
using Verified = std::unordered_set<std::shared_ptr<Storage>>;

// A recorded op, or the end of the graph at a leaf. Each has one output.
struct Node {
  struct Input {
    std::shared_ptr<Node> node;  // null if the input needs no gradient
    Shape shape;
    Options options;
    std::optional<Saved> saved{};
  };

  // Nodes are destroyed in a loop, however long the chain that one of them owns.
  static std::shared_ptr<Node> make();
  // Every node that is made from now on has this number or a higher one.
  static std::uint64_t next_number();

  void add_input(Input input);
  void add_input(const Tensor& input);
  // Makes `node` the origin of `output`, which nobody else holds yet.
  static void attach(std::shared_ptr<Node> node, const Tensor& output);

  // An AutogradError if the node is spent, or if something that it saved has been written to.
  void check_usable(Verified& verified) const;
  // Frees what only a backward pass needs. The edges stay, so that another pass finds it spent.
  void spend();

  std::string name;
  std::vector<Input> inputs;
  std::optional<Saved> output;
  std::function<void(Backward&)> rule;
  std::optional<Window> window;  // for a view: which of its input's elements it shows
  bool has_user_rule = false;
  bool is_collective = false;  // see Note [Joint passes]
  bool is_stand_in = false;    // which the user never asked for, so no pass spends it
  bool spent = false;

  // Nodes are numbered as they are made. None that is older than a node's first user leads to it.
  std::uint64_t number = 0;
  std::atomic<std::uint64_t> first_user = UINT64_MAX;

  // A checkpoint takes the place of the marked nodes whose numbers run from this one up to its own.
  std::uint64_t first_replaced = UINT64_MAX;
  bool is_replaced = false;

  bool is_leaf = false;
  std::weak_ptr<TensorImpl> leaf;  // weak, as the leaf's gradient may own this graph

  Node* next_to_destroy = nullptr;
};

// The part of a recorded tensor's graph whose nodes have the number `first` or a higher one.
struct Subgraph {
  Subgraph(const Tensor& output, std::uint64_t first);
  // Of several outputs at once.
  Subgraph(const std::vector<Node*>& roots, std::uint64_t first);

  std::vector<Node*> ops;            // they live as long as the output
  std::vector<Node::Input> sources;  // one edge to each older node or leaf that the ops read
};

// While a rule runs, the nodes that it records are named after its op, not after the pass.
class RunningRule {
 public:
  explicit RunningRule(const Node& node) : previous_(std::exchange(current_, &node)) {}
  RunningRule(const RunningRule&) = delete;
  RunningRule& operator=(const RunningRule&) = delete;
  ~RunningRule() { current_ = previous_; }

  static const Node* node() { return current_; }

 private:
  static inline thread_local constinit const Node* current_ = nullptr;
  const Node* previous_;
};

// Guards every leaf's `grad`. It is held only to copy or swap handles, never across a kernel.
using LeafLock = GlobalLock<TensorImpl>;

// An AutogradError if the tensor is a recorded result that has since been written to.
void check_unedited(const Tensor& tensor);

}  // namespace spgrad::detail
