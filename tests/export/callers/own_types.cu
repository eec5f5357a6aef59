// A caller with CUDA's own 16-bit floats and <cstdint>'s indices, and no cast.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstdio>

#include "topk_by_radix.cuh"

template <class T> bool finds_the_largest() {
  const T row[] = {T(1.0f), T(5.0f), T(3.0f)};
  T *input, *value;
  int64_t *index, found = -1;
  if (cudaMalloc(&input, sizeof row) || cudaMalloc(&value, sizeof(T)) || cudaMalloc(&index, sizeof found)) return false;
  cudaMemcpy(input, row, sizeof row, cudaMemcpyHostToDevice);
  using stride_by_stride::View;
  const View<const T> from = {input, {3}, {1}};
  const View<T> to = {value, {1}, {1}};
  if (topk_by_radix(from, to, View<int64_t>{index, {1}, {1}}).code) return false;
  if (topk_by_radix(from, to, {index, {1}, {1}}).code) return false;
  if (topk_by_radix(from, to, {index, {2}, {1}}).code != cudaErrorInvalidValue) return false;
  cudaMemcpy(&found, index, sizeof found, cudaMemcpyDeviceToHost);
  return found == 1;
}

int main() {
  if (!finds_the_largest<__half>() || !finds_the_largest<__nv_bfloat16>() || !finds_the_largest<int64_t>()) return 1;
  std::puts("It is right.");
}
