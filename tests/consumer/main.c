/* A program in C alone, linked by the C compiler. Usage: consumer matrix.mtx */
#include <spgrad/spgrad.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static spgrad_view view_of(float* data, const int64_t* shape) {
  const spgrad_view view = {.data = data, .dtype = SPGRAD_FLOAT32, .ndim = 2, .shape = shape};
  return view;
}

static int product_is_right(const char* path) {
  float x[] = {1, 2, 3, 4, 5, 6};
  float y[] = {0, 0, 0, 0};
  const int64_t x_shape[] = {3, 2};
  const int64_t y_shape[] = {2, 2};
  const spgrad_view x_view = view_of(x, x_shape);
  const spgrad_view y_view = view_of(y, y_shape);
  spgrad_matrix* loaded = NULL;
  spgrad_matrix* frozen = NULL;
  const int ran = spgrad_matrix_load(path, SPGRAD_FLOAT32, &loaded) == SPGRAD_OK &&
                  spgrad_matrix_freeze(loaded, &frozen) == SPGRAD_OK &&
                  spgrad_matmul(frozen, &x_view, &y_view) == SPGRAD_OK;
  if (!ran) fprintf(stderr, "%s\n", spgrad_last_error());
  spgrad_matrix_free(frozen);
  spgrad_matrix_free(loaded);
  return ran && y[0] == 17 && y[1] == 22 && y[2] == 15 && y[3] == 20;
}

/* Inside, this throws and catches, so it needs a working C++ runtime. */
static int errors_become_statuses(void) {
  spgrad_matrix* matrix = NULL;
  return spgrad_matrix_load("no such file.mtx", SPGRAD_FLOAT32, &matrix) != SPGRAD_OK &&
         strstr(spgrad_last_error(), "no such file.mtx") != NULL;
}

int main(int argc, char** argv) {
  const int works = argc == 2 && product_is_right(argv[1]) && errors_become_statuses();
  puts(works ? "spgrad works from C." : "spgrad gave C a wrong result.");
  return works ? EXIT_SUCCESS : EXIT_FAILURE;
}
