// C = A B for row-major float matrices of any size: A is m x k, B is k x n.
//
// A block computes a TILE x WIDTH piece of C, and each thread ROWS x COLUMNS of that in registers. The block walks
// along k in steps of DEPTH through two buffers of shared memory: while it multiplies one step, the next is on its way
// from global memory. One barrier a step is enough, because the buffer that a step fills is the one that all threads
// finished reading before the last barrier.

// Four neighbours in a row of a matrix, with zeros for what lies outside it.
__device__ inline float4 load_at_edge(const float* matrix, int row, int column, int rows, int columns) {
  const float* first = matrix + 1ll * row * columns + column;
  const int inside = row < rows ? columns - column : 0;
  if (inside > 3 && size_t(first) % 16 == 0) return *reinterpret_cast<const float4*>(first);
  return make_float4(inside > 0 ? first[0] : 0, inside > 1 ? first[1] : 0, inside > 2 ? first[2] : 0,
                     inside > 3 ? first[3] : 0);
}

// Launch with a grid of (cdiv(n, WIDTH), cdiv(m, TILE)) and a block of TILE / ROWS * WIDTH / COLUMNS, which is 256
// with the defaults.
template <int TILE, int DEPTH, int WIDTH = TILE, int ROWS = TILE / 16, int COLUMNS = WIDTH / 16>
__global__ void __launch_bounds__(TILE / ROWS * WIDTH / COLUMNS)
    gemm(float* c, const float* a, const float* b, int m, int n, int k) {
  constexpr int DOWN = TILE / ROWS, ACROSS = WIDTH / COLUMNS, THREADS = DOWN * ACROSS;
  static_assert(ROWS % 4 == 0 && COLUMNS % 4 == 0 && DEPTH % 4 == 0, "everything moves in runs of four");
  static_assert(DOWN % 4 == 0 && ACROSS % 8 == 0, "32 threads form a patch of 4 x 8");
  constexpr int A_RUNS = TILE * DEPTH / 4, A_LOADS = (A_RUNS + THREADS - 1) / THREADS;
  constexpr int B_RUNS = WIDTH * DEPTH / 4, B_LOADS = (B_RUNS + THREADS - 1) / THREADS;
  // A is stored transposed, so that both are read along rows. The padding spreads its stores over the banks.
  struct alignas(16) Step {
    float a[DEPTH][TILE + 4], b[DEPTH][WIDTH];
  };
  __shared__ Step steps[2];

  const unsigned thread = threadIdx.x, patch = thread / 32;
  const int top = blockIdx.y * TILE, left = blockIdx.x * WIDTH;
  // A patch reads 4 runs of A and 8 of B at a time, which shared memory serves without conflicts.
  const int y = patch / (ACROSS / 8) * 4 + thread % 32 / 8, x = patch % (ACROSS / 8) * 8 + thread % 8;
  const auto row_of = [&](int i) { return (i / 4 * DOWN + y) * 4 + i % 4; };
  const auto column_of = [&](int j) { return (j / 4 * ACROSS + x) * 4 + j % 4; };
  const auto is_aligned = [](const float* matrix, int columns) { return size_t(matrix) % 16 == 0 && columns % 4 == 0; };
  const bool is_inner = top + TILE <= m && left + WIDTH <= n && is_aligned(a, k) && is_aligned(b, n);

  float4 next_a[A_LOADS], next_b[B_LOADS];
  const auto fetch = [&](int start, auto load) {
#pragma unroll
    for (int i = 0; i < A_LOADS; i++) {
      const unsigned run = (i * THREADS + thread) % A_RUNS;
      next_a[i] = load(a, top + run / (DEPTH / 4), start + run % (DEPTH / 4) * 4, m, k);
    }
#pragma unroll
    for (int i = 0; i < B_LOADS; i++) {
      const unsigned run = (i * THREADS + thread) % B_RUNS;
      next_b[i] = load(b, start + run / (WIDTH / 4), left + run % (WIDTH / 4) * 4, k, n);
    }
  };
  const auto load_inside = [](const float* matrix, int row, int column, int, int columns) {
    return *reinterpret_cast<const float4*>(matrix + 1ll * row * columns + column);
  };

  const auto publish = [&](Step& step) {
#pragma unroll
    for (int i = 0; i < A_LOADS; i++) {
      const unsigned run = i * THREADS + thread, row = run / (DEPTH / 4), d = run % (DEPTH / 4) * 4;
      if (A_RUNS % THREADS == 0 || run < A_RUNS) {
        step.a[d][row] = next_a[i].x, step.a[d + 1][row] = next_a[i].y;
        step.a[d + 2][row] = next_a[i].z, step.a[d + 3][row] = next_a[i].w;
      }
    }
#pragma unroll
    for (int i = 0; i < B_LOADS; i++) {
      const unsigned run = i * THREADS + thread;
      if (B_RUNS % THREADS == 0 || run < B_RUNS) reinterpret_cast<float4*>(step.b)[run] = next_b[i];
    }
    __syncthreads();
  };

  float sum[ROWS][COLUMNS] = {};
  const auto multiply = [&](const Step& step, int d) {
    float from_a[ROWS], from_b[COLUMNS];
#pragma unroll
    for (int i = 0; i < ROWS; i++) from_a[i] = step.a[d][row_of(i)];
#pragma unroll
    for (int j = 0; j < COLUMNS; j++) from_b[j] = step.b[d][column_of(j)];
#pragma unroll
    for (int i = 0; i < ROWS; i++) {
#pragma unroll
      for (int j = 0; j < COLUMNS; j++) sum[i][j] += from_a[i] * from_b[j];
    }
  };

  // The first loop checks no bounds. The second takes the last steps, and all of them for a block at an edge; it is
  // unrolled less, to keep the code small and quick to compile.
  int start = 0, buffer = 0;
  fetch(0, load_at_edge);
  for (; is_inner && start <= k - 2 * DEPTH; start += DEPTH, buffer ^= 1) {
    publish(steps[buffer]);
    fetch(start + DEPTH, load_inside);
#pragma unroll
    for (int d = 0; d < DEPTH; d++) multiply(steps[buffer], d);
  }
  for (; start < k; start += DEPTH, buffer ^= 1) {
    publish(steps[buffer]);
    fetch(start + DEPTH, load_at_edge);
#pragma unroll 2
    for (int d = 0; d < DEPTH; d++) multiply(steps[buffer], d);
  }

  // Storing vectors would touch a quarter of the sectors, but take so many registers that half the blocks fit.
#pragma unroll
  for (int i = 0; i < ROWS; i++) {
#pragma unroll
    for (int j = 0; j < COLUMNS; j++) {
      const int row = top + row_of(i), column = left + column_of(j);
      if (row < m && column < n) c[1ll * row * n + column] = sum[i][j];
    }
  }
}
