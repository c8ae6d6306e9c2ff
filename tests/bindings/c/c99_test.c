/* The header as a C compiler sees it, and the parts of the ABI that may never change. */
#include <spgrad/spgrad.h>
#include <stdio.h>
#include <string.h>

static int failures = 0;

static void check(int holds, int line, const char* condition) {
  if (holds) return;
  fprintf(stderr, "line %d: %s (last error: %s)\n", line, condition, spgrad_last_error());
  ++failures;
}

#define CHECK(condition) check(condition, __LINE__, #condition)
#define CHECK_STATUS(status, value) \
  CHECK((status) == (value) && strcmp(spgrad_status_name(status), #status) == 0)

static void enumerators_keep_their_values(void) {
  CHECK_STATUS(SPGRAD_OK, 0);
  CHECK_STATUS(SPGRAD_INVALID_ARGUMENT, 1);
  CHECK_STATUS(SPGRAD_SHAPE_ERROR, 2);
  CHECK_STATUS(SPGRAD_DTYPE_ERROR, 3);
  CHECK_STATUS(SPGRAD_INDEX_ERROR, 4);
  CHECK_STATUS(SPGRAD_DEVICE_ERROR, 5);
  CHECK_STATUS(SPGRAD_AUTOGRAD_ERROR, 6);
  CHECK_STATUS(SPGRAD_SOLVE_ERROR, 7);
  CHECK_STATUS(SPGRAD_FILE_ERROR, 8);
  CHECK_STATUS(SPGRAD_MEMORY_ERROR, 9);
  CHECK_STATUS(SPGRAD_INTERNAL_ERROR, 10);
  CHECK(strcmp(spgrad_status_name((spgrad_status)11), "unknown") == 0);
  CHECK(strcmp(spgrad_status_name((spgrad_status)-1), "unknown") == 0);
}

static void structs_keep_their_layout(void) {
  CHECK(sizeof(spgrad_status) == 4);
  CHECK(sizeof(spgrad_dtype) == 4);
  if (sizeof(void*) != 8) return;
  CHECK(sizeof(spgrad_view) == 40);
  CHECK(offsetof(spgrad_view, dtype) == 8);
  CHECK(offsetof(spgrad_view, ndim) == 12);
  CHECK(offsetof(spgrad_view, shape) == 16);
  CHECK(offsetof(spgrad_view, strides) == 24);
  CHECK(offsetof(spgrad_view, device) == 32);
  /* These may grow, but only after these fields. */
  CHECK(offsetof(spgrad_matrix_info, col_indices) == 72);
  CHECK(offsetof(spgrad_solve_options, guess) == 40);
  CHECK(offsetof(spgrad_solve_report, residual) == 16);
}

static void a_product_runs(void) {
  float dense[] = {1, 0, 2, 0, 3, 0};
  float x[] = {1, 2, 3};
  float y[] = {0, 0};
  const int64_t shape[] = {2, 3};
  const spgrad_view dense_view = {dense, SPGRAD_FLOAT32, 2, shape, NULL, 0};
  const spgrad_view x_view = {x, SPGRAD_FLOAT32, 1, &shape[1], NULL, 0};
  const spgrad_view y_view = {y, SPGRAD_FLOAT32, 1, &shape[0], NULL, 0};
  spgrad_matrix* a = NULL;

  CHECK(spgrad_version() == SPGRAD_VERSION);
  CHECK(spgrad_matrix_from_dense(&dense_view, &a) == SPGRAD_OK);
  CHECK(spgrad_matmul(a, &y_view, &x_view) == SPGRAD_SHAPE_ERROR);
  CHECK(strstr(spgrad_last_error(), "3 columns against 2 rows") != NULL);
  CHECK(spgrad_matmul(a, &x_view, &y_view) == SPGRAD_OK);
  CHECK(y[0] == 7 && y[1] == 6);
  spgrad_matrix_free(a);
}

int main(void) {
  enumerators_keep_their_values();
  structs_keep_their_layout();
  a_product_runs();
  return failures != 0;
}
