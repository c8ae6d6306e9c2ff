// The data of the graph examples: a graph whose nodes are to be classified.
#pragma once

#include <cstdint>
#include <filesystem>
#include <spgrad/sparse.hpp>
#include <spgrad/tensor.hpp>

// Some of the nodes, and the class of each.
struct Split {
  spgrad::Tensor nodes;
  spgrad::Tensor labels;
};

struct Graph {
  spgrad::CsrTensor adjacency;  // [nodes, nodes]; every stored value is 1
  spgrad::CsrTensor features;  // [nodes, features]; a row's magnitudes sum to 1, unless it is empty
  std::int64_t classes;
  Split train;
  Split test;
};

// Reads adjacency.mtx, features.mtx, labels.txt (each node's class), and train.txt and test.txt
// (lists of nodes). Classes and nodes count from 0. A fault is an exception that names the file.
Graph load_graph(const std::filesystem::path& folder);

// A small imitation of a citation graph, in four classes. The same on every platform.
Graph generate_graph();
