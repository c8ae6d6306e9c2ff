/** @file
 * spgrad's C API, in C99. Unless a function says otherwise:
 *
 * - It returns a status, and no exception leaves it. A call that fails has written to none of its
 *   outputs and taken ownership of nothing; spgrad_last_error() says why it failed.
 * - No pointer may be NULL, and none is kept after the call.
 * - Any number of threads may use one handle at once, until one frees it. Handles may be freed in
 *   any order: each keeps alive what it shares with others.
 * - The operands of a call share a dtype and a device. Nothing is converted or moved.
 * - Work on a GPU is queued on the calling thread's stream, and the call may return before it ends.
 *
 * Later releases only add functions and enumerators. Every enum is 32 bits wide.
 * A struct that opens with `struct_size` may gain fields at its end: zero it, and set that field to
 * its sizeof. Zero is the default of every option. An older library refuses an option that it
 * doesn't know unless that is zero, and zeroes a result that it doesn't know. spgrad_view never
 * changes. */
#ifndef SPGRAD_SPGRAD_H
#define SPGRAD_SPGRAD_H

#include <stddef.h>
#include <stdint.h>

/** The number in the library's soname. */
#define SPGRAD_VERSION_MAJOR 0
/** Rises when something is added. */
#define SPGRAD_VERSION_MINOR 2
/** Rises with each release that only fixes faults. */
#define SPGRAD_VERSION_PATCH 0
/** The version of this header, in the form that spgrad_version() returns. */
#define SPGRAD_VERSION \
  (SPGRAD_VERSION_MAJOR * 1000000 + SPGRAD_VERSION_MINOR * 1000 + SPGRAD_VERSION_PATCH)

#ifdef __cplusplus
/* Without a base, C++ may assume that an enum holds no value beyond those that it names. */
#define SPGRAD_ENUM_BASE : int32_t
extern "C" {
#else
#define SPGRAD_ENUM_BASE
#endif

/* ---- Types */

/** What a call came to. Treat a value that you don't know as a failure. */
typedef enum SPGRAD_ENUM_BASE {
  SPGRAD_OK = 0,               /**< Success. */
  SPGRAD_INVALID_ARGUMENT = 1, /**< A null pointer, an unknown enumerator, or the like. */
  SPGRAD_SHAPE_ERROR = 2,      /**< Shapes, strides or an alignment that don't fit. */
  SPGRAD_DTYPE_ERROR = 3,      /**< Mixed dtypes, or one that the call doesn't take. */
  SPGRAD_INDEX_ERROR = 4,      /**< Indices that make no valid pattern. */
  SPGRAD_DEVICE_ERROR = 5,     /**< Mixed devices, or one that is absent or has failed. */
  SPGRAD_AUTOGRAD_ERROR = 6,   /**< A breach of the rules on gradients or read-only memory. */
  SPGRAD_SOLVE_ERROR = 7,      /**< A system that could not be solved. */
  SPGRAD_FILE_ERROR = 8,       /**< A file that can't be read or written, or is malformed. */
  SPGRAD_MEMORY_ERROR = 9,     /**< An allocation that failed or is above the limit. */
  SPGRAD_INTERNAL_ERROR = 10   /**< Any other failure. */
} spgrad_status;

/** The type of an array's elements. */
typedef enum SPGRAD_ENUM_BASE {
  SPGRAD_FLOAT32 = 0,       /**< float. */
  SPGRAD_FLOAT64 = 1,       /**< double. */
  SPGRAD_FLOAT16 = 2,       /**< IEEE binary16. */
  SPGRAD_BFLOAT16 = 3,      /**< The upper 16 bits of a float. */
  SPGRAD_COMPLEX64 = 4,     /**< Two floats, the real part first. */
  SPGRAD_COMPLEX128 = 5,    /**< Two doubles, the real part first. */
  SPGRAD_INT32 = 6,         /**< int32_t; arithmetic wraps. */
  SPGRAD_INT64 = 7,         /**< int64_t; arithmetic wraps. */
  SPGRAD_AS_STORED = 0x7fff /**< Only for loading: the file's own dtype. */
} spgrad_dtype;

/** The caller's memory. An input is never written. An output is never read; it may overlap an
 * input, at the price of a copy, but no two of its elements may share an address. */
typedef struct {
  void* data; /**< The element at index 0, aligned for its type; may be NULL if there is none. */
  spgrad_dtype dtype;     /**< The type of the elements. */
  int32_t ndim;           /**< From 0 to 16. */
  const int64_t* shape;   /**< The extent of each dimension; may be NULL if `ndim` is 0. */
  const int64_t* strides; /**< In elements, and of any sign; NULL for row-major. */
  int32_t device;         /**< 0 for the CPU; 1 + i for CUDA device i. */
} spgrad_view;

/** A sparse matrix, or a batch of them on one pattern: CSR, COO or frozen. */
typedef struct spgrad_matrix spgrad_matrix;
/** A dense array that keeps its memory alive. */
typedef struct spgrad_tensor spgrad_tensor;
/** The factors of a matrix, for many solves. */
typedef struct spgrad_factorization spgrad_factorization;

/** How a matrix holds its entries. */
typedef enum SPGRAD_ENUM_BASE {
  SPGRAD_CSR = 0,   /**< Row by row, with rising columns. */
  SPGRAD_COO = 1,   /**< In the caller's order; duplicates add up. */
  SPGRAD_FROZEN = 2 /**< Packed for products, and hidden. */
} spgrad_layout;

/** What spgrad_matrix_describe() tells. Its pointers are to host memory that lives as long as the
 * matrix. */
typedef struct {
  size_t struct_size;         /**< Set it to this struct's sizeof. */
  spgrad_layout layout;       /**< Which of the index arrays it has. */
  spgrad_dtype dtype;         /**< Of the values. */
  int32_t device;             /**< Of the values, numbered as in spgrad_view. */
  int32_t ndim;               /**< 2, and more for a batch. */
  const int64_t* shape;       /**< [batch..., rows, cols] */
  int64_t rows;               /**< Of one matrix of the batch. */
  int64_t cols;               /**< Likewise. */
  int64_t nnz;                /**< Stored entries in one matrix of the batch. */
  const int64_t* row_offsets; /**< `rows + 1` of them for CSR, else NULL. */
  const int32_t* row_indices; /**< `nnz` of them for COO, else NULL. */
  const int32_t* col_indices; /**< `nnz` of them for CSR and COO, else NULL. */
} spgrad_matrix_info;

/** What one file may ask of a loader; past a limit, loading is an SPGRAD_FILE_ERROR. A field that
 * is 0 has its default, which is that of FileLimits in <spgrad/io.hpp>. */
typedef struct {
  size_t struct_size;    /**< Set it to this struct's sizeof. */
  uint64_t line_bytes;   /**< A line of Matrix Market text. */
  uint64_t header_bytes; /**< A header, an index of shards, or an archive's directory. */
  uint64_t nesting;      /**< Objects and arrays inside one another in a safetensors header. */
  uint64_t decompressed_bytes; /**< All that gzip or zip data inflates to in one call. */
  uint64_t shape_bytes;        /**< Memory that follows from a declared shape, not from data. */
  uint64_t comment_bytes;      /**< Consecutive comment and blank lines of Matrix Market text. */
  uint64_t extent;             /**< The size of any one dimension. */
  uint64_t rank;               /**< The number of dimensions. */
} spgrad_file_limits;

/** What spgrad_linear() applies after its bias. */
typedef enum SPGRAD_ENUM_BASE {
  SPGRAD_ACTIVATION_NONE = 0, /**< Nothing. */
  SPGRAD_ACTIVATION_RELU = 1, /**< max(y, 0). Not for complex dtypes. */
  SPGRAD_ACTIVATION_GELU = 2, /**< y times the normal CDF of y. For real floating dtypes. */
  SPGRAD_ACTIVATION_SILU = 3  /**< y times the sigmoid of y. For real floating dtypes. */
} spgrad_activation;

/** How to solve. Cholesky, LDL and LU are direct, and run on the host whatever the device. */
typedef enum SPGRAD_ENUM_BASE {
  SPGRAD_METHOD_AUTOMATIC = 0, /**< The fastest direct method that suits. */
  SPGRAD_METHOD_CHOLESKY = 1,  /**< For Hermitian positive definite matrices. */
  SPGRAD_METHOD_LU = 2,        /**< With scaling and pivoting. */
  SPGRAD_METHOD_CG = 3,        /**< Conjugate gradients, for the same matrices as Cholesky. */
  SPGRAD_METHOD_BICGSTAB = 4,  /**< Two products an iteration, and constant memory. */
  SPGRAD_METHOD_GMRES = 5,     /**< One product an iteration, and `restart` vectors of memory. */
  SPGRAD_METHOD_LDL = 6,       /**< Direct, for Hermitian matrices, definite or not. */
  SPGRAD_METHOD_MINRES = 7     /**< Iterative, for the same matrices as LDL. */
} spgrad_method;

/** The preconditioner of an iterative method. */
typedef enum SPGRAD_ENUM_BASE {
  SPGRAD_PRECONDITIONER_JACOBI = 0,     /**< Divides by the diagonal, where that isn't zero. */
  SPGRAD_PRECONDITIONER_INCOMPLETE = 1, /**< Cholesky for CG and MINRES, else LU. */
  SPGRAD_PRECONDITIONER_NONE = 2,       /**< Iterates on the system as it is. */
  SPGRAD_PRECONDITIONER_AMG = 3         /**< Algebraic multigrid. */
} spgrad_preconditioner;

/** How a solve works. Direct methods use only `method` and `tolerance`. */
typedef struct {
  size_t struct_size;                   /**< Set it to this struct's sizeof. */
  spgrad_method method;                 /**< Direct unless it names an iterative one. */
  spgrad_preconditioner preconditioner; /**< Jacobi's by default. */
  /** The largest true relative residual to accept. With 0, iterations aim at 1e-10 (1e-5 in single
   * precision), and a direct answer is right to 1e-6 of its norm. */
  double tolerance;
  int64_t max_iterations;   /**< For each right-hand side; 0 for 10 n, and at least 1000. */
  int64_t restart;          /**< GMRES's iterations between restarts; 0 for 50. */
  const spgrad_view* guess; /**< Where iterations start; NULL for zeros. */
} spgrad_solve_options;

/** How a solve went. Each figure is the largest among the right-hand sides. */
typedef struct {
  size_t struct_size; /**< Set it to this struct's sizeof. */
  int64_t iterations; /**< For a direct method, the steps of iterative refinement. */
  double residual;    /**< The true |b - A x| / |b|, or 0 where b is 0. */
} spgrad_solve_report;

/** The flags of spgrad_solve_triangular(). */
enum {
  SPGRAD_TRIANGLE_UPPER = 1,        /**< Read the upper triangle, as stored, not the lower. */
  SPGRAD_TRIANGLE_TRANSPOSE = 2,    /**< Solve with its transpose, without conjugating. */
  SPGRAD_TRIANGLE_UNIT_DIAGONAL = 4 /**< Take the diagonal as ones, whatever is stored. */
};

struct DLManagedTensor;          /* from <dlpack/dlpack.h> */
struct DLManagedTensorVersioned; /* likewise, since DLPack 1.0 */
struct CUstream_st;              /* a cudaStream_t points to one */

#ifdef __GNUC__
#pragma GCC visibility push(default)
#endif

/* ---- Version and errors */

/** The version of the library in use: major * 1000000 + minor * 1000 + patch. */
int32_t spgrad_version(void);

/** Why this thread's latest failed call failed, as "function: what is wrong; what to do", or "" if
 * none has. Never NULL. The text is valid until this thread's next failure, or its end. */
const char* spgrad_last_error(void);

/** The enumerator's name, such as "SPGRAD_SHAPE_ERROR", or "unknown". A static string. */
const char* spgrad_status_name(spgrad_status status);

/* ---- Making matrices. Free each with spgrad_matrix_free(). */

/** Reads a file, recognised by its content, as CSR on the CPU. Duplicates are summed, and of a
 * dense array the nonzeros are stored. */
spgrad_status spgrad_matrix_load(const char* path, spgrad_dtype dtype, spgrad_matrix** out);
/** The same, with two arguments that may each be NULL: the `name` of one tensor in a file that
 * holds several, such as a checkpoint, and `limits` in place of the default ones. */
spgrad_status spgrad_matrix_load_with(const char* path, const char* name, spgrad_dtype dtype,
                                      const spgrad_file_limits* limits, spgrad_matrix** out);

/** CSR, with columns that rise within each row. The indices are 1-D, int32 or int64, and on any
 * device. `values` is [batch..., nnz], and gives the dtype and device. All three are copied. */
spgrad_status spgrad_matrix_csr(int64_t rows, int64_t cols, const spgrad_view* row_offsets,
                                const spgrad_view* col_indices, const spgrad_view* values,
                                spgrad_matrix** out);
/** The same for columns in any order. It sorts each row and sums duplicates. */
spgrad_status spgrad_matrix_csr_from_unsorted(int64_t rows, int64_t cols,
                                              const spgrad_view* row_offsets,
                                              const spgrad_view* col_indices,
                                              const spgrad_view* values, spgrad_matrix** out);
/** COO, with arguments like CSR's. The entries keep their order, and duplicates add up. */
spgrad_status spgrad_matrix_coo(int64_t rows, int64_t cols, const spgrad_view* row_indices,
                                const spgrad_view* col_indices, const spgrad_view* values,
                                spgrad_matrix** out);
/** CSR with the positions of `dense`, [batch..., rows, cols], that are nonzero in any item. */
spgrad_status spgrad_matrix_from_dense(const spgrad_view* dense, spgrad_matrix** out);

/** An immutable snapshot on the same device, packed for products. Only those, their gradients for
 * dense operands, and spgrad_matrix_describe() take it; freezing it again shares it. */
spgrad_status spgrad_matrix_freeze(const spgrad_matrix* matrix, spgrad_matrix** out);
/** The matrix on `device`. If it is there already, the two share their values. */
spgrad_status spgrad_matrix_to_device(const spgrad_matrix* matrix, int32_t device,
                                      spgrad_matrix** out);
/** A matrix that shares `values`, [batch..., nnz], and this one's pattern and cached plans. */
spgrad_status spgrad_matrix_with_values(const spgrad_matrix* matrix, const spgrad_tensor* values,
                                        spgrad_matrix** out);
/** The same with a copy of `values`, which gives the dtype and device. */
spgrad_status spgrad_matrix_with_values_copy(const spgrad_matrix* matrix, const spgrad_view* values,
                                             spgrad_matrix** out);
/** Frees the handle; does nothing with NULL. */
void spgrad_matrix_free(spgrad_matrix* matrix);

/* ---- Reading matrices */

/** Gives the layout, shape and indices. Set `info->struct_size` first. */
spgrad_status spgrad_matrix_describe(const spgrad_matrix* matrix, spgrad_matrix_info* info);
/** The values, [batch..., nnz]: shared, so a write to them changes the matrix. */
spgrad_status spgrad_matrix_values(const spgrad_matrix* matrix, spgrad_tensor** out);
/** Writes a file atomically, in the format that the path's extension names. */
spgrad_status spgrad_matrix_save(const spgrad_matrix* matrix, const char* path);

/* ---- Products. Batches broadcast, and 1-D operands behave, as in NumPy's matmul. A call is warm
 * once its thread has made one like it, on views of up to 6 dimensions that don't overlap `out`. */

/** out = a @ x. A warm call on the CPU allocates nothing and takes no lock. */
spgrad_status spgrad_matmul(const spgrad_matrix* a, const spgrad_view* x, const spgrad_view* out);

/** out = activation(x @ transpose(weight) + bias), for `x` [..., in] and `weight` [out, in]. The
 * bias broadcasts, and may be NULL. With a frozen weight, a warm call on the CPU allocates nothing
 * and takes no lock. */
spgrad_status spgrad_linear(const spgrad_view* x, const spgrad_matrix* weight,
                            const spgrad_view* bias, spgrad_activation activation,
                            const spgrad_view* out);

/** Writes u @ v at each entry of `pattern`, in their order, to `out`, [batch..., nnz]. `u` is
 * [..., rows, k] and `v` is [..., k, cols]. The pattern's values are not read, and may have any
 * dtype. If COO lists a position twice, each of the two entries gets its whole value. */
spgrad_status spgrad_sddmm(const spgrad_matrix* pattern, const spgrad_view* u, const spgrad_view* v,
                           const spgrad_view* out);

/** Given `grad_out`, the gradient of a loss with respect to a @ x, writes its gradients with
 * respect to `x` and to a's values. Each has the shape of its operand, and either may be NULL to
 * skip it. Complex gradients follow PyTorch's convention. The product is not computed. */
spgrad_status spgrad_matmul_backward(const spgrad_matrix* a, const spgrad_view* x,
                                     const spgrad_view* grad_out, const spgrad_view* grad_x,
                                     const spgrad_view* grad_values);

/** The same for spgrad_linear(). Up to two of the three results may be NULL. With an activation,
 * whose slope depends on the product, that is computed again. */
spgrad_status spgrad_linear_backward(const spgrad_view* x, const spgrad_matrix* weight,
                                     const spgrad_view* bias, spgrad_activation activation,
                                     const spgrad_view* grad_out, const spgrad_view* grad_x,
                                     const spgrad_view* grad_values, const spgrad_view* grad_bias);

/* ---- Solves, in float32, float64, complex64 or complex128. `b` is [n] or [batch..., n, k]. */

/** Writes the x with a @ x = b. `options` and `report` may be NULL. */
spgrad_status spgrad_solve(const spgrad_matrix* a, const spgrad_view* b,
                           const spgrad_solve_options* options, const spgrad_view* out,
                           spgrad_solve_report* report);

/** Solves with one triangle of `a`. `flags` is 0, or SPGRAD_TRIANGLE_ values joined by `|`. */
spgrad_status spgrad_solve_triangular(const spgrad_matrix* a, const spgrad_view* b, uint32_t flags,
                                      const spgrad_view* out);

/** Factorises a snapshot of `a`, or sets up its preconditioner. `options` may be NULL. */
spgrad_status spgrad_factorize(const spgrad_matrix* a, const spgrad_solve_options* options,
                               spgrad_factorization** out);
/** Writes the x with a @ x = b, from the factors of `a`. */
spgrad_status spgrad_factorization_solve(const spgrad_factorization* factorization,
                                         const spgrad_view* b, const spgrad_view* out);
/** Frees the handle; does nothing with NULL. */
void spgrad_factorization_free(spgrad_factorization* factorization);

/* ---- Dense tensors. Free each with spgrad_tensor_free(). */

/** Row-major, with elements that are not initialised. */
spgrad_status spgrad_tensor_empty(spgrad_dtype dtype, int32_t ndim, const int64_t* shape,
                                  int32_t device, spgrad_tensor** out);
/** A row-major copy of `source` on `device`. */
spgrad_status spgrad_tensor_copy(const spgrad_view* source, int32_t device, spgrad_tensor** out);
/** Reads a file, recognised by its content, into a row-major tensor on the CPU. */
spgrad_status spgrad_tensor_load(const char* path, spgrad_dtype dtype, spgrad_tensor** out);
/** The same, with a `name` and `limits` as in spgrad_matrix_load_with(). */
spgrad_status spgrad_tensor_load_with(const char* path, const char* name, spgrad_dtype dtype,
                                      const spgrad_file_limits* limits, spgrad_tensor** out);
/** Calls `visit` with each name in a safetensors file, an index of shards, or an .npz or tar
 * archive, in sorted order, once all are read. A name is valid during that call only. `limits` and
 * `context` may be NULL. */
spgrad_status spgrad_tensor_names(const char* path, const spgrad_file_limits* limits,
                                  void (*visit)(const char* name, void* context), void* context);
/** Writes a file atomically, in the format that the path's extension names. */
spgrad_status spgrad_tensor_save(const spgrad_tensor* tensor, const char* path);
/** Describes the tensor's memory. The view is valid until the tensor is freed, and may serve as an
 * output unless DLPack marked that memory read-only. */
spgrad_status spgrad_tensor_view(const spgrad_tensor* tensor, spgrad_view* out);
/** Frees the handle; does nothing with NULL. */
void spgrad_tensor_free(spgrad_tensor* tensor);

/* ---- DLPack. Nothing is copied. On a GPU only giving memory back waits, for its last users. */

/** On success the library owns `managed`, and calls its deleter once, on the thread that frees the
 * last user of the memory. On failure the caller still owns it, and the deleter has not run. */
spgrad_status spgrad_tensor_from_dlpack(struct DLManagedTensor* managed, spgrad_tensor** out);
/** The same for DLPack 1.x, whose read-only flag it respects. */
spgrad_status spgrad_tensor_from_dlpack_versioned(struct DLManagedTensorVersioned* managed,
                                                  spgrad_tensor** out);

/** The result keeps the memory alive until its deleter is called, which the caller must see to,
 * once. A read-only tensor is refused. */
spgrad_status spgrad_tensor_to_dlpack(const spgrad_tensor* tensor, struct DLManagedTensor** out);
/** The same for DLPack 1.x, which can carry a read-only tensor. */
spgrad_status spgrad_tensor_to_dlpack_versioned(const spgrad_tensor* tensor,
                                                struct DLManagedTensorVersioned** out);

/* ---- Threads, memory and streams */

/** Caps the threads that one call may use, for the whole process. Results don't depend on it. */
spgrad_status spgrad_set_num_threads(int32_t count);
/** Caps them for the calling thread's calls, within the process's cap; 0 lifts this one. */
spgrad_status spgrad_set_thread_limit(int32_t count);
/** The threads that a call from this thread may use. */
spgrad_status spgrad_num_threads(int32_t* count);

/** Makes any one allocation above `bytes` an SPGRAD_MEMORY_ERROR. The default is the memory
 * available to the process. */
spgrad_status spgrad_set_allocation_limit(size_t bytes);
/** That limit, in bytes. */
spgrad_status spgrad_allocation_limit(size_t* bytes);
/** Frees the working memory and large blocks that are kept between calls, and drops the cached
 * patterns of sparse sums and products. Writes about how much those held to `bytes`, unless that is
 * NULL. It may be called at any time. It waits for a GPU that was used, and empties its pool. */
spgrad_status spgrad_release_scratch(size_t* bytes);

/** 1 if device 1, the first GPU, can be used; else 0. */
int32_t spgrad_cuda_available(void);
/** From now on, this thread's work on `device` goes to `stream`, which first waits for what the
 * thread queued before. NULL is the default stream: go back to it before destroying yours. */
spgrad_status spgrad_set_cuda_stream(int32_t device, struct CUstream_st* stream);
/** Waits for the work on this thread's stream on `device`. On the CPU there is none. */
spgrad_status spgrad_synchronize(int32_t device);

#ifdef __GNUC__
#pragma GCC visibility pop
#endif

#undef SPGRAD_ENUM_BASE
#ifdef __cplusplus
}
#endif

#endif
