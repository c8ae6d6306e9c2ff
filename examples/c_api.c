/* The C API from C: builds a matrix, serves it as a layer, takes a gradient and solves with it.
 *
 *   cc -std=c99 c_api.c $(pkg-config --cflags --libs spgrad) */
#include <spgrad/spgrad.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define ORDER 3
#define ENTRIES 7

static const int64_t order = ORDER;
static const int64_t entries = ENTRIES;

static void check(spgrad_status status) {
  if (status == SPGRAD_OK) return;
  fprintf(stderr, "%s: %s\n", spgrad_status_name(status), spgrad_last_error());
  exit(EXIT_FAILURE);
}

/* The fields left out are zero: row-major, and on the CPU. */
static spgrad_view vector(void* data, spgrad_dtype dtype, const int64_t* length) {
  const spgrad_view view = {.data = data, .dtype = dtype, .ndim = 1, .shape = length};
  return view;
}

static void show(const char* label, const spgrad_view* result, const double* expected) {
  const double* elements = result->data;
  printf("%-16s", label);
  for (int64_t i = 0; i < result->shape[0]; ++i) {
    const double error = elements[i] - expected[i];
    printf(" %g", elements[i]);
    if (error * error < 1e-18) continue;
    printf(", but expected %g\n", expected[i]);
    exit(EXIT_FAILURE);
  }
  printf("\n");
}

/*  2 -1  0
 * -1  2 -1
 *  0 -1  2 */
static spgrad_matrix* build(void) {
  const int64_t offset_count = ORDER + 1;
  int32_t offsets[] = {0, 2, 5, 7};
  int32_t columns[] = {0, 1, 0, 1, 2, 1, 2};
  double values[] = {2, -1, -1, 2, -1, -1, 2};
  const spgrad_view offsets_view = vector(offsets, SPGRAD_INT32, &offset_count);
  const spgrad_view columns_view = vector(columns, SPGRAD_INT32, &entries);
  const spgrad_view values_view = vector(values, SPGRAD_FLOAT64, &entries);
  spgrad_matrix* a = NULL;
  check(spgrad_matrix_csr(order, order, &offsets_view, &columns_view, &values_view, &a));
  return a; /* with its own copy of the arrays */
}

/* Freeze once; then any number of threads may apply the layer to their own buffers. */
static void serve(const spgrad_matrix* a, const spgrad_view* x) {
  double bias[ORDER] = {1, 1, 1};
  double y[ORDER];
  const spgrad_view bias_view = vector(bias, SPGRAD_FLOAT64, &order);
  const spgrad_view y_view = vector(y, SPGRAD_FLOAT64, &order);
  spgrad_matrix* frozen = NULL;
  check(spgrad_matrix_freeze(a, &frozen));
  check(spgrad_matmul(frozen, x, &y_view));
  show("A x", &y_view, (const double[]){-2, 5, 0});
  check(spgrad_linear(x, frozen, &bias_view, SPGRAD_ACTIVATION_RELU, &y_view));
  show("relu(A x + 1)", &y_view, (const double[]){0, 6, 1});
  spgrad_matrix_free(frozen);
}

/* The gradient of sum(A x) has one element for each stored entry. */
static void differentiate(const spgrad_matrix* a, const spgrad_view* x) {
  double grad_y[ORDER] = {1, 1, 1};
  double grad_values[ENTRIES];
  const spgrad_view grad_y_view = vector(grad_y, SPGRAD_FLOAT64, &order);
  const spgrad_view grad_values_view = vector(grad_values, SPGRAD_FLOAT64, &entries);
  check(spgrad_matmul_backward(a, x, &grad_y_view, NULL, &grad_values_view));
  show("d sum(A x) / dA", &grad_values_view, (const double[]){1, 4, 1, 4, 2, 4, 2});
}

static void solve(const spgrad_matrix* a, const spgrad_view* b) {
  double solution[ORDER];
  const spgrad_view solution_view = vector(solution, SPGRAD_FLOAT64, &order);
  const spgrad_solve_options options = {.struct_size = sizeof options, .method = SPGRAD_METHOD_CG};
  spgrad_solve_report report = {.struct_size = sizeof report};
  check(spgrad_solve(a, b, &options, &solution_view, &report));
  show("A \\ x", &solution_view, (const double[]){3.25, 5.5, 3.75});
  printf("%-16s %d\n", "iterations", (int)report.iterations);
}

int main(int argc, char** argv) {
  if (argc > 1) {
    printf("Usage: %s\n\nApplies, differentiates and solves a 3 x 3 matrix from C.\n", argv[0]);
    return strcmp(argv[1], "--help") == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
  }

  double x[ORDER] = {1, 4, 2};
  const spgrad_view x_view = vector(x, SPGRAD_FLOAT64, &order);
  spgrad_matrix* a = build();
  serve(a, &x_view);
  differentiate(a, &x_view);
  solve(a, &x_view);

  /* A mistake is a status and a message, and the program goes on. */
  const spgrad_view floats = vector(x, SPGRAD_FLOAT32, &order);
  const spgrad_status status = spgrad_matmul(a, &floats, &x_view);
  printf("%-16s %s\n", "a mistake", spgrad_last_error());
  spgrad_matrix_free(a);
  return status == SPGRAD_DTYPE_ERROR ? EXIT_SUCCESS : EXIT_FAILURE;
}
